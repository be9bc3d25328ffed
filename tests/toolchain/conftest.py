import pytest
import torch

from msdu_edge.model_info import ModelInfo
from msdu_edge.networks.model import Model


@pytest.fixture(scope="session")
def full_paper():
    torch.manual_seed(0)
    return Model(ModelInfo("paper", side=256, has_radius=False)).eval()
