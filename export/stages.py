"""The recipe's stages. Each resumes where it stopped."""

import contextlib
import functools
import hashlib
import logging
import math
import tempfile
from dataclasses import replace
from pathlib import Path

from export import gates, labels, photos, teacher
from msdu_edge import BlurDetector
from msdu_edge.conversion.calibration import calibrate_gauge
from msdu_edge.conversion.export import export
from msdu_edge.conversion.tracing import to_gauge_graphs
from msdu_edge.data.datasets import mosaics
from msdu_edge.errors import InputError, ModelError
from msdu_edge.media.files import read_file, read_text, write_file
from msdu_edge.media.images import find_images
from msdu_edge.media.settings import read_settings
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import (
    SHIPPED_CHECKPOINT,
    SHIPPED_GAUGE,
    SHIPPED_GAUGE_CHECKPOINT,
    SHIPPED_MODEL,
    checkpoint_digest,
)
from msdu_edge.networks.checkpoints import load_checkpoint, load_gauge, save_checkpoint
from msdu_edge.networks.judge import Judge
from msdu_edge.training.loop import validate
from msdu_edge.training.recipe import make_recipe
from msdu_edge.training.run import CHECKPOINT, split, train

KEYS = ("photos", "validation", "calibration", "start", "gauge", "teacher", "mapper", "gates")
PHOTO_KEYS = ("host", "tests", "labelled", "unlabelled")
SHIPPED = SHIPPED_CHECKPOINT, SHIPPED_MODEL, SHIPPED_GAUGE_CHECKPOINT, SHIPPED_GAUGE
RUNS, MODEL_LABELLED = Path("runs"), Path("data/model-labelled")

logger = logging.getLogger("msdu_edge.export")


def once(folder, inputs, work):
    """Do a stage's work, or the rest of it. Refuse a folder that was made from other inputs."""
    stamp, begun = hashlib.sha256(repr(inputs).encode()).hexdigest(), folder / "inputs"
    if begun.exists() and read_text(begun) != stamp:
        raise InputError(f"{folder} was made from other settings, weights or photos: delete it")
    if not (folder / "finished").exists():
        logger.info("stage %s", folder)
        write_file(begun, stamp.encode())
        work()
        write_file(folder / "finished", b"")


class Stopped(Exception):  # noqa: N818
    pass


def train_until(stop, recipe, out):
    """Follow a recipe's schedule, but no further than the step `stop`, at which it validates."""

    def progress(_, step, steps):
        if step > stop:
            raise Stopped

    with contextlib.suppress(Stopped):
        train(recipe, out, progress=progress)


