"""ONNX Runtime's attention operators."""

import numpy as np

from case import RANDOM, Case, combinations, i32, i64, norm, normal, plus, softmax

BATCH, HEADS, WIDTH = 2, 4, 16
MASKS = [None, "lengths", "ends and starts", "packed lengths", "keys", "no keys", "pairs"]
BIASES = [None, (1, HEADS), (BATCH, 1)]


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def merge(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def make_mask(form, queries, keys, past):
    """The input, and which scores it keeps."""
    if form is None:
        return None, True
    key = np.arange(keys)
    ends, starts = i32([keys, max(keys - 2, 1)]), i32([min(1, keys - 1), 0])
    before_end = key < ends.reshape(-1, 1, 1, 1)
    pairs = RANDOM.integers(0, 2, (BATCH, queries, keys), np.int32) | (key == 0)
    longest = RANDOM.integers(0, 2, (BATCH, 1, 9, 9), np.int32) | (np.arange(9) == 0)
    no_keys = i32([np.ones(keys), np.zeros(keys)])
    return {
        "lengths": (ends, before_end),
        "ends and starts": (np.concatenate([ends, starts]), before_end & (key >= starts.reshape(-1, 1, 1, 1))),
        "packed lengths": (i32([*ends, 0, queries, 2 * queries, 0, keys, 2 * keys]), before_end),
        "keys": (pairs[:, 0], pairs[:, None, :1]),
        "no keys": (no_keys, no_keys[:, None, None]),
        "pairs": (pairs, pairs[:, None]),
        "longest": (longest, longest[:, :, past : past + queries, :keys]),
    }[form]


def attend(q, k, v, past, mask, bias, attributes):
    """The mask and bias inputs, the output and the scores. A filter of -10000 would leave f32 three decimals."""
    queries, keys = q.shape[2], k.shape[2]
    mask, kept = make_mask(mask, queries, keys, past)
    bias = bias and normal(*bias, queries, keys)
    scores = q @ k.swapaxes(2, 3) * (attributes["scale"] or WIDTH**-0.5)
    scores = plus(scores, bias, np.where(kept, 0, attributes["mask_filter_value"] or -10000))
    if attributes["unidirectional"] and queries > 1:
        scores = np.where(np.tri(queries, keys, past), scores, -np.inf)
    return mask, bias, merge(softmax(scores) @ v), scores


def common_attributes(mask, causal, scale):
    filter_value = -3.0 if mask == "no keys" or scale else None
    return {"num_heads": HEADS, "unidirectional": causal, "scale": scale, "mask_filter_value": filter_value}


def attention(mask, bias, state, causal, scale):
    tokens, past = (1 if state == "step" else 3), {"step": 4, "more": 2}.get(state, 0)
    widths = [HEADS * WIDTH, HEADS * WIDTH, HEADS * (8 if state == "narrow values" else WIDTH)]
    x, weights, shift = normal(BATCH, tokens, 10), normal(10, sum(widths)) / 3, normal(sum(widths))
    q, k, v = (split(part, HEADS) for part in np.split(x @ weights + shift, np.cumsum(widths[:2]), -1))
    cache = normal(2, BATCH, HEADS, past, WIDTH) if state in ("first", "step", "more") else None
    if cache is not None:
        k, v = np.concatenate([cache, [k, v]], 3)
    attributes = common_attributes(mask, causal, scale)
    attributes["qkv_hidden_sizes"] = widths if state == "narrow values" else None
    why = "only its CUDA kernel takes a mask of four axes" if mask == "longest" else ""
    mask, bias, y, _ = attend(q, k, v, past, mask, bias if cache is None else None, attributes)
    outputs = [y, None if cache is None else np.stack([k, v])]
    return Case("Attention", [x, weights, shift, mask, cache, bias], outputs, attributes, runtime_differs=why)


def multi_head_attention(mask, bias, form, causal, scale, has_shift):
    tokens, past = (1 if form == "step" else 3), {"step": 4, "more": 2}.get(form, 0)
    fresh = 5 if form in ("cross", "cached cross", "packed kv") else tokens
    inputs = [normal(BATCH, length, HEADS * WIDTH) for length in (tokens, fresh, fresh)]
    if form == "cross":
        inputs[2] = normal(BATCH, fresh, HEADS * 8)
    shifts = [normal(x.shape[2]) * has_shift for x in inputs]
    q, k, v = (split(x + shift, HEADS) for x, shift in zip(inputs, shifts, strict=True))
    caches = [normal(BATCH, HEADS, past, WIDTH) if form in ("first", "step", "more") else None for _ in "kv"]
    if caches[0] is not None:
        k, v = np.concatenate([caches, [k, v]], 3)
    heads = [x.reshape(*x.shape[:2], HEADS, -1) for x in inputs]
    if form == "cached cross":
        inputs[1:] = k, v
    elif form == "packed kv":
        inputs[1:] = np.stack(heads[1:], 3), None
    elif form == "packed qkv":
        inputs = [np.stack(heads, 3), None, None]
    attributes = common_attributes(mask, causal and fresh == tokens, scale)
    mask, bias, y, scores = attend(q, k, v, past, mask, bias, attributes)
    inputs += [np.concatenate(shifts) if has_shift else None, mask, bias, *caches]
    outputs = [y] if caches[0] is None else [y, k, v, None if causal else scores]
    why = "only its CUDA kernel takes packed inputs" if form.startswith("packed") else ""
    return Case("MultiHeadAttention", inputs, outputs, attributes, runtime_differs=why)


def rotate(x, positions, cos, sin, interleaved):
    pairs = cos.shape[1]
    first, second = (np.s_[0 : 2 * pairs : 2], np.s_[1 : 2 * pairs : 2])
    if not interleaved:
        first, second = np.s_[:pairs], np.s_[pairs : 2 * pairs]
    turned = (x[..., first] + 1j * x[..., second]) * (cos + 1j * sin)[positions][:, None]
    y = x.copy()
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def rotary_embedding(rank, is_offset, interleaved, turned):
    x = normal(BATCH, HEADS, 3, WIDTH)
    cos, sin = normal(2, 9, (turned or WIDTH) // 2)
    ids = i64([5]) if is_offset else RANDOM.integers(0, 9, (BATCH, 3))
    y = rotate(x, ids[None] + np.arange(3) if is_offset else ids, cos, sin, interleaved)
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": turned, "num_heads": turned and HEADS}
    return Case(
        "RotaryEmbedding", [x if rank == 4 else merge(x), ids, cos, sin], [y if rank == 4 else merge(y)], attributes
    )


# The number of new tokens, the length of the past, and each sample's number of keys.
PHASES = {
    "prompt without a past": (5, None, [5, 5]),
    "prompt": (5, 0, [5, 5]),
    "padded prompt": (5, 0, [5, 3]),
    "prompt into a buffer": (5, 8, [5, 5]),
    "step": (1, 6, [7, 4]),
    "step within a buffer": (1, 8, [3, 6]),
    "further prompt": (3, 4, [7]),
}


def group_query_attention(phase, packed, rotary, window, softcap, sink, has_bias, qk_norm=False):
    tokens, past, counts = PHASES[phase]
    batch, total, width = len(counts), max(counts), 2 * WIDTH
    fresh = [normal(batch, tokens, heads * width) for heads in (HEADS, 2, 2)]
    q, k, v = (split(x, x.shape[2] // width) for x in fresh)
    starts = np.maximum(i64(counts) - tokens, 0)
    weights = list(normal(2, width)) if qk_norm else []
    if qk_norm:
        q, k = (norm(x, -1, 1e-6, centred=False) * weight for x, weight in zip((q, k), weights, strict=True))
    cos, sin = normal(2, 12, width // (4 if rotary == "partial" else 2)) if rotary else (None, None)
    ids = RANDOM.integers(0, 7, (batch, tokens))
    positions = starts[:, None] + np.arange(tokens)
    if rotary == "given":
        positions = ids[0, 0] + positions if total == tokens else ids
    if rotary:
        q, k = (rotate(x, positions, cos, sin, rotary == "interleaved") for x in (q, k))
    caches = normal(2, batch, 2, past or 0, width)
    present = np.zeros((2, batch, 2, max(total, past or 0), width), np.float32)
    bias = normal(batch, 1, tokens, total) if has_bias else None
    sinks = normal(HEADS) if sink == "per head" else np.zeros(HEADS)
    y = np.zeros_like(q)
    for sample, start in enumerate(starts):
        caches[:, sample, :, start:] = np.nan
        present[:, sample, :, :start] = caches[:, sample, :, :start]
        present[:, sample, :, start : start + tokens] = k[sample], v[sample]
        for head, token in np.ndindex(HEADS, tokens):
            end = counts[sample] if window == "not causal" else min(start + token + 1, counts[sample])
            seen = np.s_[max(end - window, 0) if isinstance(window, int) else 0 : end]
            keys, values = present[:, sample, head // 2, seen]
            scores = keys @ q[sample, head, token] * (0.3 if softcap else width**-0.5)
            scores = softcap * np.tanh(scores / softcap) if softcap else scores
            scores = scores + (bias[sample, 0, token, seen] if has_bias else 0)
            y[sample, head, token] = softmax(np.append(scores, sinks[head] if sink else -np.inf))[:-1] @ values
    inputs = [np.concatenate(fresh, 2), None, None] if packed else fresh
    inputs += [*([None] * 2 if past is None else caches), i32(counts) - 1, i32(total), cos, sin]
    inputs += [ids if rotary == "given" else None, bias, sinks if sink == "per head" else None, None, None, *weights]
    attributes = {
        "num_heads": HEADS,
        "kv_num_heads": 2,
        "do_rotary": int(bool(rotary)),
        "rotary_interleaved": int(rotary == "interleaved"),
        "local_window_size": window if isinstance(window, int) else -1,
        "causal": 0 if window == "not causal" else None,
        "softcap": softcap,
        "scale": 0.3 if softcap else None,
        "smooth_softmax": int(sink == "zero"),
    }
    why = "only its GPU kernels take q_norm_weight" if qk_norm else ""
    if phase == "padded prompt" and has_bias and isinstance(window, int):
        why = "with a window and a bias, its rows for the padding differ"
    return Case("GroupQueryAttention", inputs, [merge(y), *present], attributes, constants=(6,), runtime_differs=why)


def relative_position_bias(both_ways):
    table, length, buckets = normal(HEADS, 16), 30, 8 if both_ways else 16
    offsets = np.arange(length) - np.arange(length)[:, None]
    distances = np.abs(offsets) if both_ways else np.maximum(-offsets, 0)
    exact = buckets // 2
    far = exact + i64(np.log(np.maximum(distances, exact) / exact) / np.log(21 / exact) * exact)
    chosen = np.where(distances < exact, distances, np.minimum(far, buckets - 1)) + both_ways * (offsets > 0) * buckets
    inputs = [table.reshape(16, HEADS), i64(length), i64(length)]
    attributes = {"is_bidirectional": both_ways, "max_distance": 21}
    return Case("RelativePositionBias", inputs, [table[None, :, chosen]], attributes, constants=(1, 2))


def cases(most):
    shared = {"bias": BIASES, "causal": [0, 1], "scale": [None, 0.4]}
    states = [None, "first", "step", "more", "narrow values"]
    for choice in combinations(most, mask=[*MASKS, "longest"], state=states, **shared):
        yield attention(**choice)
    forms = ["self", "cross", "cached cross", "packed kv", "packed qkv", "first", "step", "more"]
    masks = [mask for mask in MASKS if mask != "ends and starts"]
    for choice in combinations(most, mask=masks, form=forms, has_shift=[False, True], **shared):
        yield multi_head_attention(**choice)
    for choice in combinations(most, rank=[3, 4], is_offset=[False, True], interleaved=[0, 1], turned=[None, 8]):
        yield rotary_embedding(**choice)
    for choice in combinations(
        2 * most,
        phase=PHASES,
        packed=[False, True],
        rotary=[None, "halves", "interleaved", "partial", "given"],
        window=[None, 1, 3, "not causal"],
        softcap=[None, 2.0],
        sink=[None, "zero", "per head"],
        has_bias=[False, True],
    ):
        yield group_query_attention(**choice)
    yield group_query_attention("step", True, "halves", None, None, None, False, qk_norm=True)
    yield from map(relative_position_bias, (0, 1))
