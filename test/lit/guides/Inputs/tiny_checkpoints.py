"""Makes, in the current folder, seeded models under the names that the generation guide fetches, inputs for them, and
the answers of transformers."""

from pathlib import Path

import greedy
import numpy as np
import soundfile
import torch
import transformers as hf
from tokenizers.pre_tokenizers import ByteLevel

CHAT, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
MESSAGES = ["Tell me, in as many words as you like, why the sky is blue by day.", "And at night?"]
BYTES = sorted(ByteLevel.alphabet())
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role[0] + m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>a{% endif %}"
)


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def make_chat(folder):
    vocabulary = numbered([*BYTES, "<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer = hf.GPT2Tokenizer(vocabulary, [], eos_token="<|im_end|>", extra_special_tokens=["<|im_start|>"])
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    config = hf.LlamaConfig(
        vocab_size=len(vocabulary),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        eos_token_id=tokenizer.eos_token_id,
        initializer_range=0.15,
    )
    hf.LlamaForCausalLM(config).save_pretrained(folder)


def make_whisper(folder):
    names = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "notimestamps"]
    special = [f"<|{name}|>" for name in names]
    vocabulary = numbered([*BYTES, *special])
    end, start, english, german, translate, transcribe, no_timestamps = (vocabulary[token] for token in special)
    tokenizer = hf.WhisperTokenizer(vocabulary, [], extra_special_tokens=special[1:])
    hf.WhisperProcessor(hf.WhisperFeatureExtractor(feature_size=16, chunk_length=1), tokenizer).save_pretrained(folder)
    tokens = {"decoder_start_token_id": start, "bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = hf.WhisperConfig(
        vocab_size=len(vocabulary),
        num_mel_bins=16,
        d_model=64,
        max_source_positions=50,
        init_std=0.2,
        begin_suppress_tokens=None,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()},
        **tokens,
    )
    whisper = hf.WhisperForConditionalGeneration(config)
    whisper.generation_config = hf.GenerationConfig(
        max_length=20,
        is_multilingual=True,
        lang_to_id={"<|en|>": english, "<|de|>": german},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=no_timestamps,
        suppress_tokens=[*range(0, 256, 2), start, translate, transcribe, no_timestamps],
        begin_suppress_tokens=[*range(1, 200, 2), end],
        **tokens,
    )
    whisper.save_pretrained(folder)


def chirp(rate, seconds=0.8):
    time = np.arange(int(rate * seconds)) / rate
    return 0.4 * np.sin(2 * np.pi * (200 + 2000 * time) * time) * np.sin(np.pi * time / seconds) ** 2


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))


torch.manual_seed(0)
make_chat(CHAT)
make_whisper(WHISPER)
write_lines("messages", MESSAGES)
soundfile.write("speech.wav", chirp(16_000), 16_000, "PCM_16")
soundfile.write("stereo.wav", chirp(44_100)[:, None] * [0, 2], 44_100, "FLOAT")
soundfile.write("long.wav", chirp(16_000, 1.5), 16_000, "PCM_16")
soundfile.write("empty.wav", np.zeros(0), 16_000, "PCM_16")

ids, texts = zip(*greedy.chat(CHAT, MESSAGES, 12), strict=True)
assert all(len(line.split()) == 12 for line in ids), ids
write_lines("chat.ids", ids)
write_lines("chat.text", texts)
detected, german = (greedy.whisper(WHISPER, "speech.wav", language) for language in (None, "de"))
assert detected[1] != german[1]
write_lines("whisper.ids", [detected[0]] * 2)
write_lines("whisper.text", [german[1].strip()])
