"""transformers' greedy decoding in fp32. Each answer is a line of token numbers, as from --ids, and its text."""

import soundfile
import torch
import transformers as hf


def answer(tokenizer, tokens):
    return " ".join(map(str, tokens)), tokenizer.decode(tokens, skip_special_tokens=True)


def chat(checkpoint, lines, count):
    tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint)
    model = hf.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    messages = []
    for line in lines:
        messages.append({"role": "user", "content": line})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        whole = model.generate(**prompt, max_new_tokens=count, do_sample=False)[0].tolist()
        reply = [token for token in whole[prompt["input_ids"].shape[1] :] if token != tokenizer.eos_token_id]
        ids, text = answer(tokenizer, reply)
        messages.append({"role": "assistant", "content": text})
        yield ids, text


def whisper(checkpoint, path, language=None):
    processor = hf.WhisperProcessor.from_pretrained(checkpoint)
    model = hf.WhisperForConditionalGeneration.from_pretrained(checkpoint, dtype=torch.float32)
    samples, rate = soundfile.read(path, dtype="float32")
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    return answer(processor.tokenizer, model.generate(features, task="transcribe", language=language)[0].tolist())
