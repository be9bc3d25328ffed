"""Timing whole processes and following their memory. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    resident_mb: list[float]  # sampled through the run
    stdout: str


def run(*arguments, sample_memory=False):
    """Run Python with `arguments`."""
    with tempfile.TemporaryFile("w+") as out:
        start, memory = time.perf_counter(), []
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL)
        while sample_memory and process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            memory += [int(kb) * 1024 / 1e6 for kb in re.findall(r"VmRSS:\s+(\d+)", status)]
            time.sleep(0.05)
        if process.wait():
            raise RuntimeError(f"{command} failed")
        seconds = time.perf_counter() - start
        out.seek(0)
        return Run(seconds, memory, out.read())


def command(*arguments, **settings):
    """Run msdu-edge with `arguments`."""
    return run("-m", "msdu_edge", *arguments, **settings)
