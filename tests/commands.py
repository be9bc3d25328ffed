"""Running the command line and Python programs as a user would."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from msdu_edge.cli import main

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "msdu_edge"]


def cli(*arguments):
    """In this process. A traceback fails the test."""
    words = [str(argument) for argument in arguments]
    return CliRunner().invoke(main, words, prog_name="msdu-edge", catch_exceptions=False)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def python(*arguments, **settings):
    words = [sys.executable, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=180, **settings)


def output_of(*arguments, **settings):
    done = python(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_refused(done, words, status=1):
    assert done.exit_code == status
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    assert len(errors) == 1 and words in errors[0], done.stderr
    assert done.stderr.endswith(errors[0] + "\n")
