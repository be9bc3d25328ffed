"""Grey pictures that need no photo: print, codes, shapes, bare walls and cameras' captions."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from msdu_edge.data import synthesis

CAPTION_LETTERS = list(string.digits * 4 + string.ascii_uppercase + "--::// " * 2 + "aeonrtdu")
PRINT_LETTERS = list(string.digits * 2 + string.ascii_letters + "  .:-" * 3)


def drawing(height: int, width: int, rng: Generator, shrink: int = 2) -> np.ndarray:
    """A sharp uint8 H×W drawing, usually seen at an angle. It is drawn `shrink` times as large."""
    draw = (_page, _notice, _notice, _labels, _code, _shapes)[rng.integers(6)]
    picture = draw(shrink * height, shrink * width, rng)
    if rng.random() < 0.6:
        angle = rng.normal(0, rng.choice([3, 30]))
        turn = cv2.getRotationMatrix2D((shrink * width / 2, shrink * height / 2), angle, 1)
        picture = cv2.warpAffine(picture, turn, picture.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return 255 - picture if rng.random() < 0.2 else picture


def _page(height: int, width: int, rng: Generator) -> np.ndarray:
    zoom = rng.uniform(1, 3)
    page = synthesis.printed_page(int(height / zoom), int(width / zoom), rng)[..., 1]
    return cv2.resize(page, (width, height), interpolation=cv2.INTER_CUBIC)


def _notice(height: int, width: int, rng: Generator) -> np.ndarray:
    """Well-spaced lines of thin print, as on a card or a receipt."""
    paper, tall = rng.uniform(150, 255), int(np.exp(rng.uniform(np.log(9), np.log(64))))
    ink, stroke = paper * rng.uniform(0, 0.5), max(1, round(tall * rng.uniform(0.04, 0.13)))
    picture, font = np.full((height, width), paper, np.uint8), int(rng.integers(4))
    size = cv2.getFontScaleFromHeight(font, tall)
    for y in range(tall, height, int(tall * rng.uniform(1.4, 4))):
        text = "".join(rng.choice(PRINT_LETTERS, rng.integers(4, 5 + 2 * width // tall)))
        start = int(rng.integers(width // 4 + 1)), y
        cv2.putText(picture, text, start, font, size, (ink,), stroke, cv2.LINE_AA)
    return picture


def _labels(height: int, width: int, rng: Generator) -> np.ndarray:
    """Signs and number plates."""
    picture = _shapes(height, width, rng)
    for _ in range(rng.integers(8, 30)):
        text = _lettering(
            int(np.exp(rng.uniform(np.log(16), np.log(160)))), rng.integers(3, 10), rng
        )
        paper, ink = rng.uniform(140, 255), rng.uniform(0, 90)
        place = _place(picture, text, rng)
        place[:] = (paper + text * ((ink - paper) / 255))[: len(place), : place.shape[1]]
    return picture


def _code(height: int, width: int, rng: Generator) -> np.ndarray:
    """Bar codes, matrix codes and checkerboards."""
    module = np.exp(rng.uniform(np.log(4), np.log(70)))
    rows = 3 if rng.random() < 0.15 else int(height / module) + 1
    levels = np.array([rng.integers(0, 90), rng.integers(140, 256)], np.uint8)
    shape = rows, int(width / module) + 1
    is_checked = rng.random() < 0.2
    bits = np.indices(shape).sum(0) % 2 if is_checked else rng.integers(0, 2, shape)
    return cv2.resize(np.asarray(levels[bits]), (width, height), interpolation=cv2.INTER_NEAREST)


def _shapes(height: int, width: int, rng: Generator) -> np.ndarray:
    picture = np.full((height, width), rng.integers(256), np.uint8)
    for _ in range(int(np.exp(rng.uniform(2, 5.5)))):
        size, level = int(np.exp(rng.uniform(1.5, 5.7))), (int(rng.integers(256)),)
        x, y, dx, dy = rng.integers([0, 0, -size, -size], [width, height, size, size]).tolist()
        if (kind := rng.integers(3)) == 0:
            cv2.ellipse(picture, (x, y), (size, abs(dy) + 2), dx, 0, 360, level, -1)
        elif kind == 1:
            cv2.rectangle(picture, (x, y), (x + dx, y + dy), level, -1)
        else:
            cv2.line(picture, (x, y), (x + 3 * dx, y + 3 * dy), level, int(rng.integers(1, 9)))
    return picture


def bare(height: int, width: int, rng: Generator) -> np.ndarray:
    """A wall, fog or clouds: a picture that looks the same in focus and out of it."""
    picture = np.full((height, width), rng.uniform(0, 255), np.float32)
    amplitude, finest = max(0, rng.uniform(-5, 22)), rng.choice([2, 3, 4, 8, 16, 32])
    for side in (2, 3, 4, 8, 16, 32):
        if side <= finest:
            waves = rng.normal(0, amplitude * (2 / side) ** 0.8, (side, side)).astype(np.float32)
            picture += cv2.resize(waves, (width, height), interpolation=cv2.INTER_CUBIC)
    y, x = np.ogrid[-1 : 1 : complex(height), -1 : 1 : complex(width)]
    picture *= 1 - max(0, rng.uniform(-0.2, 0.3)) * (x**2 + y**2)  # vignetting
    return picture.clip(0, 255).round().astype(np.uint8)


def captioned(picture: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The picture with lines of text burnt in as cameras do it, and a bool mask of those."""
    picture, mask = picture.copy(), np.zeros(picture.shape, bool)
    for _ in range(rng.integers(1, 4)):
        tall, letters = int(np.exp(rng.uniform(np.log(8), np.log(80)))), rng.integers(4, 24)
        if rng.random() < 0.45:  # a bitmap font, enlarged
            zoom = max(1, round(tall / rng.uniform(9, 18)))
            text = (_lettering(tall // zoom, letters, rng) > 110) * np.uint8(255)
            text = text.repeat(zoom, 0).repeat(zoom, 1)
        else:
            text = _lettering(tall, letters, rng)
        ink = float(rng.choice([255, 255, 255, 235, 0, 0, 16, 215, 150]))
        backing = [
            np.zeros_like(text),
            np.full_like(text, rng.choice([255, 255, 140])),
            cv2.dilate(text, np.ones((3, 3), np.uint8), iterations=1 + tall // 40),
            np.roll(text, (1, 1), (0, 1)),
        ][rng.choice(4, p=[0.5, 0.2, 0.2, 0.1])]
        top, left = (rng.integers(max(1, length - 30)) for length in picture.shape)
        place = slice(top, top + len(text)), slice(left, left + text.shape[1])
        rows, columns = picture[place].shape
        for opacity, level in ((backing, 0 if ink > 100 else 255), (text, ink)):
            share = opacity[:rows, :columns] / np.float32(255)
            picture[place] = picture[place] * (1 - share) + level * share + 0.5
            mask[place] |= share > 0.3
    return picture, mask


def _lettering(tall: int, letters: int | np.integer, rng: Generator) -> np.ndarray:
    """The uint8 opacity of a line of random text, `tall` pixels high and with a margin."""
    text = "".join(rng.choice(CAPTION_LETTERS, letters))
    font, weight = int(rng.choice([0, 1, 2, 3])), max(1, round(tall * rng.uniform(0.04, 0.16)))
    size, margin = cv2.getFontScaleFromHeight(font, tall), 2 + tall // 5
    (wide, high), _ = cv2.getTextSize(text, font, size, weight)
    opacity = np.zeros((high + 2 * margin, wide + 2 * margin), np.uint8)
    return cv2.putText(
        opacity, text, (margin, margin + high), font, size, (255,), weight, cv2.LINE_AA
    )


def _place(picture: np.ndarray, part: np.ndarray, rng: Generator) -> np.ndarray:
    top, left = (rng.integers(length) for length in picture.shape)
    return picture[top : top + len(part), left : left + part.shape[1]]
