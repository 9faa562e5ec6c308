"""The operators of ai.onnx.ml."""

from functools import partial

import numpy as np
from onnx import numpy_helper

from case import Case, i32, i64, normal, sigmoid, softmax

ml = partial(Case, domain="ai.onnx.ml")


def feature_cases():
    x, whole = normal(3, 4), i64([[1, 5, -2, 7], [5, 0, 3, 3]])
    yield ml("ArrayFeatureExtractor", [x, i64([[3], [0]])], [x[:, [3, 0]]])
    yield ml("ArrayFeatureExtractor", [whole[0], i64([2, 2, 1])], [i64([[-2, -2, 5]])])
    yield ml("Binarizer", [x], [np.float32(x > x[1, 1])], {"threshold": float(x[1, 1])})
    joined = np.concatenate([x[:, :3], x, np.zeros((3, 1))], 1)
    yield ml("FeatureVectorizer", [x, x], [joined], {"inputdimensions": [3, 5]})
    yield ml("FeatureVectorizer", [whole[0]], [np.float32(whole[:1])], {"inputdimensions": [4]})
    holes, fills = np.where(x > 0, np.nan, x), [1.0, 2.0, 3.0, 4.0]
    yield ml(
        "Imputer", [holes], [np.where(x > 0, fills, x)], {"imputed_value_floats": fills, "replaced_value_float": np.nan}
    )
    yield ml("Imputer", [holes], [holes], {"imputed_value_floats": fills})
    yield ml(
        "Imputer", [whole], [np.where(whole == 5, 9, whole)], {"imputed_value_int64s": [9], "replaced_value_int64": 5}
    )
    yield ml("Scaler", [x], [(x - fills) * fills[::-1]], {"offset": fills, "scale": fills[::-1]})
    yield ml("Scaler", [whole], [(whole - 0.5) * 3], {"offset": [0.5], "scale": [3.0]})
    rows = np.float32([[1, -4, 2], [-1, -2, -3], [0, 0, 0]])
    for name, totals in (("MAX", [2, -1, 1]), ("L1", [7, 6, 1]), ("L2", np.sqrt([21, 14, 1]))):
        yield ml("Normalizer", [rows], [rows / np.reshape(totals, (3, 1))], {"norm": name})
        yield ml("Normalizer", [i32(rows[0])], [rows[0] / totals[0]], {"norm": name})


def category_cases():
    x = i64([[5, 3], [7, 5]])
    hot = np.float32(x[..., None] == [3, 5, 4])
    yield ml("OneHotEncoder", [x], [hot], {"cats_int64s": [3, 5, 4]})
    yield ml("OneHotEncoder", [np.float32(x)], [hot], {"cats_int64s": [3, 5, 4]})
    keys = {"keys_int64s": [3, 5]}
    yield ml("LabelEncoder", [x], [i64([[20, 10], [-1, 20]])], keys | {"values_int64s": [10, 20]})
    yield ml("LabelEncoder", [x], [[[2.5, 1.5], [9, 2.5]]], keys | {"values_floats": [1.5, 2.5], "default_float": 9.0})
    attributes = {"keys_floats": [np.nan, 0.5], "values_int64s": [1, 2], "default_int64": 7}
    yield ml("LabelEncoder", [np.float32([0.5, np.nan, 1])], [i64([2, 1, 7])], attributes)
    tensors = {"keys_tensor": [3, 5], "values_tensor": [10, 20], "default_tensor": [4]}
    attributes = {name: numpy_helper.from_array(i64(values)) for name, values in tensors.items()}
    yield ml("LabelEncoder", [x], [i64([[20, 10], [4, 20]])], attributes)


def linear_cases():
    x = normal(6, 4)
    for count in (1, 2, 3):
        rows, intercepts = normal(count, 4), normal(count)
        scores = x @ rows.T + intercepts
        weights = {"coefficients": rows.ravel().tolist(), "intercepts": intercepts.tolist()}
        yield ml("LinearRegressor", [x], [scores], weights | {"targets": count})
        labels = i64([7, 4, 9][:count])
        for name, function in {"NONE": np.copy, "LOGISTIC": sigmoid, "SOFTMAX": softmax}.items() if count > 1 else ():
            attributes = weights | {"classlabels_ints": labels.tolist(), "post_transform": name}
            yield ml("LinearClassifier", [x], [labels[scores.argmax(1)], function(scores)], attributes)


def cases(_most):
    yield from (*feature_cases(), *category_cases(), *linear_cases())
