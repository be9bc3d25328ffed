"""`msdu-edge watch`."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from msdu_edge.cli import options
from msdu_edge.cli.terminal import echo, echo_error, printable, status_line, stop_on_signals

if TYPE_CHECKING:
    from msdu_edge.cameras.watcher import Channel
    from msdu_edge.media.recorder import Recorder

PORT, LOOPBACK = click.IntRange(0, 65535), "127.0.0.1"
CAMERA_OPTIONS = ("region", "min_duration", "timeout", "max_fps")


@click.command("watch")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--config", type=options.PATH, help="A TOML file of named cameras.")
@options.as_json
@options.region
@click.option("--min-duration", type=options.POSITIVE, help="Seconds.  [default: 2]")
@click.option("--timeout", type=options.POSITIVE, help="Seconds of silence.  [default: 5]")
@click.option("--max-fps", type=options.POSITIVE, help="Judge at most this many frames a second.")
@click.option("--state", type=options.PATH, help="A folder that keeps baselines and open alarms.")
@click.option("--snapshots", type=options.PATH, help="A folder for each event's pictures.")
@click.option(
    "--snapshots-mb", type=options.POSITIVE, default=500, show_default=True, help="Its cap."
)
@click.option("--notify", metavar="URL", multiple=True, help="A webhook, or an MQTT broker.")
@click.option("--metrics", type=PORT, metavar="PORT", help="Serve metrics for Prometheus.")
@click.option("--metrics-host", default=LOOPBACK, show_default=True)
@click.option("--video", type=options.PATH, help="Write an annotated video, such as out.mp4.")
@click.option("--preview", is_flag=True, help="Serve a live page, with a focus meter.")
@click.option("--preview-host", default=LOOPBACK, show_default=True, help="0.0.0.0 for a network.")
@click.option("--preview-port", type=PORT, default=8765, show_default=True)
@options.folder_fps
@options.detector
def command(
    sources: tuple[str, ...],
    config: Path | None,
    as_json: bool,
    video: Path | None,
    fps: float,
    threads: int | None,
    **settings: Any,
) -> None:
    """Follow cameras or videos, and raise an event when one is blurred, blocked, turned or lost.

    A SOURCE is a video, a folder of frames, a camera's number, an RTSP or HTTP URL, csi://0, or
    gst:PIPELINE.
    """
    if bool(sources) == bool(config):
        raise click.UsageError("Name either some sources or a --config file.")
    from msdu_edge.cameras.service.channels import judging_threads, open_channels
    from msdu_edge.cameras.service.config import Camera, read_config
    from msdu_edge.cameras.service.dispatch import Dispatch, Outlets
    from msdu_edge.cameras.watcher import watch
    from msdu_edge.detector import BlurDetector
    from msdu_edge.reports.overlay import overlay

    given = {name: value for name in CAMERA_OPTIONS if (value := settings.pop(name))}
    cameras, urls = read_config(config, given) if config else ([], [])
    cameras += [Camera(source, **given) for source in sources]
    settings["notify"] += tuple(urls)
    outlets = options.taken(Outlets, settings)
    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())
        channels = open_channels(cameras, fps, stack, echo_error)
        workers, threads = judging_threads(channels, threads)
        detector = stack.enter_context(BlurDetector(threads=threads, **settings))
        recorders = _recorders(video, channels, len(cameras) > 1, stack) if video else {}
        dispatch = Dispatch(channels, outlets, stack)
        for name, link in dispatch.links.items():
            click.echo(f"{name}: {link}", err=True)
        stack.enter_context(status_line(lambda: "\n".join(map(_status, channels))))
        for channel, is_new, events in watch(channels, detector, workers, stop, bool(video)):
            for row in dispatch.tell(channel, is_new, events):
                line = f"{row['time']:9.2f} s  {row['event']:<14}  {channel.name}"
                echo(json.dumps(row) if as_json else line)
            if is_new and recorders and channel.latest:
                frame, result = channel.latest
                rate = 1 / max(1 / channel.source.fps, channel.interval)
                recorders[channel.name].add(overlay(frame.image, result), frame.time, rate)
    for channel in channels:
        click.echo(printable(_status(channel)), err=True)
    errors = [*filter(None, (channel.error for channel in channels)), *dispatch.undelivered]
    for error in errors:
        echo_error(error)
    failed = [one.source.errors or not one.judged for one in channels]
    raise SystemExit(int(len(channels) < len(cameras) or bool(errors) or any(failed)))


def _recorders(
    video: Path, channels: Sequence["Channel"], numbered: bool, stack: ExitStack
) -> dict[str, "Recorder"]:
    from msdu_edge.media.recorder import Recorder

    recorders = {}
    for number, channel in enumerate(channels, 1):
        path = video.parent / f"{video.stem}-{number}{video.suffix}" if numbered else video
        recorders[channel.name] = stack.enter_context(closing(Recorder(path)))
    return recorders


def _status(channel: "Channel") -> str:
    text = f"{channel.name}: {channel.status()['state']}, {channel.judged} frames"
    if result := channel.monitor.watched:
        figures = [f"score {result.score:.2f}", f"radius {result.radius:.1f} px", result.cause]
        text += f", last {result.verdict} ({', '.join(filter(None, figures))})"
    return text
