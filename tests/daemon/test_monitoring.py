import http.client
import json

from prometheus_client.parser import text_string_to_metric_families

from scotopic.config.data_folder import data_folder
from scotopic.daemon.monitoring.latency import Latencies
from scotopic.daemon.processes.background import free_port


def test_metrics_and_the_log_tell_what_a_session_did(toy_rig, simulated_bench):
    metrics_port = free_port()
    daemon = simulated_bench(toy_rig, arguments=[f"--metrics-port={metrics_port}"])
    session = daemon.client.acquire(3)["event"].header["session"]
    daemon.client.wait()
    connection = http.client.HTTPConnection("127.0.0.1", metrics_port, timeout=30)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["scotopic_state", "idle"] == 1
    assert values["scotopic_raw_frames_total", "counter"] == 60
    assert values["scotopic_lost_frames_total", "counter"] == 0
    assert values["scotopic_queue_bytes", "total"] == 0
    assert values["scotopic_latency_p99_seconds", "total"] > 0
    lines = map(json.loads, (data_folder("logs") / f"daemon-{daemon.port}.jsonl").read_text().splitlines())
    assert [line["type"] for line in lines if line.get("session") == session] == ["start", "end"]


def test_percentiles_are_never_too_low_and_within_one_percent():
    latencies = Latencies()
    assert latencies.percentile_ms(99) is None
    for latency_ms in range(1, 1001):
        latencies.add(latency_ms / 1000)
    assert 990 <= latencies.percentile_ms(99) <= 990 * 1.01
    assert 500 <= latencies.percentile_ms(50) <= 500 * 1.01
