"""Writes a voice with Piper's interface, in which symbol n lasts n frames of four samples, and sounds as n / 100."""

import json
from pathlib import Path

import onnx

VOICE = """<ir_version: 8, opset_import: ["": 15]>
voice (int64[batch_size,phonemes] input, int64[batch_size] input_lengths, float[3] scales) => (float[] output)
<int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, int64[2] frame = {1, 4}, float hundred = {100}> {
  ends = CumSum (input, one)
  starts = Sub (ends, input)
  total = ReduceMax <keepdims = 0> (ends)
  "/Range_output_0" = Range (zero, total, one)
  time = Unsqueeze ("/Range_output_0", last)
  has_begun = GreaterOrEqual (time, starts)
  goes_on = Less (time, ends)
  sounds = And (has_begun, goes_on)
  own = Where (sounds, input, zero)
  symbol = ReduceSum (own, last)
  level = Cast <to = 1> (symbol)
  samples = Expand (level, frame)
  noise = RandomUniformLike (samples)
  strength = Gather (scales, zero)
  hiss = Mul (noise, strength)
  noisy = Add (samples, hiss)
  output = Div (noisy, hundred)
}"""

folder = Path("out/piper")
folder.mkdir(parents=True)
onnx.save(onnx.parser.parse_model(VOICE), folder / "voice.onnx")
config = {
    "audio": {"sample_rate": 100},
    "inference": {"noise_scale": 0.25, "length_scale": 1, "noise_w": 1},
    "phoneme_id_map": {symbol: [number] for number, symbol in enumerate("_^$ .həlˈoʊðkɛtɪzɔːnsv")},
}
(folder / "voice.json").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
