"""Turning labelled photos into varied training samples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from msdu_edge.data import synthesis
from msdu_edge.frames.resize import Sizing
from msdu_edge.training.looks import through_camera
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.scenes import Scene

MOST_SOFTENING = 1.7
NEAR_MISS_RADII = (1.8, 3.5)  # just enough that a sharp subject no longer counts as one
UNSEEN_ENLARGEMENT = 1.25  # any more adds blur that the radius labels do not count
COLLAGE_PHOTOS, COLLAGE_SHRINKS = 5, (1.5, 4.4)


class Treatment(NamedTuple):
    """How one kind of photo is varied. Radii are in network pixels."""

    ramp: tuple[float, float]  # the added radii between which sharp turns to blurred
    most_enlarged: float
    blur_share: float
    paste_share: float


WHOLLY_SHARP = Treatment(
    (0.8, 1.6), most_enlarged=UNSEEN_ENLARGEMENT, blur_share=0.35, paste_share=0.27
)
# People label a slightly soft subject as sharp when its background is softer still.
PARTLY_BLURRED = Treatment((1.2, 1.8), most_enlarged=1.55, blur_share=0.14, paste_share=0.16)


def turned(scene: Scene, rng: Generator, transpose_share: float = 0.5) -> Scene:
    """One of the eight flips and quarter turns: the paper's whole augmentation."""
    if rng.random() < transpose_share:
        scene = scene.moved(cv2.transpose)
    if rng.random() < 0.5:
        scene = scene.moved(lambda part: cv2.flip(part, 0))
    if rng.random() < 0.5:
        scene = scene.moved(lambda part: cv2.flip(part, 1))
    return scene


def _cropped(scene: Scene, least: int, rng: Generator) -> Scene:
    zoom, spans = min(1.0, rng.uniform(0.4, 1.2)), []
    for whole in scene.shape:
        kept = min(whole, max(int(whole * zoom * rng.uniform(0.85, 1.15)), least))
        start = rng.integers(whole - kept + 1)
        spans.append(slice(start, start + kept))
    return scene.moved(lambda part: part[tuple(spans)])


def _tilted(scene: Scene, rng: Generator) -> Scene:
    height, width = scene.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-35, 35), 1)
    return Scene(
        *(
            cv2.warpAffine(part, turn, (width, height), None, method, cv2.BORDER_REFLECT)
            for part, method in zip(scene, (cv2.INTER_CUBIC, cv2.INTER_NEAREST), strict=True)
        )
    )


def reframed(scene: Scene, side: int, most_enlarged: float, rng: Generator) -> Scene:
    """Crop, turn, and resample as other cameras and programs would."""
    scene = _cropped(scene, int(side / most_enlarged), rng)
    height, width = scene.shape
    if max(height, width) > 3 * side:  # large photos: blur and noise cost less after shrinking
        scene = scene.resized(min(height, 2 * side), min(width, 2 * side), cv2.INTER_AREA)
    if rng.random() < 0.2:
        scene = _tilted(scene, rng)
    choice, before = rng.random(), scene.shape
    if choice < 0.1:
        height, width = (int(side * rng.uniform(0.45, 1)) for _ in range(2))
        scene = scene.resized(height, width, cv2.INTER_AREA)
    elif choice < 0.6 or min(height, width) < side:
        method = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
        scene = scene.resized(side, side, method)
    if np.divide(scene.shape, before).max() > UNSEEN_ENLARGEMENT:
        scene = scene.inexact()
    return turned(scene, rng, 0.3) if rng.random() < 0.7 else scene


def _softened(scene: Scene, side: int, rng: Generator) -> Scene:
    """Lose some resolution but keep the mask."""
    shrink = rng.uniform(1.15, MOST_SOFTENING)
    height, width = (max(1, round(min(length, side) / shrink)) for length in scene.shape)
    small = cv2.resize(scene.pixels, (width, height), interpolation=cv2.INTER_AREA)
    method = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    return Scene(cv2.resize(small, scene.shape[::-1], interpolation=method), scene.labels).inexact()


def _kernel(scene: Scene, side: int, rng: Generator, least: float, most: float) -> np.ndarray:
    radius = np.exp(rng.uniform(np.log(least), np.log(most))) * np.mean(scene.scales(side))
    return synthesis.random_kernel(radius, rng)


