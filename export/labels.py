"""Labelling photos: the teacher and the starting mapper draw a mask, and the gauge checks it."""

import logging

import cv2
import numpy as np
import torch
from torch import nn

from msdu_edge.errors import InputError
from msdu_edge.frames.arrays import HostFrame
from msdu_edge.frames.maps import blur_map
from msdu_edge.media.files import read_text, write_file
from msdu_edge.media.images import read_image, write_image
from msdu_edge.reports.overlay import shrunk
from msdu_edge.training.devices import half_precision

LONGEST, SHORTEST = 1280, 240  # a longer photo is shrunk, and a shorter one left out
NEAR_COPY = 0.9  # the correlation of two thumbnails
NO_BLUR, LITTLE_BLUR, ALL_BLUR = 0.02, 0.1, 0.97  # shares of a photo
CRISP = 1.3  # the radius up to which a photo may count as sharp throughout
SOFTER = 1.15  # the least radius of the masked part, over the rest's
TEACHER_SHARE = 0.6

logger = logging.getLogger("msdu_edge.export")


class Panel(nn.Module):
    """The teacher and the start as one mapper. They make different mistakes."""

    def __init__(self, teacher, start):
        super().__init__()
        self.teacher, self.start, self.info, self.gain = teacher, start, start.info, start.gain

    def forward(self, pixels):
        half = half_precision(pixels.device)
        with torch.autocast("cpu", half, enabled=half is not None):
            taught = self.teacher(pixels).float()
        return torch.lerp(self.start(pixels), taught * self.gain, TEACHER_SHARE)

    @torch.inference_mode()
    def mask(self, image):
        output = self(torch.from_numpy(HostFrame(image).fitted(self.info.sizing))[None])
        return blur_map(output[0, 0].numpy(), self.info.side, image.shape) > 0.5


def thumbnail(image):
    """Its gradients as a unit vector, so that a bright sky alone does not make two photos alike."""
    small = cv2.resize(HostFrame(image).luma(), (16, 16), interpolation=cv2.INTER_AREA)
    steps = np.concatenate([np.diff(small.astype("f"), axis=axis).ravel() for axis in (0, 1)])
    return steps / (np.linalg.norm(steps) + 1e-6)


def checked_mask(image, panel, detector):
    """A bool mask of the blur, or None if the gauge does not bear one out."""
    result = detector(image)
    if result.verdict in ("blurred", "unknown"):
        return None
    marked = result.mask.mean()
    may_be_sharp = result.radius < CRISP and marked < LITTLE_BLUR
    sharp = np.zeros(image.shape[:2], bool) if may_be_sharp else None
    if marked < NO_BLUR:
        return sharp
    mask = panel.mask(image)
    if not NO_BLUR < mask.mean() < ALL_BLUR:
        return sharp if mask.mean() < 0.5 else None
    inner = cv2.erode(mask.view(np.uint8), np.ones((15, 15), np.uint8)) > 0
    ratio = result.region(inner).radius / result.region(~mask).radius if inner.any() else 1
    return sharp if ratio < SOFTER else mask if ratio < np.inf else None


def label(photos, held_out, panel, detector, out):
    """Write the dataset `out`/partial and the folder `out`/sharp, or go on doing so."""
    progress = out / "reached"
    done = int(read_text(progress)) if progress.exists() else 0
    known = np.array([thumbnail(read_image(one)) for one in held_out])
    for index, path in list(enumerate(photos))[done:]:
        if index % 200 == 0:
            write_file(progress, str(index).encode())
            logger.info("labelling photo %d of %d", index, len(photos))
        try:
            image = read_image(path)
        except InputError as error:
            logger.warning("left out: %s", error)
            continue
        if max((known @ thumbnail(one)).max() for one in (image, image[:, ::-1])) > NEAR_COPY:
            logger.info("left out as a near-copy: %s", path)
            continue
        image = shrunk(image, LONGEST)
        mask = checked_mask(image, panel, detector) if min(image.shape[:2]) >= SHORTEST else None
        if mask is None:
            continue
        write_image(out / ("partial/images" if mask.any() else "sharp") / f"{index}.jpg", image)
        if mask.any():
            write_image(out / f"partial/masks/{index}.png", mask * np.uint8(255))
