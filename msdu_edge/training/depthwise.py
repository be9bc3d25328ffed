"""A faster backward pass for depthwise convolutions on the CPU.

PyTorch's own takes over half of a `lite` training step there. Written as a forward convolution
and one reduction for each tap, which `torch.compile` fuses, it takes a small part of that.
"""

import functools
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: torch.Tensor, kernel: torch.Tensor, stride: int) -> torch.Tensor:
        ctx.save_for_backward(image, kernel)
        ctx.stride = stride
        return functional.conv2d(image, kernel, None, stride, kernel.shape[2] // 2, 1, len(kernel))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (image, kernel), (gradient,), stride = ctx.saved_tensors, gradients, ctx.stride
        side, (height, width) = kernel.shape[2], image.shape[2:]
        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(image)
            spread[..., ::stride, ::stride] = gradient
        to_image = functional.conv2d(spread, kernel.flip(2, 3), None, 1, side // 2, 1, len(kernel))
        padded = functional.pad(image, [side // 2] * 4).permute(0, 2, 3, 1)
        taps = [
            padded[:, row : row + height : stride, column : column + width : stride]
            for row in range(side)
            for column in range(side)
        ]
        # Summing along each row first keeps the reads in cache.
        rows = torch.stack([(tap.float() * gradient.permute(0, 2, 3, 1)).sum(2) for tap in taps])
        return to_image, rows.sum((1, 2)).T.reshape(kernel.shape).to(kernel.dtype), None


def _convolve(layer: nn.Conv2d, image: torch.Tensor) -> torch.Tensor:
    return _Depthwise.apply(image, layer.weight.to(image.dtype), layer.stride[0])


def use_fast_depthwise(network: nn.Module) -> None:
    """Route every depthwise convolution of `network` through the faster backward pass."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.forward = functools.partial(_convolve, layer)  # type: ignore[method-assign]
