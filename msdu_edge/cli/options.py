"""Options that several commands share."""

from pathlib import Path

import click

from msdu_edge.choices import POLARITIES

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

white = click.option(
    "--white",
    type=click.Choice(POLARITIES),
    help="What white means in the masks.  [default: blurred]",
)
