"""Prints why the Whisper example refuses each file, for a model that hears one second."""

import sys
from pathlib import Path

from transcribe import read_recording

for name in sys.argv[1:]:
    try:
        read_recording(Path(name), 16_000, 1)
    except ValueError as error:
        print(error)
