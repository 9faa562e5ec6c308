"""Builds a model with seeded weights under which a wrong result shows.

Default initialisers will not do. They zero biases, heads and layer scales, which hides whole branches, and they leave
batch-norm statistics at (0, 1), so that activations vanish or overflow. Random weights at full strength will not do
either: such a network is chaotic, and amplifies fp16's rounding until the tolerance means nothing.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

import large_networks
import networks
from models import Model

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
# The ends of residual branches in the transformers, by the names that torchvision and transformers give them.
BRANCH_ENDS = ("out_proj", "mlp.3", "output.dense", ".fc2")


def randomise(net: nn.Module) -> None:
    for name, module in net.named_modules():
        if isinstance(module, (*CONVOLUTIONS, nn.Linear)):
            gain = 0.4 if isinstance(module, nn.Linear) and name.endswith(BRANCH_ENDS) else 1.0
            module.weight.normal_(0, gain * module.weight[0].numel() ** -0.5)
            if module.bias is not None:
                module.bias.normal_(0, 0.05)
        elif isinstance(module, (*BATCH_NORMS, nn.InstanceNorm3d)):
            # With a positive shift most units are on the linear side of their activation, and errors grow slowly.
            module.weight.uniform_(0.7, 1.3)
            module.bias.normal_(0.8, 0.4)
        elif isinstance(module, (nn.LayerNorm, nn.GroupNorm)):
            module.weight.uniform_(0.7, 1.3)
            module.bias.normal_(0, 0.1)
        elif isinstance(module, nn.MultiheadAttention):
            module.in_proj_bias.normal_(0, 0.05)
    for name, parameter in net.named_parameters():
        if name.endswith(("layer_scale", "class_token")):
            parameter.uniform_(0.1, 0.4)
        elif name.startswith("box_heads") and parameter.dim() == 4:
            parameter.mul_(3)  # so that the boxes depend on the image, and not just on the grid


def last_norm_of_branch(block: nn.Module) -> nn.Module | None:
    """For one of torchvision's residual blocks, the batch norm just before the addition."""
    kind = type(block).__name__
    if kind in ("BasicBlock", "Bottleneck"):
        return getattr(block, "bn3", block.bn2)
    if kind == "BottleneckTransform" or getattr(block, "use_res_connect", False):
        return [module for module in block.modules() if isinstance(module, BATCH_NORMS)][-1]
    return None


def damp_residual_branches(net: nn.Module) -> None:
    for block in net.modules():
        if norm := last_norm_of_branch(block):
            norm.weight.mul_(0.3)
            norm.bias.normal_(0, 0.1)


def calibrate(net: nn.Module, model: Model) -> None:
    """Sets each batch norm's statistics to those of its input, and centres a classifier's logits, in one pass."""

    def fit_statistics(norm: nn.Module, arguments: tuple[Tensor]) -> None:
        (x,) = arguments
        variance, mean = torch.var_mean(x, dim=[0, *range(2, x.dim())])
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance + 0.1 * variance.mean())  # a nearly dead channel must not be blown up

    def centre(head: nn.Module, arguments: tuple[Tensor]) -> None:
        # Pooled features are much alike for all inputs. Left in, that share would swamp what tells inputs apart.
        if arguments[0].dim() == 2:
            head.bias.sub_(0.8 * head.weight @ arguments[0].mean(dim=0))

    hooks = [m.register_forward_pre_hook(fit_statistics) for m in net.modules() if isinstance(m, BATCH_NORMS)]
    if not hooks:
        return
    hooks += [m.register_forward_pre_hook(centre) for m in net.modules() if isinstance(m, nn.Linear)]
    net(*map(torch.from_numpy, model.calibration_inputs().values()))
    for hook in hooks:
        hook.remove()


def build(model: Model, trained: Path | None = None, seed: int = 0) -> nn.Module:
    """The model in evaluation mode on the CPU, with the weights of a safetensors file or else with seeded ones."""
    torch.manual_seed(seed)
    if own := (vars(networks) | vars(large_networks)).get(model.constructor):
        net = own(**model.arguments)
    else:
        from torchvision.models import get_model

        net = get_model(model.constructor, weights=None, **model.arguments)
    net.eval().requires_grad_(False)
    if trained:
        from safetensors.torch import load_file

        net.load_state_dict(load_file(trained))
    else:
        randomise(net)
        damp_residual_branches(net)
        calibrate(net, model)
    return net
