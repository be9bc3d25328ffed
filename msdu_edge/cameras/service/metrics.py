"""The cameras' states and figures, for Prometheus."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from msdu_edge.cameras.events import ALARMS, EVENTS
from msdu_edge.cameras.service.outbox import Outbox
from msdu_edge.cameras.watcher import Channel

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(Collector):
    """Reads the channels when it is scraped, so it costs nothing between scrapes."""

    def __init__(self, channels: Sequence[Channel], outboxes: Sequence[Outbox]) -> None:
        self._channels, self._outboxes = channels, outboxes
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def content(self, path: str, _: dict[str, str]) -> tuple[str, bytes] | None:
        """What `web.serve` takes."""
        return (
            (CONTENT_TYPE, generate_latest(self._registry)) if path in ("/", "/metrics") else None
        )

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"msdu_edge_{name}", text, labels=labels)

        def counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"msdu_edge_{name}", text, labels=labels)

        ok = gauge("camera_ok", "1 while frames are judged and no alarm is open.", "camera")
        alarm = gauge("alarm", "1 while the alarm is open.", "camera", "alarm")
        radius = gauge("radius_pixels", "The blur of the latest frame.", "camera")
        usual = gauge("usual_radius_pixels", "The blur when in focus.", "camera")
        frames = counter("frames", "Frames that were judged.", "camera")
        judged = gauge("last_frame_timestamp_seconds", "When a frame was last judged.", "camera")
        events = counter("events", "Events that were raised.", "camera", "event")
        for channel in self._channels:
            status, name = channel.status(), channel.name.encode(errors="replace").decode()
            ok.add_metric([name], status["state"] == "ok")
            frames.add_metric([name], status["frames"])
            judged.add_metric([name], channel.judged_at)
            for family, key in ((radius, "radius"), (usual, "usual_radius")):
                if status[key] is not None:
                    family.add_metric([name], status[key])
            for kind in ALARMS:
                alarm.add_metric([name, kind], channel.monitor.alarms[kind].is_on)
            for kind in EVENTS:
                events.add_metric([name, kind], channel.events[kind])
        waiting = gauge("notifications_waiting", "Events that receivers have yet to get.")
        dropped = counter("notifications_dropped", "Events that receivers will never get.")
        waiting.add_metric([], sum(one.waiting for one in self._outboxes))
        dropped.add_metric([], sum(one.dropped for one in self._outboxes))
        yield from (ok, alarm, radius, usual, frames, judged, events, waiting, dropped)
