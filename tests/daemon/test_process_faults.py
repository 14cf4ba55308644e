"""Each of the daemon's processes is killed or frozen in a session."""

import pytest

from scotopic.client import RefusedError
from scotopic.client.recording import Recording
from scotopic.simulators import make_emulator
from scotopic.testing import wait_until


@pytest.mark.parametrize(
    ("harm", "cause"), [("kill", "ended unexpectedly"), ("terminate", "ended"), ("suspend", "frozen")]
)
def test_a_worker_is_restarted_while_acquisition_goes_on(
    toy, assert_counts_add_up, wait_until_gone, harm, cause
):
    with toy.client.subscribe("result/") as subscriber:
        session = toy.start()
        worker = toy.process("worker total")
        getattr(worker, harm)()
        wait_until(lambda: toy.events("recovered"))
        toy.wait_for_results()
        summary = toy.client.stop()
        assert len(list(subscriber.session(session))) == summary["results"]["total"]["frames"]
    assert not subscriber.missed, "seq must go on across the restart"
    (fault,) = toy.events("fault")
    assert (fault["part"], fault["fatal"]) == ("worker total", False)
    assert cause in fault["problem"] or "connection broke" in fault["problem"]
    assert summary["outcome"] == "stopped"
    assert summary["raw"]["counter"]["lost"] > 0
    assert_counts_add_up(summary)
    wait_until_gone([worker])


def test_an_error_in_a_pipeline_is_named_and_survived(toy):
    toy.start()
    cycle = toy.client.status()["session"]["cycles"] + 50
    toy.client.set({"total.crash_at_cycle": cycle})
    wait_until(lambda: toy.events("recovered"))
    assert "ZeroDivisionError: told to crash" in toy.events("fault")[0]["message"]
    assert toy.client.status()["state"] == "running"


@pytest.mark.parametrize(
    ("label", "harm"),
    [
        ("acquisition", "kill"),
        ("acquisition", "suspend"),
        ("recorder", "kill"),
        ("recorder", "suspend"),
        ("gateway", "kill"),
        ("guardian lamp", "kill"),
        ("guardian lamp", "suspend"),
    ],
)
def test_losing_a_process_ends_the_session_safely(toy, assert_counts_add_up, wait_until_gone, label, harm):
    lamp = make_emulator(toy.world, "lamp")
    with toy.client.subscribe("event") as subscriber:
        session = toy.start(record=True)
        assert not lamp.is_safe()
        path = wait_until(lambda: toy.client.status()["session"]["recording"])["files"][0]
        wait_until(lambda: toy.client.status()["session"]["duration_s"] > 1)
        victim = toy.process(label)
        getattr(victim, harm)()
        events = [message.header for message in subscriber.session(session)]
    fault, end = next(event for event in events if event["type"] == "fault"), events[-1]
    assert fault["part"] == label
    assert fault["advice"]
    assert (end["outcome"], end["safety"]) == ("fault", {"lamp": "safe"})
    assert lamp.is_safe()
    assert toy.client.wait()["faults"]
    assert toy.client.status()["state"] == "fault"
    assert_counts_add_up(end)
    wait_until_gone([victim])
    with Recording(path) as recording:
        recorded = len(recording.array("raw/counter/frames"))
        assert recording.cut_short == (label == "recorder")
        assert label == "recorder" or recorded == end["raw"]["counter"]["consumers"]["recorder"]["delivered"]
    toy.assert_next_session_works()


def test_losing_the_simulator_is_survived(toy):
    toy.start()
    toy.process("simulator").kill()
    assert toy.client.wait()["faults"][0].startswith("simulator:")
    toy.assert_next_session_works()


@pytest.mark.parametrize(
    ("fault", "cause"), [("unplugged", "is unplugged. Plug it in."), ("hung", "while counting")]
)
def test_a_failing_device_is_named(toy, fault, cause):
    toy.start()
    toy.client.set({"sequence.hung_after_s": 1.5})
    toy.world.inject("counter", fault)
    summary = toy.client.wait()
    assert summary["outcome"] == "fault"
    assert summary["faults"][0].startswith("counter:")
    assert cause in summary["faults"][0]
    assert make_emulator(toy.world, "lamp").is_safe()
    assert cause in toy.client.status()["devices"]["counter"]["health"]
    toy.assert_next_session_works()


def test_a_stop_does_not_wait_for_a_hung_device(toy):
    toy.start()
    toy.world.inject("counter", "hung")
    hung_at_s = toy.client.status()["session"]["duration_s"]
    wait_until(lambda: toy.client.status()["session"]["duration_s"] > hung_at_s + 1)
    assert toy.client.stop()["outcome"] == "stopped"
    assert "gave up waiting for counter" in toy.events("warning")[-1]["message"]
    toy.assert_next_session_works()


def test_a_start_says_which_device_is_missing(toy):
    toy.world.inject("counter", "unplugged")
    for _ in range(2):
        with pytest.raises(RefusedError, match="counter: is unplugged"):
            toy.client.acquire(1)
    toy.assert_next_session_works()
