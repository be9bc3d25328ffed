"""Remake the shipped model, from the checkout. Repeat the command to resume it."""

import argparse
import logging
import sys
from pathlib import Path

from export.stages import Stages
from msdu_edge.errors import MsduError
from msdu_edge.model.info import SHIPPED_MODEL

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m export", description=__doc__)
    parser.add_argument(
        "--keep-gauge", action="store_true", help="remake only the mapper and judge"
    )
    parser.add_argument("--recipe", type=Path, default=Path("export/recipe.toml"))
    parser.add_argument("--weights", type=Path, default=SHIPPED_MODEL.parent, help="where to ship")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("msdu_edge").setLevel(logging.INFO)
    try:
        Stages(arguments.recipe).ship(arguments.weights, arguments.keep_gauge)
    except MsduError as error:
        sys.exit(f"Error: {error}")
