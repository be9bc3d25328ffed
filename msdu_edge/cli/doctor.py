"""`msdu-edge doctor`."""

from pathlib import Path

import click

from msdu_edge.cli import options
from msdu_edge.cli.terminal import echo, progress_bar


@click.command("doctor")
@click.option("--test", is_flag=True, help="Build and run each backend against stored outputs.")
@options.model
def command(test: bool, model: Path | None) -> None:
    """Say what this device can run, and what to install."""
    from msdu_edge.diagnosis.facts import gather
    from msdu_edge.diagnosis.problems import find_problems

    facts = gather()
    for name, description in facts.found.items():
        echo(f"{name:<13} {description}")
    for name, reason in facts.failed.items():
        echo(f"{name:<13} none: {reason.partition(': ')[0].partition(' (')[0]}")
    problems = find_problems(facts)
    echo("")
    for problem in problems:
        echo(f"Problem: {problem.cause}")
        echo(f"    Fix: {problem.fix}")
    if not problems:
        echo("No problems found.")
    failed = bool(problems)
    if test and not {"OpenCV", "ONNX Runtime"} & set(facts.failed):
        from msdu_edge.diagnosis.self_test import self_test

        with progress_bar() as progress:
            progress("testing backends", 0, 0)
            for name, passed, detail in self_test(model):
                echo(f"{'PASS' if passed else 'FAIL'}  {name:<17} {detail}")
                failed = failed or not passed
    raise SystemExit(int(failed))
