"""Turning labelled photos into training samples.

A scene is a uint8 H×W×6 array, so that geometry moves pixels and labels together: three channels
of BGR, then the labels below.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from msdu_edge import synthesis
from msdu_edge.model_info import RADIUS_UNIT
from msdu_edge.resize import fit, plan_axis

BLURRED = 3  # 255 where blurred
CODE = 4  # the radius code times CODE_STEPS
EXACT = 5  # 255 where the radius is known; elsewhere it is a lower bound
CODE_STEPS = 64
SHARP_BELOW, BLURRED_ABOVE = 0.8, 1.6  # radii in network pixels; the label ramps between them
MOST_SOFTENING = 1.9
LEAST_REAL_BLUR = 1.2  # the radius that a region labelled as blurred is taken to exceed


def _code(radius: float) -> int:
    return min(255, round(CODE_STEPS * float(np.log1p(radius / RADIUS_UNIT))))


def scene_of(image: np.ndarray, blurred: np.ndarray) -> np.ndarray:
    """Join a photo and its bool mask."""
    mask = blurred.astype(np.uint8)
    return cv2.merge([image, mask * 255, mask * _code(LEAST_REAL_BLUR), 255 - mask * 255])


def _pixels(scene: np.ndarray) -> np.ndarray:
    return cv2.merge(cv2.split(scene)[:3])


def _labels(scene: np.ndarray) -> np.ndarray:
    return cv2.merge(cv2.split(scene)[3:])


def _resized(scene: np.ndarray, height: int, width: int, method: int) -> np.ndarray:
    pixels = cv2.resize(_pixels(scene), (width, height), interpolation=method)
    return cv2.merge([pixels, cv2.resize(_labels(scene), (width, height))])


def turned(scene: np.ndarray, rng: Generator, transpose_share: float = 0.5) -> np.ndarray:
    """One of the eight flips and quarter turns: the paper's whole augmentation."""
    if rng.random() < transpose_share:
        scene = cv2.transpose(scene)
    for axis in (0, 1):
        if rng.random() < 0.5:
            scene = cv2.flip(scene, axis)
    return scene


def fitted(scene: np.ndarray, side: int) -> np.ndarray:
    """Bring a scene to the network's size."""
    return cv2.merge([fit(_pixels(scene), side), fit(_labels(scene), side)])


