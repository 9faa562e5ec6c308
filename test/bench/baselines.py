"""PyTorch at its fastest: batch norm folded, channels-last, cudnn.benchmark, and the whole call in a CUDA graph."""

import copy
import functools
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gpu_lock import GpuLock
from weights import BATCH_NORMS, CONVOLUTIONS

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
Timing = tuple[float, list[Tensor]]  # the median in microseconds, and the outputs of the timed graph


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


class Converted(nn.Module):
    """Runs a network in another type and layout. Its outputs are contiguous, and floats of the type `ports`."""

    def __init__(
        self,
        net: nn.Module,
        dtype: torch.dtype,
        layout: torch.memory_format | None = None,
        ports: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.ports = ports
        self.dtype = dtype
        self.layout = layout or torch.preserve_format
        self.net = copy.deepcopy(net).to(dtype)
        if layout:
            self.net.to(memory_format=layout)
        for module in self.net.modules():
            if isinstance(module, nn.RNNBase):
                module.flatten_parameters()

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        result = self.net(
            *[x.to(self.dtype, memory_format=self.layout) if x.is_floating_point() else x for x in inputs]
        )
        outputs = result if isinstance(result, tuple) else (result,)
        return [y.to(self.ports, memory_format=torch.contiguous_format).contiguous() for y in outputs]


def fold_batch_norms(net: nn.Module, inputs: Sequence[Tensor]) -> nn.Module:
    """A copy without the batch norms that follow a convolution. It finds them by running, as not all nets trace."""
    net = copy.deepcopy(net)
    names = {module: name for name, module in net.named_modules()}
    latest: list[Any] = [None, None]  # the convolution that ran last, and its result
    pairs = []

    def watch(module: nn.Module, arguments: tuple[Tensor], result: Tensor) -> None:
        if isinstance(module, CONVOLUTIONS):
            latest[:] = module, result
        elif arguments[0] is latest[1]:
            pairs.append((latest[0], module))

    hooks = [module.register_forward_hook(watch) for module in names if isinstance(module, CONVOLUTIONS + BATCH_NORMS)]
    net(*inputs)
    for hook in hooks:
        hook.remove()
    for conv, norm in pairs:
        net.set_submodule(names[conv], nn.utils.fuse_conv_bn_eval(conv, norm))
        net.set_submodule(names[norm], nn.Identity())
    return net


def contender(net: nn.Module, inputs: Sequence[Tensor], precision: str, ports: torch.dtype) -> nn.Module:
    has_convolutions = any(isinstance(module, CONVOLUTIONS) for module in net.modules())
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(inputs[0].dim()) if has_convolutions else None
    return Converted(fold_batch_norms(net, inputs), DTYPES[precision], layout, ports).eval()


def replay_times(graph: torch.cuda.CUDAGraph, count: int) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in pairwise(events)]


def time_in_graph(function: Callable[..., list[Tensor]], inputs: Sequence[Tensor], lock: GpuLock) -> Timing:
    """The first calls need the GPU alone too, because cuDNN and Triton time their candidates in them."""
    with lock.hold(timing=True):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                function(*inputs)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            outputs = function(*inputs)
        count = max(30, min(500, int(200_000 / min(replay_times(graph, 5)))))  # about 0.2 s
        replay_times(graph, count // 2)
        return statistics.median(replay_times(graph, count)), [y.clone() for y in outputs]


def hold_lock_in(owner: type, method: str, lock: GpuLock, *, timing: bool) -> None:
    original = getattr(owner, method)

    @functools.wraps(original)
    def locked(*arguments: Any, **keywords: Any) -> Any:
        with lock.hold(timing=timing):
            return original(*arguments, **keywords)

    setattr(owner, method, locked)


def time_compiled(net: nn.Module, inputs: Sequence[Tensor], lock: GpuLock) -> Timing:
    """Compiles without the lock, apart from the moments in which Inductor folds constants or times something."""
    from torch._inductor import config
    from torch._inductor.constant_folding import ConstantFolder
    from torch._inductor.runtime.benchmarking import benchmarker

    config.freezing = True
    hold_lock_in(ConstantFolder, "run", lock, timing=False)
    hold_lock_in(type(benchmarker), "benchmark_gpu", lock, timing=True)

    with ExitStack() as from_first_run:

        def inductor(graph: torch.fx.GraphModule, example_inputs: list[Tensor]) -> Any:
            compiled = torch._dynamo.lookup_backend("inductor")(graph, example_inputs)
            from_first_run.enter_context(lock.hold(timing=True))
            return compiled

        function = torch.compile(net, backend=inductor, dynamic=False)
        function(*inputs)
        return time_in_graph(function, inputs, lock)
