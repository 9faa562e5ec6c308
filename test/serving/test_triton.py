"""What clients of Triton see of a bundle."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException

MOST_ROWS = {4: 16, 8: 2}  # By width.


def random_rows(random):
    width = random.choice([4, 4, 4, 8])
    rows = min(random.choice([1, 1, 1, 2, 3, 5, 16]), MOST_ROWS[width])
    return random.standard_normal((rows, width), np.float32), random.integers(1, 9, (rows, 1))


def gain_in_answer(client, x, i):
    """Checks an answer of the model `rows`, and gives the gain of the weights that it came from."""
    answer = client.infer("rows", x=x, i=i)
    gain = answer.as_numpy("factor")[0, 0] / i[0, 0]
    factor = (gain * i).astype(np.float32)
    assert_array_equal(answer.as_numpy("factor"), factor, strict=True)
    assert_array_equal(answer.as_numpy("y"), x * factor, strict=True)
    return gain


def gains_in_answers(client, random):
    return {gain_in_answer(client, *random_rows(random)) for _ in range(20)}


def requests_and_runs(server):
    statistics = server.client(http).triton.get_inference_statistics("rows")["model_stats"][0]
    return np.array([statistics["inference_stats"]["success"]["count"], statistics["execution_count"]])


@pytest.fixture
def patient_server(server):
    """Waits for further requests before a run, so that they do share runs, however quick the mock is."""
    triton = server.client(http).triton
    config = triton.get_model_config("rows")
    config["dynamic_batching"] = {"max_queue_delay_microseconds": 20_000}
    triton.load_model("rows", config=json.dumps(config))
    yield server
    triton.load_model("rows")


def test_many_clients_share_runs(patient_server, protocol):
    before = requests_and_runs(patient_server)
    assert patient_server.at_once(protocol, 64, gains_in_answers) == [{1}] * 64
    requests, runs = requests_and_runs(patient_server) - before
    assert requests == 64 * 20
    assert runs < requests


def test_two_instances_keep_their_requests_apart(server):
    triton = server.client(http).triton
    config = triton.get_model_config("rows")
    config["instance_group"][0]["count"] = 2
    triton.load_model("rows", config=json.dumps(config))
    try:
        assert server.at_once(grpc, 16, gains_in_answers) == [{1}] * 16
    finally:
        triton.load_model("rows")


def test_a_bad_request_harms_no_other(patient_server, protocol):
    def ask(client, random):
        for _ in range(20):
            x, i = random_rows(random)
            if random.random() < 0.7:
                assert gain_in_answer(client, x, i) == 1
                continue
            i[-1] = 9
            with pytest.raises(InferenceServerException, match="out of range") as caught:
                client.infer("rows", x=x, i=i)
            assert caught.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")

    patient_server.at_once(protocol, 16, ask)


@pytest.mark.parametrize(
    ("shape", "kind", "message"),
    [
        ((1, 5), np.float32, r"not compiled for x \[1,5\], i \[1,1\]; it takes x \[16,4\], i \[16,1\]; or x \[2,8\]"),
        ((3, 8), np.float32, r"not compiled for x \[3,8\]"),
        ((17, 4), np.float32, "batch-size must be <= 16"),
        ((0, 4), np.float32, "byte size mismatch"),
        ((1, 4), np.float64, "FP64"),
    ],
)
def test_a_refusal_names_its_cause(server, protocol, shape, kind, message):
    with pytest.raises(InferenceServerException, match=message):
        server.client(protocol).infer("rows", x=np.ones(shape, kind), i=np.ones((shape[0], 1), np.int64))


def test_only_wanted_outputs_come(server, protocol):
    answer = server.client(protocol).infer("rows", ["factor"], x=np.ones((1, 4), np.float32), i=np.array([[3]]))
    assert answer.as_numpy("factor").tolist() == [[3]]
    assert answer.as_numpy("y") is None


def test_a_model_with_cudnn_a_weights_file_and_no_batch_axis(server, protocol):
    answer = server.client(protocol).infer("whole", x=np.full((2, 4), 5, np.float32), i=np.array([7, 0, 2, 2]))
    assert answer.as_numpy("y").tolist() == [56, 7, 21, 21]


def test_a_model_reloads_under_load(server):
    def loads_of_others(done):
        def ask(client, random):
            gains = []
            while not done.is_set():
                gains.append(gain_in_answer(client, *random_rows(random)))
            return [*gains, gain_in_answer(client, *random_rows(random))]

        return server.at_once(grpc, 4, ask)

    for sample, old, new in ("retrained", 1, 10), ("rows", 10, 1):
        server.bundle(sample, "whole")
        done = threading.Event()
        with ThreadPoolExecutor() as pool:
            load = pool.submit(loads_of_others, done)
            try:
                before = requests_and_runs(server)[0]
                while requests_and_runs(server)[0] < before + 50 and not load.done():
                    pass
                server.client(http).triton.load_model("rows")
            finally:
                done.set()
        assert {gain for gains in load.result() for gain in gains} == {old, new}
        assert {gains[-1] for gains in load.result()} == {new}


def test_a_new_version_takes_over_unless_it_is_broken(server):
    client = server.client(http)
    rows = random_rows(np.random.default_rng(0))
    version = server.repository / "rows/2"
    (server.bundle("retrained", output="next") / "rows/1").rename(version)
    library = version / "lib/librows.so"
    try:
        whole = library.read_bytes()
        library.write_bytes(whole[:10])
        with pytest.raises(InferenceServerException, match=r"cannot load the model: \S*/rows/2/lib/librows.so: "):
            client.triton.load_model("rows")
        assert gain_in_answer(client, *rows) == 1
        library.write_bytes(whole)
        client.triton.load_model("rows")
        assert gain_in_answer(client, *rows) == 10
    finally:
        shutil.rmtree(version)
        client.triton.load_model("rows")


def test_names_stay_text_in_the_configuration(server):
    name = 'é "quoted" \\ } # ??/\n{{ x }}'
    manifest = shutil.copytree(server.folder / "rows", server.folder / "odd") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"factor"', json.dumps(name)))
    folder = (server.bundle("odd", output="odd-repository") / "rows").rename(server.repository / "odd")
    triton = server.client(http).triton
    try:
        triton.load_model("odd")
        assert [output["name"] for output in triton.get_model_metadata("odd")["outputs"]] == ["y", name]
    finally:
        shutil.rmtree(folder)
