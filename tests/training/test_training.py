import shutil
import subprocess

import cv2
import numpy as np
import pytest
import torch

from msdu_edge import BlurDetector, MsduError
from msdu_edge._support.choices import ABLATIONS
from msdu_edge.data.datasets import labelled_examples, sharp_examples
from msdu_edge.data.metrics import Accuracy
from msdu_edge.model.info import SHIPPED_CHECKPOINT, ModelInfo
from msdu_edge.networks.checkpoints import (
    load_checkpoint,
    load_gauge,
    read_tensors,
    save_checkpoint,
)
from msdu_edge.networks.model import Model
from msdu_edge.training.depthwise import use_fast_depthwise
from msdu_edge.training.loop import validate
from msdu_edge.training.losses import f_loss, total_loss
from msdu_edge.training.recipe import make_recipe
from msdu_edge.training.run import train
from msdu_edge.training.scenes import Scene
from msdu_edge.training.start import first_model
from msdu_edge.training.state import State
from tests import scenes
from tests.commands import COMMAND, ROOT, assert_refused, cli
from tests.servers import wait_until

TINY = {"network": "paper", "width": 4, "side": 64, "batch": 4}


def test_a_narrow_paper_network_beats_any_constant_map(dataset, tmp_path):
    recipe = make_recipe(data=(str(dataset),), **{**TINY, "side": 128}, steps=200, rate=0.1)
    unseen = labelled_examples(scenes.write_dataset(tmp_path / "unseen", 6, seed=9))
    f, mae = validate(load_checkpoint(train(recipe, tmp_path, "cpu")), unseen)
    for level in (0, 1):
        constant = Accuracy()
        for _, truth in (example.load() for example in unseen):
            constant.add(np.full(truth.shape, level, np.float32), truth)
        assert f > constant.f + 0.05 and mae < constant.mae - 0.05


def test_false_blur_in_a_sharp_photo_counts_in_validation_by_its_area(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), scenes.sharp())  # validation blurs this one
    cv2.imwrite(str(tmp_path / "b.png"), scenes.half_blurred())  # and takes this one as sharp
    f, mae = validate(load_checkpoint(SHIPPED_CHECKPOINT), sharp_examples(tmp_path))
    assert f > 0.99 and 0.15 < mae < 0.4


def test_the_paper_preset_is_the_paper_s_recipe(full_paper):
    recipe = make_recipe(network="paper")
    state, rates = State(Model(ModelInfo("paper", width=2)), recipe), []
    for epoch in (0, 24, 25, 50, 99):
        state.step = epoch * 5200 // 16
        state.set_rates()
        rates.append(state.optimiser.param_groups[0]["lr"])
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-4, 1e-5])
    assert (recipe.side, recipe.loss, recipe.augmentation, recipe.batch) == (
        256,
        "iou",
        "flips",
        16,
    )
    assert [one[0].dilation[0] for one in full_paper.network.extractors] == [1, 2, 2, 2]


def test_each_ablation_changes_the_network():
    sizes = {}
    for ablation in ABLATIONS:
        model = Model(ModelInfo("paper", 64, 4, ablation, has_radius=False))
        model(torch.zeros(2, 64, 64, 3, dtype=torch.uint8)).sum().backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        sizes[ablation] = sum(parameter.numel() for parameter in model.parameters())
    assert max(sizes["no-skips"], sizes["no-extractors"]) < sizes["none"] < sizes["undilated"]


