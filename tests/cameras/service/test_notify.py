"""Webhooks, MQTT and metrics, against real servers."""

import base64
import json
import re
import shutil
import subprocess
from datetime import datetime, timezone
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from msdu_edge.cameras.service import outbox
from msdu_edge.cameras.service.webhook import Webhook
from tests import scenes
from tests.commands import assert_refused, cli, json_lines
from tests.receivers import fetch, mosquitto, webhook
from tests.servers import Watching, free_port, mjpeg_camera, wait_until

NAME = 'Gate/#+ "1"\\'


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = [scenes.blurred()] * 4 + [scenes.sharp()] * 4
    return scenes.write_video(tmp_path_factory.mktemp("video") / "a.mp4", frames, 1)


def named(folder, url):
    (folder / "c.toml").write_text(f"min_duration = 0.3\n[cameras.'{NAME}']\nsource = '{url}'")
    return "--config", folder / "c.toml"


def test_a_webhook_gets_what_is_printed_with_its_login(video):
    with webhook() as hook:
        done = cli("watch", video, "--json", "--notify", hook.url)
    assert hook.rows == json_lines(done.stdout) and len(hook.rows) == 2 and done.exit_code == 0
    assert hook.request == ("/hook/hunter2", f"Basic {base64.b64encode(b'me:hunter2').decode()}")


def test_a_receiver_that_hangs_and_fails_holds_up_no_camera_and_misses_nothing():
    with webhook() as hook, mjpeg_camera(scenes.blurred()) as camera:
        hook.answering.clear()
        hook.status, options = 503, ["--min-duration", 0.3, "--timeout", 1, "--notify", hook.url]
        with Watching(camera.url, *options) as watching:
            rows = [json.loads(watching.next_line())]
            age = datetime.now(timezone.utc) - datetime.fromisoformat(rows[0]["at"][:-1] + "+00:00")
            camera.flowing.clear()
            rows.append(json.loads(watching.next_line()))
            hook.asked.clear()
            hook.answering.set()
            assert hook.asked.wait(30) and not hook.rows
            hook.status = 200
            wait_until(lambda: hook.rows == rows)
            status, printed = watching.stop()
    assert [row["event"] for row in rows] == ["blur_started", "source_lost"]
    assert age.total_seconds() >= 0.3 and status == 0 and "hunter2" not in printed
    assert printed.splitlines()[-1].endswith(" frames") and "source_lost," in printed


def test_unsent_events_are_an_error_or_with_a_state_wait_for_the_next_run(
    video, tmp_path, monkeypatch
):
    monkeypatch.setattr(outbox, "PATIENCE", 0.2)
    with webhook() as hook:
        hook.status = 302
        assert_refused(cli("watch", video, "--notify", hook.url), "never got 2")
        options = "--json", "--notify", hook.url, "--state", tmp_path
        stored = cli("watch", video, *options)
        monkeypatch.undo()
        hook.status = 200
        cli("watch", video, *options, "--min-duration", 60)
    assert stored.exit_code == 0 and hook.rows == json_lines(stored.stdout)
    assert not any("hunter2" in path.name + path.read_text() for path in tmp_path.iterdir())


def test_beyond_the_bound_the_oldest_events_go(monkeypatch):
    monkeypatch.setattr(outbox, "MOST_WAITING", 3)
    with webhook() as hook:
        hook.status, box = 500, outbox.Outbox(Webhook(urlsplit(hook.url), "it"), None)
        for number in range(10):
            box.put({"event": number})
        hook.asked.clear()
        assert hook.asked.wait(30)
        hook.status = 200
        wait_until(lambda: not box.waiting)
        box.close()
    assert [row["event"] for row in hook.rows] == [7, 8, 9] and box.dropped == 7


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1/hunter2", "mqtt://a:hunter2/@127.0.0.1", "hunter2"]
)
def test_a_bad_receiver_is_refused_without_its_secret(video, url):
    assert_refused(done := cli("watch", video, "--notify", url), "cannot notify")
    assert "hunter2" not in done.output


@pytest.mark.skipif(not shutil.which("mosquitto"), reason="needs mosquitto")
def test_a_broker_that_was_down_gets_its_events_and_home_assistant_s_topics(tmp_path):
    port, seen = free_port(), {}
    with mosquitto(tmp_path, port):
        pass
    with (
        mjpeg_camera(scenes.blurred()) as camera,
        Watching(*named(tmp_path, camera.url), "--notify", f"mqtt://127.0.0.1:{port}") as watching,
    ):
        row = json.loads(watching.next_line())
        with mosquitto(tmp_path, port) as messages:
            while sum(topic.endswith(("/config", "/event", "/state")) for topic in seen) < 6:
                seen.update([messages.get(timeout=30)])
            watching.process.kill()
            while "offline" not in seen.values():
                seen.update([messages.get(timeout=30)])
    topic = re.compile(r"homeassistant/(\w+)/[\w-]+/(\w+)/config", re.A)
    found = {m[2]: json.loads(seen[name]) for name in seen if (m := topic.fullmatch(name))}
    assert json.loads(seen[found["event"]["state_topic"]]) == {**row, "event_type": "blur_started"}
    assert json.loads(seen[found["problem"]["state_topic"]])["state"] == "blurred"
    assert seen[found["radius"]["availability_topic"]] == "offline"
    assert found["state"]["device"]["name"] == NAME and "hunter2" not in str(seen)


def test_metrics_are_what_prometheus_expects(tmp_path):
    port = free_port()
    with (
        mjpeg_camera(scenes.blurred(8)) as camera,
        Watching(*named(tmp_path, camera.url), "--metrics", port) as watching,
    ):
        watching.next_line()
        text = fetch(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    values = {(one.name, *sorted(one.labels.values())): one.value for one in samples}
    assert values["msdu_edge_radius_pixels", NAME] == pytest.approx(8, rel=0.2)
    assert values["msdu_edge_alarm", NAME, "blurred"] == 1
    assert values["msdu_edge_events_total", NAME, "blur_started"] == 1
    assert values["msdu_edge_camera_ok", NAME] == 0
    judged = values["msdu_edge_last_frame_timestamp_seconds", NAME]
    assert values["process_start_time_seconds",] < judged
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
