"""use_decoder.py write FILE saves a decoder of two layers; use_decoder.py run DIR checks its build against NumPy."""

import sys

import numpy as np

VOCABULARY, HEADS, DEPTH, LAYERS = 48, 2, 16, 2
WIDTH = HEADS * DEPTH
PAST_BOUND = 208
random = np.random.default_rng(1)
WEIGHTS = {"table": random.normal(size=(VOCABULARY, WIDTH)), "head": random.normal(size=(WIDTH, VOCABULARY)) / 6}
WEIGHTS |= {f"w{part}{layer}": random.normal(size=(WIDTH, WIDTH)) / 6 for layer in range(LAYERS) for part in "qkvo"}

LAYER = """
    q# = MatMul(h#, wq#)  qs# = Reshape(q#, split)  qt# = Transpose<perm = [0, 2, 1, 3]>(qs#)
    k# = MatMul(h#, wk#)  ks# = Reshape(k#, split)  kt# = Transpose<perm = [0, 2, 1, 3]>(ks#)
    v# = MatMul(h#, wv#)  vs# = Reshape(v#, split)  vt# = Transpose<perm = [0, 2, 1, 3]>(vs#)
    present_k# = Concat<axis = 2>(past_k#, kt#)
    present_v# = Concat<axis = 2>(past_v#, vt#)
    keys# = Transpose<perm = [0, 1, 3, 2]>(present_k#)
    raw# = MatMul(qt#, keys#)  scaled# = Mul(raw#, scale)  scores# = Where(hidden, lowest, scaled#)
    p# = Softmax<axis = -1>(scores#)
    a# = MatMul(p#, present_v#)  at# = Transpose<perm = [0, 2, 1, 3]>(a#)  am# = Reshape(at#, merged)
    o# = MatMul(am#, wo#)  h@ = Add(h#, o#)
"""


def write(path):
    import onnx

    def caches(prefix, length):
        names = [f"{prefix}_{part}{layer}" for layer in range(LAYERS) for part in "kv"]
        return ", ".join(f"float[batch, {HEADS}, {length}, {DEPTH}] {name}" for name in names)

    layers = "".join(LAYER.replace("#", str(layer)).replace("@", str(layer + 1)) for layer in range(LAYERS))
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 18]>
    decoder (int64[batch, seq] ids, {caches("past", "past")})
        => (float[batch, seq, {VOCABULARY}] logits, {caches("present", "total")})
    <int64[4] split = {{0, 0, {HEADS}, {DEPTH}}}, int64[3] merged = {{0, 0, {WIDTH}}}, float scale = {{0.25}},
     float lowest = {{-1e30}}, int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] second = {{1}}> {{
        ids_shape = Shape(ids)  new = Gather(ids_shape, one)
        past_shape = Shape(past_k0)  old = Gather(past_shape, two)  all = Add(old, new)
        places = Range(old, all, one)  rows = Unsqueeze(places, second)  columns = Range(zero, all, one)
        hidden = Greater(columns, rows)
        h0 = Gather(table, ids)
        {layers}
        logits = MatMul(h{LAYERS}, head)
    }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), name) for name, w in WEIGHTS.items())
    onnx.save(model, path)


def expected(ids):
    """The logits of whole sequences, with no cache, and the first layer's keys."""
    h = WEIGHTS["table"][ids]
    keys = []
    for layer in range(LAYERS):
        q, k, v = ((h @ WEIGHTS[f"w{part}{layer}"]).reshape(*ids.shape, HEADS, DEPTH).swapaxes(1, 2) for part in "qkv")
        p = np.tril(np.exp(q @ k.swapaxes(2, 3) / 4))
        h = h + (p / p.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(h.shape) @ WEIGHTS[f"wo{layer}"]
        keys.append(k)
    return h @ WEIGHTS["head"], keys[0]


def close(found, wanted):
    assert found.shape == wanted.shape, (found.shape, wanted.shape)
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    assert error < 1e-4, error


def refusal(action):
    try:
        action()
    except (RuntimeError, ValueError) as error:
        return error
    raise AssertionError("it was not refused")


def run(folder):
    import smelt

    compiled = smelt.CompiledModel(folder)
    model = compiled.module.Model()
    ids, other_ids = random.integers(VOCABULARY, size=(1, PAST_BOUND + 1)), random.integers(VOCABULARY, size=(2, 40))
    (logits, keys), (other_logits, _) = expected(ids), expected(other_ids)

    def step(state, tokens, wanted, first, end):
        close(model.run([tokens[:, first:end]], state=state)["logits"], wanted[:, first:end])
        assert state.length == end

    state, other = model.state(), model.state()
    step(state, ids, logits, 0, 7)
    for at in range(7, 207):
        step(state, ids, logits, at, at + 1)
        if at < 17:
            step(other, other_ids, other_logits, 3 * (at - 7), 3 * (at - 6))
    close(state.read("past_k0"), keys[:, :, :207])
    print("200 steps match, beside another state")

    twin = state.copy()
    state.roll_back(100)
    changed = np.concatenate([ids[:, :100], other_ids[:1, :8]], axis=1)
    step(state, changed, expected(changed)[0], 100, 108)
    step(twin, ids, logits, 207, 208)
    print("a state rolls back, and its copy goes on")

    step(twin, ids, logits, 208, 209)
    assert refusal(lambda: model.run([ids[:, :1]], state=twin)).status == "past bound"
    assert refusal(lambda: model.run([ids[:, :9]], state=state)).status == "past bound"
    assert "reset" in str(refusal(lambda: model.run([ids[:, :1]], state=other)))
    assert "needs a state" in str(refusal(lambda: model.run([ids[:, :1]])))
    assert (twin.length, state.length, other.length) == (209, 108, 30)
    close(twin.read("past_k0"), keys)
    step(other, other_ids, other_logits, 30, 31)
    print("a full cache is refused, and stays as it was")

    written = compiled.state()
    for tensor in compiled.module.states():
        written.write(tensor.name, other.read(tensor.name).astype(np.float64))
    close(compiled(other_ids[:, 31:36], state=written), other_logits[:, 31:36])
    written.reset()
    close(compiled(ids[:, :8], state=written), logits[:, :8])
    print("a state is written, read and reset")


{"write": write, "run": run}[sys.argv[1]](sys.argv[2])
