"""Seeded weights for any architecture. The benchmark's `weights.py` says why default initialisers will not do."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from weights import BATCH_NORMS, BRANCH_ENDS, CONVOLUTIONS

PRODUCTS = (*CONVOLUTIONS, nn.Linear, nn.ConvTranspose1d, nn.ConvTranspose2d, Conv1D)


def terms_per_result(product: nn.Module) -> float:
    weight = product.weight
    if isinstance(product, Conv1D):
        return float(weight.shape[0])
    if getattr(product, "transposed", False):
        return float(weight[:, 0].numel() / product.groups / torch.tensor(product.stride).prod())
    return float(weight[0].numel())


def randomise(net: nn.Module) -> None:
    """Other parameters than those of products are told apart by their default values, as their names vary."""
    for module in net.modules():
        for name, parameter in module.named_parameters(recurse=False):
            size = float(parameter.abs().max())
            constant = bool(parameter.min() == parameter.max())
            if isinstance(module, PRODUCTS) and name == "weight":
                parameter.normal_(0, terms_per_result(module) ** -0.5)
            elif isinstance(module, nn.Embedding):
                parameter.normal_(0, 1 / float(getattr(module, "embed_scale", 2)))
            elif isinstance(module, BATCH_NORMS) and name == "bias" and module.weight.min() > 0.5:
                parameter.normal_(1.0, 0.3)  # most units are then on the linear side of their activation
            elif name.endswith("bias") and parameter.dim() == 1:
                parameter.normal_(0, 0.1)
            elif constant and size < 0.2:  # a layer scale, or the last norm of a branch
                parameter.uniform_(0.15, 0.45)
            elif constant:
                parameter.mul_(torch.empty_like(parameter).uniform_(0.7, 1.3))
            elif size < 0.2 and not isinstance(module, nn.RNNBase):  # tokens, positions, or a stack of matrices
                parameter.normal_(0, min(0.3, parameter.shape[-1] ** -0.5))


def calibrate(net: nn.Module, inputs: Sequence[Tensor], heads: Sequence[nn.Module]) -> None:
    """In one pass: scales each product for the size of its input, fits the batch norms, and centres the logits."""
    names = {module: name for name, module in net.named_modules()}
    tables = {module.weight for module in net.modules() if isinstance(module, nn.Embedding)}

    def fit(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        hooks.pop(module).remove()  # a layer that runs many times is fitted to its first input
        x = arguments[0]
        if isinstance(module, BATCH_NORMS):
            variance, mean = torch.var_mean(x, dim=[0, *range(2, x.dim())])
            module.running_mean.copy_(mean)
            module.running_var.copy_(variance + 0.3 * variance.mean())  # a nearly dead channel must not be blown up
            return
        if module.weight not in tables:
            gain = 0.4 if names[module].endswith((*BRANCH_ENDS, "o_proj", "down_proj")) else 1.0
            module.weight.mul_(gain / x.square().mean().sqrt().clamp(min=0.2))
        if module in heads and module.bias is not None:
            # Pooled features are much alike for all inputs. Left in, that share would swamp what tells inputs apart.
            module.bias.sub_(0.5 * module.weight.flatten(1) @ x.flatten(1).mean(dim=0))

    hooks = {m: m.register_forward_pre_hook(fit) for m in net.modules() if isinstance(m, (*PRODUCTS, *BATCH_NORMS))}
    net(*inputs)
    for hook in hooks.values():
        hook.remove()
