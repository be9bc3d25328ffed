"""Judge a frame that a pycuda app holds on the GPU: python pycuda_frames.py PHOTO."""

import sys

import cv2
import numpy as np
import pycuda.autoinit  # noqa: F401  The detector works inside the context that this makes.
from pycuda import gpuarray

from msdu_edge import BlurDetector

frame = gpuarray.to_gpu(cv2.imread(sys.argv[1]))
blur_map = gpuarray.empty(frame.shape[:2], np.float32)
with BlurDetector(backend="tensorrt") as detector:  # closed before the app ends its context
    result = detector(frame, map_out=blur_map)
print(result.verdict, f"mean of the map {blur_map.get().mean():.2f}")
