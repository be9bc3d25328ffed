"""Reading and checking the TOML files that hold recipes and presets."""

import dataclasses
import math
import numbers
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msdu_edge.errors import InputError, first_line
from msdu_edge.files import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_settings(file: Path, known: Sequence[str]) -> dict[str, Any]:
    """Read a TOML file whose keys are all among `known`."""
    try:
        settings = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML ({first_line(error)}): fix it") from error
    for name in settings:
        if name not in known:
            raise InputError(f"{file} has no setting {name!r}: choose from {', '.join(known)}")
    return settings


def check_settings(
    settings: Any, choices: Mapping[str, Sequence[str]], may_be_zero: Sequence[str] = ()
) -> None:
    """Check that a dataclass's fields have their defaults' types, and that numbers are positive."""
    for field in dataclasses.fields(settings):
        name, value, kind = field.name, getattr(settings, field.name), type(field.default)
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise InputError(f"{name} is {value!r}: give a value like {field.default!r}")
        if name in choices:
            check_choice(name, value, choices[name])
        if kind in (int, float) and not (value == 0 and name in may_be_zero):
            check_positive(name, value)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}: choose from {', '.join(choices)}")


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a finite number above zero."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}: give a positive number")
