"""Importing this file exports a tiny model, so that forked processes find the exporter's tables built."""

import contextlib
import io

import torch

with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
    torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.zeros(1, 2),), dynamo=True)
