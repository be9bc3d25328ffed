"""`watch` on many RTSP cameras: python -m benchmarks.cameras CLIP... Needs ffmpeg and mediamtx.

The cameras replay the clips on loopback, without encoding them again. One more loses its focus
for ten seconds in every twenty, and the alarm's delay is timed from its first blurred packet.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.receivers import fetch
from tests.servers import Watching, free_port, rtsp_server

SHARP_SECONDS, SETTLING = 10, 15


def losing_focus(clip, path):
    """A key frame every second, so that it suits the run on key frames too."""
    blur = f"fps=10,gblur=sigma=3:enable='gte(t,{SHARP_SECONDS})'"
    encode = f"-t {2 * SHARP_SECONDS} -c:v libx264 -preset ultrafast -crf 28 -g 10 -an".split()
    command = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", clip, "-vf", blur]
    subprocess.run([*command, *encode, path], check=True)
    return path


def replay(clip, url, sent_blur):
    """Publish a clip's whole groups of pictures, round and round, in real time."""
    with suppress(av.FFmpegError), av.open(clip) as source:
        video = source.streams.video[0]
        packets = [(bytes(p), p.is_keyframe) for p in source.demux(video) if p.size]
        keys = [index for index, (_, is_key) in enumerate(packets) if is_key]
        whole = len(packets) if sent_blur is not None else keys[-1]
        out = av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"})
        stream, rate = out.add_stream_from_template(video), round(float(video.average_rate))
        start, loop = time.monotonic(), itertools.cycle(range(keys[0], whole))
        for count, index in enumerate(loop):
            time.sleep(max(0, start + count / rate - time.monotonic()))
            if sent_blur is not None and index == SHARP_SECONDS * rate:
                sent_blur.append(time.monotonic())
            packet = av.Packet(packets[index][0])
            packet.stream, packet.time_base = stream, video.time_base
            packet.pts = packet.dts = round(count / rate / float(video.time_base))
            packet.is_keyframe = packets[index][1]
            out.mux(packet)


def scrape(port):
    text = fetch(f"http://127.0.0.1:{port}/metrics").read().decode()
    found = {family.name: family.samples for family in text_string_to_metric_families(text)}
    frames = [sample.value for sample in found["msdu_edge_frames"]]
    judged = [sample.value for sample in found["msdu_edge_last_frame_timestamp_seconds"]]
    memory, cpu = found["process_resident_memory_bytes"][0], found["process_cpu_seconds"][0]
    return [time.monotonic(), cpu.value, memory.value / 1e6, time.time(), *frames, *judged]


def report(samples, alarms, sent_blur):
    times, cpu, memory, clock, *columns = np.array(samples).T
    frames, judged = np.split(np.array(columns), 2)
    span = times[-1] - times[0]
    pauses = np.diff(judged, append=clock[-1])  # a frame that no scrape saw lengthens a pause
    rates = [(counts[-1] - counts[0]) / span for counts in frames]
    started = [(when, row) for when, row in alarms if row["camera"] == "blurs"]
    delays = [
        when - max(sent for sent in sent_blur if sent < when)
        for when, row in started
        if row["event"] == "blur_started" and when > times[0]
    ]
    print(
        f"{len(frames)} cameras for {span:.0f} s; watch used {(cpu[-1] - cpu[0]) / span:.2f} cores"
    )
    print(f"judged a second: {min(rates):.2f} at least; longest pause {pauses.max():.2f} s")
    print(f"{(pauses > 1).sum()} of {(pauses > 0).sum()} pauses were over a second")
    print(f"{len(delays)} blur alarms, after {max(delays, default=np.nan):.2f} s at most")
    print(f"{sum(delay > 4 for delay in delays)} of them took over 4 s")
    print("most MB in each tenth:", *(round(part.max()) for part in np.array_split(memory, 10)))
    print(
        "other events:",
        [(row["camera"], row["event"]) for _, row in alarms if row["camera"] != "blurs"],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, rtsp_server(Path(name), free_port()) as server:
        folder, sent_blur, alarms, port = Path(name), [], [], free_port()
        clips = {"blurs": losing_focus(arguments.clips[0], folder / "blurs.mp4")}
        clips |= {f"clip{index}": clip for index, clip in enumerate(arguments.clips)}
        for path, clip in clips.items():
            job = clip, f"{server}/{path}", sent_blur if path == "blurs" else None
            threading.Thread(target=replay, args=job, daemon=True).start()
        paths = itertools.islice(itertools.cycle(list(clips)[1:]), arguments.cameras)
        cameras = {"blurs": "blurs", **{f"{path}-{n}": path for n, path in enumerate(paths)}}
        tables = (f'[cameras.{one}]\nsource = "{server}/{path}"\n' for one, path in cameras.items())
        (folder / "cameras.toml").write_text("".join(tables))
        outlets = ["--metrics", port, "--state", folder, "--snapshots", folder / "snapshots"]
        with Watching("--config", folder / "cameras.toml", *outlets) as watching:

            def listen():
                while True:
                    row = json.loads(watching.lines.get())
                    alarms.append((time.monotonic(), row))

            threading.Thread(target=listen, daemon=True).start()
            time.sleep(SETTLING)
            samples, end = [], time.monotonic() + arguments.seconds
            while time.monotonic() < end:
                samples.append(scrape(port))
                time.sleep(0.2)
            watching.stop()
    report(samples, alarms, sent_blur)


if __name__ == "__main__":
    main()
