"""Chats with a compiled model: one reply to MESSAGE, or else one to each line of the standard input.

It needs NumPy, and transformers and Jinja2 for the tokenizer. With CuPy or PyTorch the token stays on the GPU.
"""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer, TextStreamer

BURST = 8  # The runs that are started before the host looks at their tokens.


class Conversation:
    """Greedy decoding on NumPy arrays. The cache is kept, so a reply costs only the tokens that are new."""

    def __init__(self, net: Any) -> None:
        self.model = net.Model()
        self.instance = self.model.instance(host_runs=True)
        self.state = self.model.state()
        self.known: list[int] = []  # The state begins with these tokens.
        self.chunk: int = max(net.inputs(variant)[0].shape[1] for variant in range(net.VARIANT_COUNT))
        # A state has room for the bound of `past` and one more run, but no run starts past that bound.
        self.capacity: int = net.states()[0].shape[2] - self.chunk

    def feed(self, tokens: list[int]) -> int:
        for first in range(0, len(tokens), self.chunk):
            ids = np.array([tokens[first : first + self.chunk]], np.int64)
            outputs = self.instance.run({"ids": ids}, state=self.state)
        return int(outputs["next_token"].item())

    def follow(self, token: int, most: int) -> list[int]:
        """From 1 to `most` of the tokens that come after `token`."""
        return [self.feed([token])]

    def reply(self, prompt: list[int], most: int, end: int) -> Iterator[int]:
        """The tokens after `prompt`, until `end`, the limit or a full cache."""
        shared = 0
        while shared < min(len(self.known), len(prompt) - 1) and self.known[shared] == prompt[shared]:
            shared += 1
        self.state.roll_back(shared)
        self.known = list(prompt)
        ready = [self.feed(prompt[shared:])]
        for left in reversed(range(min(most, self.capacity - len(prompt)))):
            token = ready.pop(0)
            if token == end:
                return
            yield token
            if left:
                ready = ready or self.follow(token, left)
                self.known.append(token)


class DeviceConversation(Conversation):
    """Each run reads its token where the run before wrote it, so the GPU does not wait for the host between them."""

    def __init__(self, net: Any, to_device: Callable[[Any], Any]) -> None:
        super().__init__(net)
        self.to_device = to_device
        self.logits = to_device(np.zeros(net.outputs()[0].shape, net.outputs()[0].dtype))
        self.slots = [to_device(np.zeros((1, 1), np.int64)) for _ in range(BURST)]

    def follow(self, token: int, most: int) -> list[int]:
        chain = [self.to_device(np.array([[token]], np.int64)), *self.slots[:most]]
        for ids, slot in pairwise(chain):
            self.instance.run_device({"ids": ids}, {"logits": self.logits, "next_token": slot}, state=self.state)
        self.instance.synchronize()
        return [int(slot.item()) for slot in chain[1:]]


def start_conversation(net: Any, arrays: str) -> Conversation:
    if arrays == "numpy":
        return Conversation(net)
    library = importlib.import_module(arrays)
    if arrays == "cupy":
        return DeviceConversation(net, library.asarray)
    if not library.cuda.is_available():
        raise ImportError("this PyTorch finds no GPU; install one for CUDA, or use --arrays cupy or numpy")
    return DeviceConversation(net, lambda host: library.from_numpy(host).cuda())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("message", nargs="?", metavar="MESSAGE")
    add("--folder", type=Path, default=Path("out/chat"), help="has the tokenizer, and the compiled model in project/")
    add("--arrays", choices=["numpy", "cupy", "torch"], default="numpy", help="whose arrays hold the token")
    add("--max-tokens", type=int, default=256, help="the longest reply")
    add("--ids", action="store_true", help="print the tokens' numbers, not their text")
    options = parser.parse_args()
    if options.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    for needed in ("tokenizer.json", "project/python/chat.py"):
        if not (options.folder / needed).is_file():
            parser.error(f"there is no {options.folder / needed}; export and compile as in docs/guides/generation.md")
    sys.path.insert(0, str(options.folder / "project/python"))
    net = importlib.import_module("chat")
    tokenizer = AutoTokenizer.from_pretrained(options.folder)
    try:
        conversation = start_conversation(net, options.arrays)
    except (ImportError, net.Error) as error:
        sys.exit(f"{parser.prog}: {error}")

    messages = []
    for line in sys.stdin if options.message is None else [options.message]:
        messages.append({"role": "user", "content": line.rstrip("\n")})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
        if len(prompt) >= conversation.capacity:
            cause = f"the conversation has {len(prompt)} tokens, and the cache holds {conversation.capacity}"
            sys.exit(f"{parser.prog}: {cause}; compile with a larger bound in --dim 'past<=N'")
        reply, streamer = [], TextStreamer(tokenizer, skip_special_tokens=True)
        for token in conversation.reply(prompt, options.max_tokens, tokenizer.eos_token_id):
            reply.append(token)
            if not options.ids:
                streamer.put(np.array([token]))
        if options.ids:
            print(*reply, flush=True)
        else:
            streamer.end()
        if len(prompt) + len(reply) == conversation.capacity:
            print(f"{parser.prog}: the reply ends here because the cache is full", file=sys.stderr)
        messages.append({"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)})


if __name__ == "__main__":
    main()