def _pasted(back: Scene, front: Scene, side: int, rng: Generator) -> Scene:
    """Lay one photo's sharp subject over another photo, blurring either or neither."""
    front = front.resized(*back.shape, cv2.INTER_AREA)
    opacity = 255 - front.blur_labels
    if front.blurred_share < 0.2:
        opacity = np.minimum(opacity, synthesis.blob(*back.shape, rng))
    ramp, linear_light = WHOLLY_SHARP.ramp, rng.random() < 0.5
    kernel, choice = _kernel(back, side, rng, ramp[1], 10), rng.random()
    if choice < 0.45:
        back = back.blurred(kernel, side, ramp, linear_light)
    elif choice < 0.75:
        front = front.blurred(kernel, side, ramp, linear_light)
        opacity = synthesis.blur(opacity, kernel)
    return back.under(front, cv2.blur(opacity, (2, 2)))


def _spotted(scene: Scene, side: int, ramp: tuple[float, float], rng: Generator) -> Scene:
    """Blur a few small shapes, or all but them."""
    height, width = scene.shape
    shapes: np.ndarray = np.zeros(scene.shape, np.uint8)
    for _ in range(rng.integers(1, 6)):
        size = width * np.exp(rng.uniform(np.log(0.06), np.log(0.25))) * rng.uniform(0.75, 1.3, 2)
        box = (
            rng.uniform(0, [width, height]).tolist(),
            size.tolist(),
            rng.choice([0, 180]) * rng.random(),
        )
        if rng.random() < 0.5:
            cv2.ellipse(shapes, box, (255,), -1)
        else:
            cv2.fillConvexPoly(shapes, cv2.boxPoints(box).astype(np.int32), (255,))
    feather = int(rng.choice([1, 3, 7]))
    shapes = cv2.blur(shapes, (feather, feather))
    kernel = _kernel(scene, side, rng, 1.3 * ramp[1], 8)
    soft = scene.blurred(kernel, side, ramp, linear_light=rng.random() < 0.3)
    return scene.under(soft, shapes) if rng.random() < 0.8 else soft.under(scene, shapes)


def collage(scenes: Sequence[Scene], side: int, rng: Generator) -> Scene:
    """A halved 1080p or 4K frame of many subjects: shrunken photos, whose real blur is fine."""
    shrink, tiles = np.exp(rng.uniform(*np.log(COLLAGE_SHRINKS))), []
    for scene in scenes:
        factor = min(1, 2 * side / max(scene.shape)) / shrink
        height, width = (max(1, round(factor * length)) for length in scene.shape)
        tiles.append(scene.resized(height, width, cv2.INTER_AREA))
    tiles += [tile.moved(lambda part: cv2.flip(part, 1)) for tile in tiles[::-1]]
    top, left = rng.integers(side // 4, size=2).tolist()
    size = top + round(side * rng.uniform(1.55, 1.7)), left + 3 * side
    pixels, labels = (
        synthesis.mosaic(parts, *size)[top:, left:] for parts in zip(*tiles, strict=True)
    )
    return Scene(pixels, cv2.bitwise_and(labels, (255, 0, 0, 0)))  # type: ignore[call-overload]


def camera_sample(
    scene: Scene, another: Callable[[], Scene], sizing: Sizing, rng: Generator, recipe: Recipe
) -> Scene:
    """A scene of the mapper's size, as a camera might see it. `another` supplies more photos."""
    choice, side = rng.random(), sizing.side
    if rng.random() < 0.02:
        page = synthesis.printed_page(2 * side, 2 * side, rng)
        scene = Scene.of(page, np.zeros(page.shape[:2], bool))
    if is_collage := recipe.collages and rng.random() < recipe.collages:
        scene = collage([scene, *(another() for _ in range(COLLAGE_PHOTOS - 1))], side, rng)
    usual = PARTLY_BLURRED if scene.blurred_share else WHOLLY_SHARP
    if not is_collage:
        scene = reframed(scene, side, usual.most_enlarged, rng)
    blur_share = usual.blur_share + (recipe.near_misses if usual is PARTLY_BLURRED else 0)
    if choice < blur_share:
        radii = (usual.ramp[0] - 0.4, 20) if choice < usual.blur_share else NEAR_MISS_RADII
        kernel = _kernel(scene, side, rng, *radii)
        scene = scene.blurred(kernel, side, usual.ramp, linear_light=rng.random() < 0.5)
    elif choice < blur_share + usual.paste_share:
        scene = _pasted(scene, reframed(another(), side, 1, rng), side, rng)
    elif choice > 1 - recipe.softening and 0.1 < scene.blurred_share < 0.99 and not is_collage:
        scene = _softened(scene, side, rng)
    # Seldom on a subject against a soft background, whose own soft spots people label as sharp.
    shapes_share = recipe.small_shapes * (1 - scene.blurred_share) ** 3
    if shapes_share and choice >= blur_share and rng.random() < shapes_share:
        scene = _spotted(scene, side, usual.ramp, rng)
    harsh = usual is WHOLLY_SHARP or choice < blur_share
    return Scene(through_camera(scene.pixels, rng, harsh), scene.labels).fitted(sizing)
