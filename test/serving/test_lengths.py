"""Models with bounded dimensions, with lengths from the data, and with state."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient import http
from tritonclient.utils import InferenceServerException


@pytest.fixture(scope="module")
def server(server):
    triton = server.client(http).triton
    for name, flags in ("chat", []), ("kept", []), ("stream", []), ("text", ["--force-batching"]):
        (server.bundle(name, *flags, output=f"{name}-repository") / name).rename(server.repository / name)
        triton.load_model(name)
    yield server
    for name in "chat", "kept", "stream", "text":
        triton.unload_model(name)
        shutil.rmtree(server.repository / name)


def reload_with(server, model, **settings):
    triton = server.client(http).triton
    triton.load_model(model, config=json.dumps(triton.get_model_config(model) | settings))


class Conversation:
    """Both models give the running sums of ten to the power of each word: `chat` all of them, and `stream` the last."""

    def __init__(self, client, model, identity):
        self.client, self.model, self.identity, self.starts = client, model, identity, True

    def say(self, *words, ends=False):
        sequence = {"sequence_id": self.identity, "sequence_start": self.starts, "sequence_end": ends}
        self.starts = False
        return self.client.infer(self.model, sequence=sequence, ids=np.array(words)).as_numpy("sums").tolist()


def test_two_conversations_keep_their_states_apart(server, protocol):
    first, second = (Conversation(server.client(protocol), "chat", identity) for identity in (1, 2))
    assert first.say(0, 1, 2) == [1, 11, 111]
    assert second.say(3) == [1000]
    assert first.say(0) == [1, 11, 111, 112]
    assert second.say(4, 4, ends=True) == [1000, 11000, 21000]
    assert first.say(1, ends=True) == [1, 11, 111, 112, 122]


def test_more_conversations_than_states_take_turns(server, protocol):
    def talk(client, random):
        conversation, said = Conversation(client, "chat", int(random.integers(1, 2**62))), []
        for turn in range(3):
            said += (words := random.integers(0, 5, random.integers(1, 5)).tolist())
            assert conversation.say(*words, ends=turn == 2) == np.cumsum(10 ** np.array(said)).tolist()

    server.at_once(protocol, 24, talk)


def test_starting_again_resets_a_state(server, protocol):
    assert Conversation(server.client(protocol), "stream", 5).say(2) == [100]
    again = Conversation(server.client(protocol), "stream", 5)
    assert [again.say(0), again.say(1, ends=True)] == [[1], [11]]


def test_a_bad_request_leaves_a_cache_as_it_was(server, protocol):
    conversation = Conversation(server.client(protocol), "chat", 3)
    assert conversation.say(1) == [10]
    for words, message in ([0] * 5, "past its bound of 4"), ([0, 5], "out of range"):
        with pytest.raises(InferenceServerException, match=message):
            conversation.say(*words)
    assert conversation.say(2) == [10, 110]
    for _ in range(3):
        conversation.say(0, 0, 0, 0)
    with pytest.raises(InferenceServerException, match="past its bound of 12"):
        conversation.say(0, ends=True)


def test_a_state_that_a_bad_run_overwrote_is_given_up(server, protocol):
    conversation = Conversation(server.client(protocol), "stream", 4)
    conversation.say(1)
    with pytest.raises(InferenceServerException, match="out of range"):
        conversation.say(5)
    with pytest.raises(InferenceServerException, match="the state of sequence 4 is lost"):
        conversation.say(1, ends=True)


def test_a_text_may_name_a_sequence(server, protocol):
    first, second = (Conversation(server.client(protocol), "stream", identity) for identity in ("one", "two"))
    assert [first.say(0), second.say(1), first.say(0, ends=True), second.say(1, ends=True)] == [[1], [10], [2], [20]]


def test_an_abandoned_sequence_gives_its_state_to_the_next(server):
    one_briefly = {"max_sequence_idle_microseconds": 100_000, "oldest": {"max_candidate_sequences": 1}}
    reload_with(server, "stream", sequence_batching=one_briefly)
    try:
        for identity in 1, 2, 3:
            assert Conversation(server.client(http), "stream", identity).say(identity) == [10**identity]
    finally:
        server.client(http).triton.load_model("stream")


def test_requests_of_one_length_share_runs(server, protocol):
    def ask(client, random):
        for _ in range(10):
            x = random.integers(-9, 9, (random.integers(1, 4), random.choice([1, 7, 7, 7, 7, 16]))).astype(np.float32)
            answer = client.infer("text", x=x)
            assert_array_equal(answer.as_numpy("total"), x.sum(1, keepdims=True), strict=True)
            assert_array_equal(answer.as_numpy("y"), x - x.sum(1, keepdims=True), strict=True)

    reload_with(server, "text", dynamic_batching={"max_queue_delay_microseconds": 20_000})
    server.at_once(protocol, 16, ask)
    statistics = server.client(http).triton.get_inference_statistics("text")["model_stats"][0]
    assert statistics["execution_count"] < statistics["inference_stats"]["success"]["count"]


def test_a_length_past_its_bound_is_refused(server, protocol):
    with pytest.raises(InferenceServerException, match='"x" is 2x17, which takes "seq" past its bound of 16') as caught:
        server.client(protocol).infer("text", x=np.ones((2, 17), np.float32))
    assert caught.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


def test_a_response_has_the_length_that_the_data_gave(server, protocol):
    def ask(count):
        x = np.where(np.arange(6) < count, np.arange(1, 7), -1).astype(np.float32)
        return server.client(protocol).infer("kept", x=x).as_numpy("positive").tolist()

    assert [ask(5), ask(0), ask(2)] == [[1, 2, 3, 4, 5], [], [1, 2]]
    with pytest.raises(InferenceServerException, match="--bound positive"):
        ask(6)
    assert ask(1) == [1]
