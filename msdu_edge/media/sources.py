"""One way to name any source of frames."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from msdu_edge._support.checks import check_positive
from msdu_edge.errors import SourceError
from msdu_edge.media import capture
from msdu_edge.media.images import CLIPS, is_picture, walk_images
from msdu_edge.media.live import Arrival, LiveSource
from msdu_edge.media.recorded import FolderSource, VideoSource
from msdu_edge.media.redact import is_address, redact
from msdu_edge.media.source import Source
from msdu_edge.media.thinning import thinned

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp", "srt")


def open_source(
    source: str | int | os.PathLike[str], fps: float = 30.0, timeout: float = 5.0
) -> Source:
    """Open a source of frames. Iterate over it, and close it or use it in a `with` block.

    Args:
        source: A video file, a folder of photos, a USB camera (0 or "/dev/video0"), an RTSP or
            HTTP URL, a Jetson CSI camera ("csi://0"), or a GStreamer pipeline ("gst:...").
        fps: The frame rate of a folder's photos, or of a bare stream that states none.
        timeout: Seconds of silence after which a live source reconnects.
    """
    check_positive("fps", fps)
    check_positive("timeout", timeout)
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if text and not isinstance(source, int) and (os.path.isfile(text) or os.path.isdir(text)):  # noqa: PTH112, PTH113
        return _on_disk(Path(text), fps)
    name, (scheme, _, rest) = redact(text) if is_address(text) else text, text.partition("://")
    if text.isdecimal() or text.startswith(("/dev/video", "/dev/v4l/")):
        return LiveSource(name, lambda _: capture.camera_frames(text), timeout)
    if pipeline := _pipeline(text):
        if not capture.has_gstreamer():
            raise SourceError(
                "this OpenCV has no GStreamer, which pipelines and CSI cameras need: "
                "use the system's OpenCV, as msdu-edge doctor explains"
            )
        return LiveSource(name, lambda _: capture.pipeline_frames(pipeline, timeout), timeout)
    if rest and scheme.lower() in SCHEMES:
        return _on_network(f"{scheme.lower()}://{rest}", name, fps, timeout)
    raise SourceError(
        f"there is no source {name}: name a video, a folder, a camera's number, "
        "an rtsp:// or http:// URL, csi://0 or gst:PIPELINE"
    )


def _on_disk(path: Path, fps: float) -> Source:
    errors: list[str] = []
    if path.is_dir():
        if photos := list(walk_images(path, errors.append)):
            return FolderSource(str(path), photos, fps, errors)
        raise SourceError(f"no pictures in {path}: name a folder of frames, or a video file")
    if is_picture(path) and path.suffix.lower() != ".gif":
        return FolderSource(str(path), [str(path)], fps, errors)
    from msdu_edge.media.video import Video

    # The prefix stops FFmpeg reading a name such as 12:30.mp4 as a URL.
    return VideoSource(str(path), Video(f"file:{path}", str(path)), fps)


def _on_network(url: str, name: str, fps: float, timeout: float) -> Source:
    from msdu_edge.media.video import Video

    def connect(source: Source) -> Iterator[Arrival]:
        with closing(Video(url, name, timeout, live=source)) as video:
            for frame in video.frames(thinned(video.packets, source, lambda: video.key_frames)):
                yield (
                    None if isinstance(frame, str) else partial(video.image, frame),
                    video.fps or 0,
                )

    if url.startswith("http") and url.partition("?")[0].lower().endswith(tuple(CLIPS)):
        with suppress(SourceError):
            if (clip := Video(url, name, timeout)).packets.stated_seconds:
                return VideoSource(name, clip, fps)
            clip.close()  # some servers name live video so too
    return LiveSource(name, connect, timeout)


def _pipeline(text: str) -> str | None:
    if camera := re.fullmatch(r"csi://([0-9]+)", text):
        return capture.CSI_PIPELINE.format(sensor=int(camera[1]))
    return text.removeprefix("gst:") if text.startswith("gst:") else None


def recorded_images(names: Iterable[str]) -> Iterator[np.ndarray]:
    """Every frame of some photos, folders and videos. Anything unreadable is an error."""
    for name in names:
        with open_source(name) as source:
            if source.live:
                raise SourceError(f"{source.name} never ends: record a clip of it, and name that")
            for frame in source:
                if source.errors:
                    break
                yield frame.image
            if source.errors:
                raise SourceError(f"{source.name} has an unreadable photo: replace or remove it")
