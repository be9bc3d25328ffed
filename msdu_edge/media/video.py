"""Decoding a video file or a network stream with PyAV, as a player would show it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from msdu_edge._support.cores import usable_cores
from msdu_edge.errors import SourceError
from msdu_edge.frames.arrays import check_size
from msdu_edge.frames.display import matrix_orientation, upright
from msdu_edge.media.packets import Packets
from msdu_edge.media.source import Source

# Cameras sign their own certificates.
NETWORK_OPTIONS = {"rtsp_flags": "prefer_tcp", "tls_verify": "0"}
# FFmpeg's own probing takes seconds, in which a slow camera seems to be lost.
LIVE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
# PyAV 17 refuses a file whose tags are not UTF-8, unless it is told not to.
LAX_TAGS: Any = {"metadata_errors": "replace"} if av.__version__.startswith("17.") else {}


class Video:
    """The main video stream of a file or URL. Nothing that it raises or logs holds the address."""

    def __init__(
        self, address: str, name: str, timeout: float | None = None, live: Source | None = None
    ) -> None:
        options = (NETWORK_OPTIONS if timeout else {}) | (LIVE_OPTIONS if live else {})
        # By its name FFmpeg would take a snapshot for a file, and need to be told its length.
        kind: Any = "jpeg_pipe" if re.match(r"(?i)http.*\.jpe?g($|\?)", address) else None
        stream: Any = None
        try:
            with av.logging.Capture():  # in case the app has turned FFmpeg's log on
                self._file = av.open(
                    address, "r", kind, options=options, timeout=timeout, **LAX_TAGS
                )
            stream, cause = self._file.streams.best("video"), "it holds none that can be decoded"
        except av.FFmpegError as error:
            cause = str(error.strerror)
        is_cover = stream and stream.disposition & av.stream.Disposition.attached_pic
        if not stream or is_cover or not stream.codec_context or self._file.format.name == "tty":
            fix = "its address and login" if timeout else "that it is whole"
            raise SourceError(f"cannot open {name} as a video ({cause}): check {fix}")
        self._name, self._stream, self._codec = name, stream, stream.codec_context
        check_size(self._codec.height or 1, self._codec.width or 1, name)
        # Each thread delays frames by one. Threads for slices would turn off the check for damage.
        self._codec.thread_type = "FRAME"
        self._codec.thread_count = live.threads if live else usable_cores(8)
        if self._codec.name != "h264":  # which flags damaged frames without this
            self._codec.options = {"err_detect": "explode"}
        kind = self._file.format
        are_photos = kind.name.endswith(("_pipe", "mjpeg", "mpjpeg", "image2"))
        self.is_bare = are_photos or bool(kind.flags & av.format.Flags.no_timestamps.value)
        rate = (
            self._codec.framerate if self.is_bare else stream.average_rate or self._codec.framerate
        )
        self.fps = float(rate) if rate and 0 < rate <= 1000 and not are_photos else None
        self.key_frames = 0  # decoded so far
        self.is_remote = bool(timeout)
        self.packets = Packets(self._file, stream)
        self._converter, self._orientation = VideoReformatter(), 0
        self._is_avi = kind.name == "avi"  # which stores only the order of decoding
        self._start = None if self._is_avi else stream.start_time

    def frames(self, packets: Iterable[Any]) -> Iterator[av.VideoFrame | str]:
        """Each whole frame of some `packets`. "damaged" marks a loss, "skipped" a frame left out.

        Frames are not whole from a loss until the next key frame; meanwhile, a packet that gives
        none is "waiting". A recording that starts between two key frames is not damaged.
        """
        has_begun = is_whole = is_refreshing = False
        for count, packet in enumerate(itertools.chain(packets, [av.Packet()])):
            if not count and packet is not None and packet.is_keyframe:
                has_begun = is_whole = True  # though a trimmed file does not show that frame
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                frames = [None]
            if packet is None:  # that drained the frames from before the loss
                self._codec.flush_buffers()
                frames.append(None)
            # With intra refresh no frame is a key frame: the decoder holds them back until whole.
            is_held = bool(packet and packet.is_keyframe) and not frames
            is_refreshing = is_refreshing or (is_held and self._codec.name == "h264")
            if not frames and not is_whole:
                yield "waiting"
            for frame in frames:
                self.key_frames += frame is not None and frame.key_frame
                is_lost = frame is None or frame.is_corrupt
                is_whole = not is_lost and (is_whole or frame.key_frame or is_refreshing)
                has_begun, is_refreshing = has_begun or is_whole, False
                yield frame if is_whole else "damaged" if is_lost and has_begun else "skipped"

    def time(self, frame: av.VideoFrame) -> float | None:
        """Seconds from the stream's start, if the frame has a timestamp."""
        stamp = frame.dts if self._is_avi else frame.pts
        if self.is_bare or stamp is None:
            return None
        self._start = stamp if self._start is None else self._start
        return float((stamp - self._start) * self._stream.time_base)

    def image(self, frame: av.VideoFrame) -> np.ndarray:
        """uint8 H×W×3 BGR, upright and with square pixels."""
        if not self._orientation:
            matrix: Any = frame.side_data.get("DISPLAYMATRIX")
            self._orientation = matrix_orientation(np.frombuffer(matrix, np.int32)) if matrix else 1
        width = max(1, round(frame.width * float(self._stream.sample_aspect_ratio or 1)))
        check_size(frame.height, width, self._name)
        try:
            converted = self._converter.reformat(frame, format="bgr24", threads=1)
        except av.FFmpegError as error:
            message = f"the colour space of {self._name} is not supported: convert it to BT.709"
            raise SourceError(message) from error
        image: np.ndarray = converted.to_ndarray()
        if width != frame.width:
            image = cv2.resize(image, (width, frame.height), interpolation=cv2.INTER_CUBIC)
        return np.ascontiguousarray(upright(image, self._orientation))

    def close(self) -> None:
        """Stop the decoder's threads, and let go of the file or connection."""
        with av.logging.Capture():
            self._codec.flush_buffers()
            self._file.close()
