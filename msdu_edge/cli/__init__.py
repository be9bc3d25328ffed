"""The `msdu-edge` command. Each subcommand parses, calls the library and prints.

Subcommands import the library inside their bodies, so that `--help` loads nothing heavy.
"""

import logging

import click

from msdu_edge.cli import train
from msdu_edge.cli.terminal import StderrHandler
from msdu_edge.errors import MsduError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except MsduError as error:
            raise click.ClickException(str(error)) from error
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            brief = click.ClickException(f"{error.format_message()} See '{command} --help'.")
            brief.exit_code = error.exit_code  # type: ignore[misc]
            raise brief from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="msdu-edge")
def main() -> None:
    """Find the blurred pixels of photos and camera frames."""
    logger = logging.getLogger("msdu_edge")
    logger.setLevel(logging.INFO)
    logger.handlers = [StderrHandler()]


for _module in (train,):
    main.add_command(_module.command)