def test_a_killed_run_resumes_to_the_weights_of_a_whole_one(dataset, tmp_path):
    recipe = tmp_path / "recipe.toml"
    settings = {**TINY, "optimiser": "adamw", "averaging": 0.9, "steps": 40, "validate_every": 5}
    recipe.write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
    arguments = ["train", dataset, "--recipe", recipe, "--device", "cpu", "--out"]
    process = subprocess.Popen(
        [*COMMAND, *arguments, tmp_path / "killed"], stderr=subprocess.DEVNULL
    )
    wait_until((tmp_path / "killed/model.safetensors").exists, 120)
    process.kill()
    process.wait()
    resumed = cli(*arguments, tmp_path / "killed").stderr
    assert "resuming from step" in resumed and "step 40: validation" in resumed
    cli(*arguments, tmp_path / "whole")
    killed, whole = (
        load_checkpoint(tmp_path / run / "model.safetensors") for run in ("killed", "whole")
    )
    torch.testing.assert_close(killed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert_refused(cli(*arguments, tmp_path / "whole", "--seed", 1), "other settings (seed)")


def test_a_resumed_run_does_not_trust_a_stored_merit(dataset, tmp_path):
    recipe = make_recipe(data=(str(dataset),), **TINY, steps=60, rate=0.1, validate_every=60)
    state = State(Model(recipe.model_info()), recipe)
    state.offer(2)  # more than any weights can reach
    state.save(tmp_path / "state.safetensors")
    trained = load_checkpoint(train(recipe, tmp_path, "cpu"))
    assert not torch.equal(trained.network.head.bias, state.best.network.head.bias)


def test_an_earlier_mapper_keeps_its_extractors_unless_it_is_renewed(tmp_path):
    earlier, path = Model(ModelInfo(side=64)), tmp_path / "earlier.safetensors"
    for join in earlier.network.joins:
        torch.nn.init.zeros_(join.weight)
    save_checkpoint(earlier, *load_gauge(), path)
    kept, renewed = (
        first_model(make_recipe(start=str(path), side=64, renew=renew), tmp_path / "none").eval()
        for renew in (False, True)
    )
    assert kept.info == earlier.info and renewed.info == make_recipe(side=64).model_info()
    assert len(renewed.state_dict()) < len(kept.state_dict())
    pixels = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(renewed(pixels), kept(pixels))


def test_a_run_begun_on_an_earlier_design_resumes_with_it(dataset, tmp_path):
    recipe = make_recipe(data=(str(dataset),), start="shipped", side=64, batch=2, steps=2)
    State(Model(ModelInfo(side=64)), recipe).save(tmp_path / "state.safetensors")
    info = load_checkpoint(train(recipe, tmp_path, "cpu")).info
    assert info.has_extractors and not info.hidden


def test_frozen_stages_keep_their_kernels(dataset, tmp_path):
    settings = {"start": "shipped", "side": 64, "batch": 2, "steps": 2, "rate": 0.01}
    recipe = make_recipe(data=(str(dataset),), frozen_stages=1, encoder_rate=0.01, **settings)
    before, after = (
        load_checkpoint(path).network.encoder
        for path in (SHIPPED_CHECKPOINT, train(recipe, tmp_path, "cpu"))
    )
    kept = [
        all(map(torch.equal, old.parameters(), new.parameters()))
        for old, new in zip(before, after, strict=True)
    ]
    assert kept == [True, False, False, False]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_frozen_statistics_stay(dataset, tmp_path, is_frozen):
    settings = {"start": "shipped", "side": 64, "batch": 2, "steps": 1}
    recipe = make_recipe(data=(str(dataset),), frozen_statistics=is_frozen, **settings)
    before, after = (
        load_checkpoint(path).network.mixers[0][1].running_var
        for path in (SHIPPED_CHECKPOINT, train(recipe, tmp_path, "cpu"))
    )
    assert torch.equal(before, after) == is_frozen


@pytest.mark.parametrize("hidden", [(), (16,) * 14])
def test_a_resumed_lite_run_skips_the_blocks_that_a_whole_one_does(dataset, tmp_path, hidden):
    def interrupt(text, step, steps):
        if step == 3:
            raise KeyboardInterrupt

    settings = {"start": "shipped", "side": 64, "batch": 4, "steps": 4, "validate_every": 2}
    recipe = make_recipe(data=(str(dataset),), hidden=hidden, **settings)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "stopped", "cpu", progress=interrupt)
    stopped, whole = (
        read_tensors(train(recipe, tmp_path / run, "cpu").with_name("state.safetensors"))[0]
        for run in ("stopped", "whole")
    )
    torch.testing.assert_close(stopped, whole, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_f_loss_of_a_hard_map_is_what_its_f_measure_lacks(seed):
    rng, accuracy = np.random.default_rng(seed), Accuracy()
    predicted, truth = rng.random((2, 3, 20, 30)) < rng.uniform(0.2, 0.8, (2, 3, 1, 1))
    for one, mask in zip(predicted, truth, strict=True):
        accuracy.add(one.astype(np.float32), mask)
    loss = f_loss(torch.tensor(predicted).float(), torch.tensor(truth).float(), slack=0)
    assert 1 - loss.item() == pytest.approx(accuracy.f)


def test_the_mixed_loss_minds_false_blur_more_than_missed_blur():
    mask = np.tile(np.arange(64) < 32, (64, 1))
    batch = torch.from_numpy(Scene.of(scenes.flat()[:64, :64], mask).stacked())[None]
    missed, right, false = (
        total_loss(
            4.0 * (edge - 0.5 - torch.arange(64)).sign().expand(1, 1, 64, 64), batch, "mixed"
        )
        for edge in (24, 32, 40)
    )
    assert right < missed < false - 0.1


def test_fine_tuning_on_unlabelled_photos(tmp_path):
    shutil.copytree(ROOT / "msdu_edge/pictures", tmp_path / "photos")
    options = ["--start", "shipped", "--steps", 2, "--batch", 2, "--out", tmp_path]
    tuned = cli("train", "--sharp", tmp_path / "photos", *options).stdout.strip()
    before, after = (
        BlurDetector(path)(scenes.half_blurred()) for path in (SHIPPED_CHECKPOINT, tuned)
    )
    assert 0 < np.abs(before.map - after.map).mean() < 0.05
    assert (
        load_checkpoint(tmp_path / "model.safetensors").info
        == load_checkpoint(SHIPPED_CHECKPOINT).info
    )


def test_recipes_as_editors_save_them(tmp_path):
    (tmp_path / "a.toml").write_bytes('\ufeffdata = "été"\r\nrate = 1\r\n'.encode())
    assert make_recipe(tmp_path / "a.toml") == make_recipe(data=("été",), rate=1)


@pytest.mark.parametrize(
    "text",
    ["stpes = 3", "steps = '3'", "steps = 0", "rate = nan", "side = 100", "loss = 'l2'", "="],
)
def test_a_bad_recipe_is_refused(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(MsduError):
        make_recipe(tmp_path / "a.toml")


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_the_fast_depthwise_gradients_are_pytorch_s(kernel, stride):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    image = torch.randn(2, 6, 8, 10, requires_grad=True)
    expected = torch.autograd.grad(layer(image).square().sum(), (image, layer.weight))
    use_fast_depthwise(layer)
    found = torch.autograd.grad(layer(image).square().sum(), (image, layer.weight))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
