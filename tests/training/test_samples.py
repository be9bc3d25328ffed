import cv2
import numpy as np
import pytest

from msdu_edge.data import synthesis
from msdu_edge.data.datasets import labelled_examples, sharp_examples
from msdu_edge.frames.resize import Sizing
from msdu_edge.training import augment
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.samples import Samples
from msdu_edge.training.scenes import BLURRED, CODE, EXACT, Scene
from tests import scenes


def sample_of(scene, seed, side=320, **settings):
    recipe = Recipe(**{"collages": 0.0, "small_shapes": 0.0, **settings})
    rng = np.random.default_rng(seed)
    return augment.camera_sample(scene, lambda: scene, Sizing(side), rng, recipe).stacked()


@pytest.mark.parametrize("seed", range(10))
def test_every_kernel_spreads_as_far_as_its_radius(seed):
    rng = np.random.default_rng(seed)
    radius = rng.uniform(3, 30)
    kernel = synthesis.random_kernel(radius, rng)
    assert kernel.sum() == pytest.approx(1, abs=1e-4)
    assert synthesis.kernel_radius(kernel) == pytest.approx(radius, rel=0.05)


def gravel(blurred_columns):
    image = scenes.picture("gravel").copy()
    mask = np.zeros(image.shape[:2], bool)
    mask[:, :blurred_columns] = True
    image[mask] = scenes.blurred(8, image)[mask]
    return Scene.of(image, mask)


@pytest.mark.parametrize("blurred_columns", [0, 200])
def test_made_labels_mark_the_parts_with_less_detail(blurred_columns):
    scene, details = gravel(blurred_columns), []
    for seed in range(80):
        sample = sample_of(scene, seed, softening=0.3)
        smooth = cv2.blur(sample[..., 1].astype(np.float32), (3, 3))
        steps, labels = np.abs(np.diff(smooth, axis=1)), sample[:, 1:, BLURRED]
        if min((labels == 0).mean(), (labels == 255).mean()) > 0.1:
            details.append([steps[labels == 0].mean(), steps[labels == 255].mean()])
    sharp, blurred = np.transpose(details)
    assert len(details) >= 10 and np.mean(sharp > 1.2 * blurred) > 0.85
    assert sharp.mean() > 2 * blurred.mean()


def test_reframing_moves_labels_with_their_pixels():
    mask = np.kron(np.random.default_rng(0).random((8, 12)) < 0.5, np.ones((50, 50), bool))
    scene = Scene.of(cv2.merge([mask * np.uint8(255)] * 3), mask)
    for seed in range(60):
        moved = augment.reframed(scene, 320, 1.55, np.random.default_rng(seed))
        assert ((moved.pixels[..., 0] > 127) == (moved.blur_labels > 127)).mean() > 0.98


@pytest.mark.parametrize(("blurred_columns", "stays_sharp"), [(0, False), (200, True)])
def test_slight_blur_spares_only_a_subject_with_a_softer_background(
    monkeypatch, blurred_columns, stays_sharp
):
    monkeypatch.setattr(synthesis, "kernel_radius", lambda *_: 1.1)
    scene = gravel(blurred_columns)
    share = augment.PARTLY_BLURRED.blur_share
    seeds = [seed for seed in range(40) if np.random.default_rng(seed).random() < share]
    assert {sample_of(scene, seed)[..., BLURRED].min() == 0 for seed in seeds} == {stays_sharp}


def test_near_misses_leave_no_part_of_a_partly_blurred_photo_sharp():
    scene = gravel(200)
    plain, missed = (
        [sample_of(scene, seed, near_misses=share)[..., BLURRED].mean() / 255 for seed in range(20)]
        for share in (0, 1)
    )
    assert np.median(plain) < 0.7 and np.median(missed) == 1


def test_added_blur_is_labelled_by_its_radius_at_the_network_s_size():
    scene = gravel(0).resized(640, 640, cv2.INTER_CUBIC)
    slight, middling, heavy = (
        scene.blurred(synthesis.disc_kernel(radius), 320, (1, 2), False).stacked()[0, 0]
        for radius in (1.5, 3, 8)
    )
    assert (slight[BLURRED], heavy[BLURRED]) == (0, 255) and 100 < middling[BLURRED] < 160
    assert 0 < slight[CODE] < middling[CODE] < heavy[CODE] and heavy[EXACT] == 255


def test_an_enlarged_photo_does_not_claim_an_exact_radius():
    small = gravel(0).resized(100, 100, cv2.INTER_AREA)
    for seed in range(40):
        moved = augment.reframed(small, 320, 1.25, np.random.default_rng(seed))
        assert not moved.stacked()[..., EXACT].any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (40, 50), (1500, 1100)])
def test_a_photo_of_any_shape_gives_samples_of_the_network_s(shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    scene = Scene.of(noise, noise[..., 0] > 127)
    for seed in range(25):
        sample = sample_of(scene, seed, 64, collages=0.3, softening=0.5, small_shapes=0.5)
        assert sample.shape == (64, 64, 6)


def test_threads_do_not_change_the_samples(dataset):
    samples = Samples(labelled_examples(dataset), Recipe(), Sizing(128), 3)
    indices = list(range(40))
    np.testing.assert_array_equal(samples.__getitems__(indices), [samples[i] for i in indices])


def test_a_collage_keeps_each_photo_s_labels_on_its_pixels():
    mask = np.kron(np.random.default_rng(0).random((4, 6)) < 0.5, np.ones((100, 100), bool))
    scene = Scene.of(cv2.merge([mask * np.uint8(255)] * 3), mask)
    for seed in range(10):
        tiled = augment.collage(
            [scene, scene.moved(cv2.transpose)], 320, np.random.default_rng(seed)
        )
        assert ((tiled.pixels[..., 0] > 127) == (tiled.blur_labels > 127)).mean() > 0.98


def test_small_shapes_add_samples_of_which_a_small_part_is_blurred():
    without, spotted = (
        sum(
            0 < (sample_of(gravel(0), seed, small_shapes=share)[..., BLURRED] > 127).mean() < 0.1
            for seed in range(40)
        )
        for share in (0.0, 1.0)
    )
    assert spotted > without + 4


def test_a_share_of_samples_are_plain_photos_or_their_mirror_images(tmp_path):
    image = scenes.half_blurred()[:64, :64]
    cv2.imwrite(str(tmp_path / "a.png"), image)
    samples = Samples(sharp_examples(tmp_path), Recipe(plain=0.5), Sizing(64))
    pixels = [samples[index][..., :3] for index in range(80)]
    counts = [sum(np.array_equal(one, view) for one in pixels) for view in (image, image[:, ::-1])]
    assert counts == pytest.approx([20, 20], abs=10)
