"""The `msdu-edge` command. Each subcommand parses, calls the library and prints.

Subcommands import the library inside their bodies, so that `--help` loads nothing heavy.
"""

import io
import logging
import os
import signal
import sys
from typing import Any

import click

from msdu_edge.cli import (
    bench,
    build,
    calibrate,
    detect,
    doctor,
    evaluate,
    export,
    pick,
    train,
    watch,
)
from msdu_edge.cli.terminal import StderrHandler, echo_error, ending_signals
from msdu_edge.errors import MsduError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MsduError as error:
            echo_error(str(error))
            raise SystemExit(1) from error
        except BrokenPipeError:  # click ends quietly
            raise
        except OSError as error:
            echo_error(f"{error}: check the path, its permissions and the free space")
            raise SystemExit(1) from error
        except MemoryError as error:
            echo_error("out of memory: use smaller pictures, a smaller batch or --threads 1")
            raise SystemExit(1) from error
        except click.UsageError as error:
            echo_error(f"{error.format_message()} See '{(error.ctx or ctx).command_path} --help'.")
            raise SystemExit(2) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="msdu-edge")
def main() -> None:
    """Find the blurred pixels of photos and camera frames."""
    logger = logging.getLogger("msdu_edge")
    logger.setLevel(logging.INFO)
    logger.handlers = [StderrHandler()]
    # We report each failure in one line; these would repeat it, some with the source's URL.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    # Unwind on these as on Ctrl-C, so that no draft of an output is left behind.
    for one in ending_signals():
        signal.signal(one, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a file name's letters
        sys.stdout.reconfigure(errors="backslashreplace")


for _module in (detect, watch, pick, train, evaluate, export, calibrate, build, bench, doctor):
    main.add_command(_module.command)
