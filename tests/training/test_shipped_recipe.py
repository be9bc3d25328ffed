"""The shipped recipe, whole, at a toy size."""

import hashlib
import os
import shutil
import subprocess
import sys

import cv2
import pytest

from msdu_edge import BlurDetector
from msdu_edge.backends.cpu_int8 import has_narrow_kernels
from msdu_edge.data.samples import labelled_samples, picture
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import SHIPPED_CHECKPOINT
from tests import scenes
from tests.commands import ROOT
from tests.servers import wait_until

PHOTOS = """
host = "{host}"
tests = ["test"]
labelled = [
    {{name = "masked", folder = "masked", split = "masks"}},
    {{name = "sharp", folder = "sharp", split = "sharp"}},
]
[[unlabelled]]
repository = "owner/photos"
commit = "{commit}"
folders = ["all"]
every = 1
split = "gauge"
"""
RECIPE = """
photos = "photos.toml"
validation = "validation.txt"
calibration = "images.txt"
start = {{commit = "{commit}", path = "start", sha256 = "{sha256}"}}
gauge = [{{out = "gauge", steps = 2, batch = 8}}]
teacher = {{out = "teacher", start = "random", steps = 2, batch = 2, validate_every = 1}}
[[mapper]]
out = "first"
repeats = {{masked = 2, sharp = 1, model_partial = 1}}
steps = 9
stop_after = 2
validate_every = 2
batch = 2
frozen_statistics = true
hidden = [80, 96, 112, 128, 160, 256, 256, 320, 320, 320, 384, 384, 384, 368]
frozen_stages = 1
[[mapper]]
out = "last"
repeats = {{masked = 1, sharp = 1}}
steps = 2
batch = 2
rounded = true
[gates]
f = {f}
"""


def toy_project(folder):
    """A recipe and its data, in a repository that also serves the unlabelled photos."""
    masked = scenes.write_dataset(folder / "masked", 8)
    for name in ("all", "sharp", "test"):
        (folder / name).mkdir()
    photos = {f"all/{n}.png": image for n, (image, _) in enumerate(labelled_samples(4, seed=7))}
    photos |= {f"sharp/{name}.png": picture(name) for name in ("gravel", "brick")}
    photos |= {"all/grass.png": picture("grass"), "all/copy.png": picture("chelsea")[:, ::-1]}
    for name, image in {**photos, "test/cat.png": picture("chelsea")}.items():
        cv2.imwrite(str(folder / name), image)
    shutil.copy(SHIPPED_CHECKPOINT, folder / "start")
    first, *rest = sorted((masked / "images").iterdir())
    (folder / "validation.txt").write_text(f"masked/{first.stem}\nsharp/brick\n")
    (folder / "images.txt").write_text("\n".join(str(one.relative_to(folder)) for one in rest))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "all", "start"], ["commit", "-qm", "Photos"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    (folder / "owner").mkdir()
    (folder / "owner/photos").symlink_to(folder)
    (folder / "photos.toml").write_text(PHOTOS.format(commit=commit, host=folder))
    sha256 = hashlib.sha256(SHIPPED_CHECKPOINT.read_bytes()).hexdigest()
    for name, f in (("recipe", 0.5), ("strict", 1.1)):
        (folder / f"{name}.toml").write_text(RECIPE.format(commit=commit, sha256=sha256, f=f))


@pytest.mark.slow
def test_the_recipe_resumes_after_a_kill_and_ships_only_what_passes_its_gates(tmp_path):
    toy_project(tmp_path)
    command = [sys.executable, "-m", "export", "--weights", "weights", "--recipe"]
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    with subprocess.Popen([*command, "recipe.toml"], **settings) as killed:
        wait_until(
            lambda: killed.poll() or (tmp_path / "runs/teacher/state.safetensors").exists(), 300
        )
        killed.kill()

    strict = subprocess.run([*command, "strict.toml"], capture_output=True, **settings)
    assert strict.returncode == 1 and "misses the gates f:" in strict.stderr, strict.stderr
    assert (
        "resuming from step" in strict.stderr
        and "near-copy: data/gauge/photos/all/copy" in strict.stderr
    )
    assert not (tmp_path / "weights").exists()
    assert list((tmp_path / "data/model-labelled").rglob("*.jpg"))

    subprocess.run([*command, "recipe.toml"], check=True, **settings)
    shipped = {path.name for path in (tmp_path / "weights").iterdir()}
    assert shipped == {path.name for path in SHIPPED_CHECKPOINT.parent.iterdir()}
    model = tmp_path / "weights/lite.onnx"
    assert has_narrow_kernels(Graph.read(model).derive("int8", "cpu").proto)
    assert BlurDetector(model)(scenes.half_blurred()).verdict == "partial"
    assert Graph.read(model).gauge.to_bytes() == (tmp_path / "weights/gauge.onnx").read_bytes()

    changed = (tmp_path / "recipe.toml").read_text().replace("frozen_stages = 1", "seed = 1")
    (tmp_path / "recipe.toml").write_text(changed)
    stale = subprocess.run([*command, "recipe.toml"], capture_output=True, **settings)
    assert "runs/first was made from other settings" in stale.stderr
