"""prefer.py RECORDS NEW PATTERN: copies tuning records, and makes the candidates that match PATTERN the fastest.

The pattern is matched against text like "gemm columns rows split stages".
"""

import json
import re
import sys
from pathlib import Path

records = json.loads(Path(sys.argv[1]).read_text())
for record in records["records"]:
    for candidate in record["candidates"]:
        if re.match(sys.argv[3], " ".join([candidate["engine"], *candidate.get("knobs", {})])):
            candidate["time_us"] /= 100
Path(sys.argv[2]).write_text(json.dumps(records))
