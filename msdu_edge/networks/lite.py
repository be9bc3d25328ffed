"""MSDU-net's U-shape on a mobile encoder, whose pretraining does the extractors' job."""

import timm
import torch
from torch import nn
from torch.nn import functional

from msdu_edge.model.info import ModelInfo
from msdu_edge.networks.layers import conv_block
from msdu_edge.networks.pruning import narrow

ENCODER = "efficientnet_lite0.ra_in1k"
STAGE_WIDTHS = (24, 40, 112, 192)
DECODER_WIDTHS = (32, 48, 64, 96)
TEXTURE_WIDTH = 32
MOST_SKIPPED = 0.15  # training skips residual blocks, with a chance that rises towards this


class Lite(nn.Module):
    """Normalised BGR, N×3×S×S, to the blur logit (and the radius code), N×outputs×S/4×S/4.

    Every operator has an INT8 kernel in ONNX Runtime and TensorRT: no squeeze-and-excite, no
    hard-swish, and nearest-neighbour enlargement only.
    """

    def __init__(self, info: ModelInfo, pretrained: bool) -> None:
        super().__init__()
        encoder = timm.create_model(ENCODER, pretrained=pretrained, drop_path_rate=MOST_SKIPPED)
        stem = [encoder.get_submodule(name) for name in ("conv_stem", "bn1")]
        kernels = encoder.get_parameter("conv_stem.weight")
        kernels.data = kernels.data.flip(1)  # pretrained on RGB
        blocks = list(encoder.get_submodule("blocks").children())
        stages = [stem + blocks[:2], blocks[2:3], blocks[3:5], blocks[5:6]]
        self.encoder = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        narrow(self.encoder, info.hidden)

        self.has_extractors = info.has_extractors
        if self.has_extractors:  # as stored checkpoints do
            half = TEXTURE_WIDTH // 2
            self.extractors = nn.ModuleList(conv_block(3, half, 3, 2, d) for d in (1, 2))
            self.texture = conv_block(TEXTURE_WIDTH, TEXTURE_WIDTH, stride=2)
            self.joins = nn.ModuleList(
                nn.Conv2d(TEXTURE_WIDTH, width, 1, bias=False) for width in STAGE_WIDTHS[:3]
            )

        self.skips = nn.ModuleList(
            conv_block(stage, width, 1)
            for stage, width in zip(STAGE_WIDTHS, DECODER_WIDTHS, strict=True)
        )
        self.narrowers = nn.ModuleList(
            conv_block(DECODER_WIDTHS[level + 1], DECODER_WIDTHS[level], 1) for level in range(3)
        )
        self.mixers = nn.ModuleList(conv_block(width, width) for width in DECODER_WIDTHS[:3])
        self.head = nn.Conv2d(DECODER_WIDTHS[0], info.outputs, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        if self.has_extractors:
            texture = self.texture(torch.cat([extract(image) for extract in self.extractors], 1))
        features, skips = image, []
        for level, stage in enumerate(self.encoder):
            features = stage(features)
            if self.has_extractors and level < len(self.joins):
                if level:
                    texture = functional.max_pool2d(texture, 2)
                features = features + self.joins[level](texture)
            skips.append(self.skips[level](features))
        features = skips.pop()
        for level in reversed(range(len(skips))):
            features = functional.interpolate(self.narrowers[level](features), scale_factor=2.0)
            features = self.mixers[level](features + skips[level])
        return self.head(features)