def _reframed(scene: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """Crop, turn, and resample as other cameras and programs would."""
    zoom = min(1.0, rng.uniform(0.55, 1.2))
    for axis in (0, 1):
        whole = scene.shape[axis]
        kept = min(whole, max(int(whole * zoom * rng.uniform(0.9, 1.1)), int(0.8 * side)))
        start = rng.integers(whole - kept + 1)
        scene = scene[:, start : start + kept] if axis else scene[start : start + kept]
    height, width = scene.shape[:2]
    if max(height, width) > 3 * side:  # large photos: blur and noise cost less after shrinking
        height, width = (min(length, 2 * side) for length in (height, width))
        scene = _resized(scene, height, width, cv2.INTER_AREA)
    choice = rng.random()
    if choice < 0.12:
        height, width = (int(side * rng.uniform(0.45, 1)) for _ in range(2))
        scene = _resized(scene, height, width, cv2.INTER_AREA)
    elif choice < 0.6 or min(height, width) < side:
        method = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
        scene = _resized(scene, side, side, method)
    return turned(scene, rng, 0.3) if rng.random() < 0.5 else np.ascontiguousarray(scene)


def _softened(scene: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """Lose some resolution but keep the mask: a subject is sharp against its background."""
    height, width = scene.shape[:2]
    shrink = rng.uniform(1.15, MOST_SOFTENING)
    small = (max(1, round(min(length, side) / shrink)) for length in (width, height))
    pixels = cv2.resize(_pixels(scene), tuple(small), interpolation=cv2.INTER_AREA)
    method = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    blurred, code, exact = cv2.split(scene)[3:]
    pixels = cv2.resize(pixels, (width, height), interpolation=method)
    return cv2.merge([pixels, blurred, code, np.zeros_like(exact)])


def _scales(scene: np.ndarray, side: int) -> tuple[float, float]:
    return plan_axis(scene.shape[0], side).scale, plan_axis(scene.shape[1], side).scale


def _kernel(scene: np.ndarray, side: int, rng: Generator, least: float, most: float) -> np.ndarray:
    radius = np.exp(rng.uniform(np.log(least), np.log(most))) * np.mean(_scales(scene, side))
    return synthesis.random_kernel(radius, rng)


def _blurred(scene: np.ndarray, kernel: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    radius = synthesis.kernel_radius(kernel, _scales(scene, side))
    level = round(float(np.interp(radius, [SHARP_BELOW, BLURRED_ABOVE], [0, 255])))
    pixels = synthesis.blur(_pixels(scene), kernel, linear_light=rng.random() < 0.5)
    blurred, code, exact = cv2.split(scene)[3:]
    return cv2.merge([pixels, np.maximum(blurred, level), np.maximum(code, _code(radius)), exact])


def _blob(height: int, width: int, rng: Generator) -> np.ndarray:
    """A random smooth shape, as uint8 opacity."""
    field = rng.random((rng.integers(3, 7), rng.integers(3, 7)), np.float32)
    level = np.quantile(field, rng.uniform(0.4, 0.85))
    return (cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC) > level) * np.uint8(
        255
    )


def _pasted(back: np.ndarray, front: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """Lay one photo's sharp subject over another photo, blurring either or neither."""
    height, width = back.shape[:2]
    front = _resized(front, height, width, cv2.INTER_AREA)
    opacity = 255 - front[..., BLURRED]
    if opacity.mean() > 0.8 * 255:
        opacity = np.minimum(opacity, _blob(height, width, rng))
    kernel, choice = _kernel(back, side, rng, BLURRED_ABOVE, 10), rng.random()
    if choice < 0.45:
        back = _blurred(back, kernel, side, rng)
    elif choice < 0.75:
        front, opacity = _blurred(front, kernel, side, rng), synthesis.blur(opacity, kernel)
    weight = cv2.blur(opacity, (2, 2)).astype(np.float32) / 255
    return cv2.blendLinear(front, back, weight, 1 - weight)


def _through_camera(image: np.ndarray, rng: Generator, harsh: bool) -> np.ndarray:
    """Colour, light, noise, compression and overlays, none of which changes the labels."""
    often = 2 if harsh else 1
    if rng.random() < 0.1:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    light = rng.uniform(0.12, 0.6) if rng.random() < 0.1 * often else rng.uniform(0.8, 1.15)
    lift = rng.uniform(0, 70) if rng.random() < 0.1 else 0
    gains, gamma = light * rng.uniform(0.9, 1.1, 3), np.exp(rng.normal(0, 0.18))
    image = synthesis.regrade(image, gains, gamma, lift)
    if rng.random() < 0.22 * often:
        sigma = rng.uniform(1, 9 * often) * min(1, 1.5 * np.sqrt(light))
        image = synthesis.add_noise(image, sigma, rng, grey=rng.random() < 0.4)
    if harsh and rng.random() < 0.12:
        image = synthesis.add_bars(image, rng)
    if rng.random() < (0.3 if harsh else 0.04):
        image = synthesis.add_timestamp(image, rng)
    if rng.random() < 0.25 * often:
        image = synthesis.compress(image, int(rng.integers(35, 96)))
    return image


def camera_sample(
    scene: np.ndarray,
    another: Callable[[], np.ndarray],
    side: int,
    rng: Generator,
    softening: float = 0,
) -> np.ndarray:
    """A side×side scene as a camera might see it. `another` supplies a subject to paste."""
    choice = rng.random()
    if rng.random() < 0.02:
        page = synthesis.printed_page(2 * side, 2 * side, rng)
        scene = scene_of(page, np.zeros(page.shape[:2], bool))
    wholly_sharp = not scene[::8, ::8, BLURRED].any()
    scene = _reframed(scene, side, rng)
    # A real mask is worth more than a made one, so those photos are mostly left as they are.
    blur_share, paste_share = (0.35, 0.27) if wholly_sharp else (0.13, 0.04)
    if choice < blur_share:
        scene = _blurred(scene, _kernel(scene, side, rng, 0.4, 20), side, rng)
    elif choice < blur_share + paste_share:
        scene = _pasted(scene, _reframed(another(), side, rng), side, rng)
    elif choice > 1 - softening and 0.1 < (scene[::8, ::8, BLURRED] > 127).mean() < 0.99:
        scene = _softened(scene, side, rng)
    pixels = _through_camera(_pixels(scene), rng, harsh=wholly_sharp or choice < blur_share)
    return cv2.merge([fit(pixels, side), fit(_labels(scene), side)])
