"""The PyTorch reference, against which the other backends are measured."""

import numpy as np
import torch

from msdu_edge.backends.base import Backend
from msdu_edge.networks.model import Model


class TorchBackend(Backend):
    """Eager FP32, on a GPU if PyTorch sees one."""

    name = "torch"

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self.info = model.info
        self.device, self.max_batch = ("cuda", 8) if torch.cuda.is_available() else ("cpu", 1)
        self._model = model.eval().to(self.device)
        if threads:
            torch.set_num_threads(threads)

    def forward(self, pixels: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self._model(torch.tensor(pixels, device=self.device)).contiguous().cpu().numpy()
