"""Print images.txt: labelled training photos, never a held-out one. Run it as a module."""

from pathlib import Path

from export.stages import Stages
from msdu_edge.data.datasets import held_out

if __name__ == "__main__":
    training, _ = Stages(Path("export/recipe.toml")).labelled
    chosen = held_out(training, 0.125)
    print(*sorted({one.image.as_posix() for one in training if one.name in chosen}), sep="\n")