class Stages:
    """A recipe file. Each stage first runs those that it needs."""

    def __init__(self, file):
        self.folder, self.recipe = file.parent, read_settings(file, KEYS)
        self.photos = read_settings(self.folder / self.recipe["photos"], PHOTO_KEYS)

    def gauge(self):
        """The trained gauge."""
        sharp = tuple(sorted(map(str, self._unlabelled("gauge"))))
        trained = self._train(self.recipe["gauge"], network="gauge", sharp=sharp)
        return load_gauge(trained)[0]

    def labels(self):
        start = self._start()
        taught = self._train([self.recipe["teacher"]], network=teacher.NAME, **self._data())

        def label():
            folders, validation = self._unlabelled("gauge", "mapper"), self.labelled[1]
            panel = labels.Panel(load_checkpoint(taught), load_checkpoint(start))
            for name, model in (("the start", panel.start), ("with the teacher", panel)):
                logger.info("%s: validation F %.4f, MAE %.4f", name, *validate(model, validation))
            held_out = [one.image for one in validation]
            held_out += [one for test in self.photos["tests"] for one in find_images(Path(test))]
            found = [one for folder in folders for one in find_images(folder)]
            with BlurDetector(start) as detector:
                labels.label(found, held_out, panel, detector, MODEL_LABELLED)

        digests = checkpoint_digest(start), checkpoint_digest(taught)
        once(MODEL_LABELLED, (self.photos["unlabelled"], digests), label)

    def mapper(self):
        self.labels()
        return load_checkpoint(self._train(self.recipe["mapper"], start=str(self._start())))

    def ship(self, weights, keep_gauge):
        """Export and calibrate, and fill the folder `weights` if the gates are passed."""
        pair = load_gauge()[0] if keep_gauge else self.gauge(), Judge()
        mapper, (gauge, _) = self.mapper(), calibrate_gauge(to_gauge_graphs(*pair))
        with tempfile.TemporaryDirectory() as name:
            checkpoint, model, gauge_checkpoint, gauge_model = files = [
                Path(name, path.name) for path in SHIPPED
            ]
            save_checkpoint(mapper, *pair, checkpoint)
            save_checkpoint(None, *pair, gauge_checkpoint)
            for path, gap in export(checkpoint, Path(name), self._calibration()):
                logger.info("%s: mean error against PyTorch %.2g", path.name, gap)
            # The gauge keeps its own ranges, so that it reads the same beside any mapper.
            write_file(model, replace(Graph.read(model), gauge=gauge).to_bytes())
            write_file(gauge_model, gauge.to_bytes())
            gates.check(model, self.labelled[1], self.recipe["gates"])
            for path in files:
                write_file(weights / path.name, read_file(path))

    @functools.cached_property
    def labelled(self):
        """The training and the validation photos that people labelled, and the sharp ones."""
        return split(make_recipe(**self._data()))

    def _train(self, stages, **common):
        for stage in stages:
            settings = {**common, **stage}
            out, stop = RUNS / settings.pop("out"), settings.pop("stop_after", math.inf)
            if "repeats" in settings:
                settings |= self._data(settings.pop("repeats"))
            start = Path(settings.get("start", ""))
            inputs = sorted(settings.items()), stop, start.is_file() and checkpoint_digest(start)
            work = functools.partial(train_until, stop, make_recipe(**settings), out)
            once(out, inputs, work)
            common["start"] = str(out / CHECKPOINT)
        return out / CHECKPOINT

    def _unlabelled(self, *splits):
        sources = [one for one in self.photos["unlabelled"] if one["split"] in splits]
        return [photos.download(source, self.photos["host"]) for source in sources]

    def _data(self, repeats=None):
        """The settings for the labelled sets once each, or for any sets as often as `repeats`."""
        sets = {one["name"]: (one["split"], one["folder"]) for one in self.photos["labelled"]}
        repeats = repeats or dict.fromkeys(sets, 1)
        sets["model_partial"] = "masks", str(MODEL_LABELLED / "partial")
        sets["model_sharp"] = "sharp", str(MODEL_LABELLED / "sharp")
        folders = {"masks": [], "sharp": []}
        for name, (kind, folder) in sets.items():
            folders[kind] += [folder] * repeats.get(name, 0)
        return {
            "data": tuple(folders["masks"]),
            "sharp": tuple(folders["sharp"]),
            "white": "blurred",
            "validation_list": str(self.folder / self.recipe["validation"]),
            "fit_gauge": False,
        }

    def _start(self):
        wanted, path = self.recipe["start"], RUNS / "start.safetensors"
        if not path.exists():
            write_file(path, photos.git(self.folder, "show", "{commit}:{path}".format(**wanted)))
        if checkpoint_digest(path) != wanted["sha256"]:
            raise ModelError(f"{path} is not the start that the recipe names: delete it")
        return path

    def _calibration(self):
        """The listed training photos, and large frames that are tiled with them."""
        listed = set(map(Path, read_text(self.folder / self.recipe["calibration"]).splitlines()))
        examples = [one for one in self.labelled[0] if one.image in listed]
        yield from (one.load()[0] for one in examples)
        for shape in gates.SHAPES.values():
            yield from (frame for frame, _ in mosaics(examples, shape, len(examples) // 8))
