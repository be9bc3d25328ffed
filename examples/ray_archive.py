"""Score a large archive on Ray Data: python ray_archive.py FOLDER OUT_FOLDER."""

import sys
from pathlib import Path

import cv2
import numpy as np
import ray

from msdu_edge import BlurDetector


class Scorer:
    def __init__(self, detector):
        self.detector = detector  # it was pickled, and has opened again in this worker

    def __call__(self, row):
        data = np.frombuffer(row["bytes"], np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
        if image is None:
            return {"source": row["path"], "verdict": "unreadable", "score": np.nan}
        result = self.detector(image)
        return {"source": row["path"], "verdict": result.verdict, "score": result.score}


if __name__ == "__main__":
    folder, out = (str(Path(argument).absolute()) for argument in sys.argv[1:3])
    ray.init(include_dashboard=False)
    photos = ray.data.read_binary_files(
        folder, include_paths=True, file_extensions=["jpg", "jpeg", "png"]
    )
    workers = max(1, int(ray.cluster_resources()["CPU"]) - 1)  # one core reads and writes
    photos.map(
        Scorer,
        fn_constructor_args=[BlurDetector(threads=1)],
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
    ).write_csv(out)
