"""Narrowing the encoder's inverted residual blocks, which is where a CPU spends its time."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

MOST_ROWS = 6400  # of a batch's places, at which a block's channels are compared
DAMPING = 1e-4  # of the mean variance


def blocks_of(network: nn.Module) -> list[Any]:
    """The blocks that widen to hidden channels and project back, in order."""
    return [block for block in network.modules() if hasattr(block, "conv_pwl")]


def narrow(network: nn.Module, hidden: Sequence[int]) -> None:
    """Give the blocks these numbers of hidden channels, so that pruned weights can be loaded."""
    for block, count in zip(blocks_of(network), hidden, strict=False):
        _keep(block, torch.arange(count))


@torch.no_grad()
def prune(model: nn.Module, hidden: Sequence[int], batches: Iterable[Tensor]) -> None:
    """Narrow the blocks so that their outputs on the batches change least.

    This is Hassibi and Stork's Optimal Brain Surgeon, a channel at a time: the one that the others
    predict best goes, and they take over its part.
    """
    blocks, moments = blocks_of(model), dict[nn.Module, Tensor]()

    def gather(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].permute(0, 2, 3, 1).flatten(0, 2)
        rows = rows[:: len(rows) // MOST_ROWS | 1]  # an odd step, which reaches every column
        rows = nn.functional.pad(rows, (0, 1), value=1)
        moments[layer] = moments.get(layer, 0) + (rows.T @ rows).double()

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.conv_pwl.register_forward_pre_hook(gather))
        for batch in batches:
            model.eval()(batch)
    for block, count in zip(blocks, hidden, strict=True):
        sums = moments[block.conv_pwl]
        _prune_block(block, sums / sums[-1, -1], count)


def _prune_block(block: Any, moments: Tensor, count: int) -> None:
    mean = moments[-1, :-1]
    covariance = moments[:-1, :-1] - mean.outer(mean)
    covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + 1e-12)
    inverse, kept = covariance.inverse(), torch.ones(len(mean), dtype=torch.bool)
    stored, norm = block.conv_pwl.weight[..., 0, 0], block.bn3
    weights, gains = stored.double(), norm.weight.square() / (norm.running_var + norm.eps)
    for _ in range(len(mean) - count):
        costs = gains.double() @ weights.square() / inverse.diagonal()
        least = costs.where(kept, torch.inf).argmin()
        shares = inverse[least] / inverse[least, least]
        for matrix in (weights, inverse):
            matrix.addr_(matrix[:, least].clone(), shares, alpha=-1)
        kept[least] = False
    norm.running_mean += (weights - stored) @ mean
    stored.copy_(weights)
    _keep(block, kept.nonzero()[:, 0])


def _keep(block: Any, kept: Tensor) -> None:
    for layer in (block.conv_pw, block.bn1, block.conv_dw, block.bn2):
        for tensor in (*layer.parameters(), *layer.buffers()):
            if tensor.ndim:
                tensor.data = tensor.data[kept]
    block.conv_pwl.weight.data = block.conv_pwl.weight.data[:, kept]
    depthwise = block.conv_dw
    depthwise.in_channels = depthwise.out_channels = depthwise.groups = len(kept)
    block.conv_pw.out_channels = block.conv_pwl.in_channels = len(kept)
    block.bn1.num_features = block.bn2.num_features = len(kept)
