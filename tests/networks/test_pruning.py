import pytest
import torch

from msdu_edge import MsduError
from msdu_edge.data.datasets import labelled_examples
from msdu_edge.model.info import ModelInfo
from msdu_edge.networks.checkpoints import load_checkpoint
from msdu_edge.networks.model import Model
from msdu_edge.networks.pruning import blocks_of, prune
from msdu_edge.training.recipe import make_recipe
from msdu_edge.training.run import train
from msdu_edge.training.start import first_model


@pytest.mark.parametrize("seed", range(2))
def test_pruning_loses_nothing_where_channels_are_copies_or_constants(seed):
    torch.manual_seed(seed)
    model = Model(ModelInfo(side=64, hidden=(12,) * 14))
    pixels, unseen = torch.randint(256, (2, 32, 64, 64, 3), dtype=torch.uint8)
    with torch.no_grad():
        for block in blocks_of(model):
            originals, copies, constants = torch.randperm(12).split(4)
            for layer in (block.conv_pw, block.conv_dw):
                layer.weight[copies] = layer.weight[originals]
            block.bn2.weight[constants], block.bn2.bias[constants] = 0, 2
        for _ in range(30):
            model(pixels)  # which gives it statistics
        wanted = model.eval()(unseen)
        prune(model, [4] * 14, [pixels])
        assert {block.conv_dw.weight.shape[0] for block in blocks_of(model)} == {4}
        assert (model(unseen) - wanted).std() < 0.02 * wanted.std()


def test_a_pruned_run_is_stored_and_fine_tuned_at_its_widths(dataset, tmp_path):
    small = {"data": (str(dataset),), "side": 64, "batch": 2, "steps": 2}
    path = train(make_recipe(start="shipped", hidden=[16] * 14, **small), tmp_path, "cpu")
    assert load_checkpoint(path).info.hidden == (16,) * 14
    later = first_model(make_recipe(start=str(path), **small), tmp_path / "none")
    assert later.info == load_checkpoint(path).info


@pytest.mark.parametrize("hidden", [[16], [0] * 14, [999] * 14, [16.0] * 14, ["16"] * 14])
def test_widths_that_do_not_fit_are_refused(dataset, tmp_path, hidden):
    with pytest.raises(MsduError, match="give each block at most"):
        first_model(
            make_recipe(start="shipped", hidden=hidden),
            tmp_path / "none",
            labelled_examples(dataset),
        )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hidden": 16}, "give a list"),
        ({"hidden": [16], "network": "gauge"}, "cannot be pruned"),
        ({"frozen_statistics": True}, "no statistics to freeze"),
    ],
)
def test_settings_that_do_not_apply_are_refused(settings, words):
    with pytest.raises(MsduError, match=words):
        make_recipe(**settings)
