import numpy as np
import pytest

from scotopic.client import RefusedError
from scotopic.testing import wait_until

FRAMES_PER_CYCLE = 20


def on(messages, topic):
    return [message for message in messages if message.topic == topic]


def test_a_session_publishes_every_frame_between_its_start_and_end(toy):
    with toy.client.subscribe("") as subscriber:
        messages = list(subscriber.session(toy.client.start(cycles=3, notes="<b>first</b>")))
    frames = np.concatenate([message.array for message in on(messages, "raw/counter/frames")])
    assert frames[:, 0].tolist() == list(range(3 * FRAMES_PER_CYCLE))
    results = on(messages, "result/total/sum")
    assert [result.array[0] for result in results] == [sum(range(stop)) for stop in (20, 40, 60)]
    assert [result.header["stop_frame"] for result in results] == [20, 40, 60]
    start, end = (message.header for message in on(messages, "event"))
    assert (start["type"], start["notes"]) == ("start", "<b>first</b>")
    assert (end["type"], end["outcome"], end["safety"]) == ("end", "completed", {"lamp": "safe"})
    assert (end["raw"]["counter"]["frames"], end["raw"]["counter"]["lost"]) == (60, 0)
    assert (end["results"]["total"]["frames"], end["results"]["total"]["skipped"]) == (3, 0)
    required = {"version", "session", "seq", "time_s", "dtype", "shape", "unit", "simulated", "final"}
    assert all(required <= message.header.keys() for message in messages)
    assert not subscriber.missed


def test_no_frame_leaks_from_one_session_into_the_next(toy):
    sessions = set()
    with toy.client.subscribe("result/") as subscriber:
        for _ in range(8):
            sessions.add(session := toy.client.start())
            first = next(message for message in subscriber if message.header["session"] == session)
            assert first.array[0] == sum(range(FRAMES_PER_CYCLE))
            summary = toy.client.stop()
            assert summary["outcome"] == "stopped"
            assert summary["raw"]["counter"]["lost"] == 0
    assert len(sessions) == 8
    assert not subscriber.missed


@pytest.mark.parametrize("topics", [("raw/",), ("raw/", "result/")])
def test_sessions_can_be_read_after_the_next_has_run(toy, topics):
    with toy.client.subscribe(*topics) as subscriber:
        sessions = []
        for _ in range(2):
            sessions.append(toy.client.start(cycles=3))
            toy.client.wait()
        assert [len(list(subscriber.session(session))) for session in sessions] == [3 + 3 * len(topics)] * 2
    assert not subscriber.missed


def test_a_duration_ends_the_session_with_a_whole_cycle(toy):
    toy.client.start(duration_s=0.2)
    summary = toy.client.wait()
    assert summary["outcome"] == "completed"
    assert summary["duration_s"] >= 0.2
    assert summary["raw"]["counter"]["frames"] == summary["cycles"] * FRAMES_PER_CYCLE


def test_a_second_start_is_refused(toy):
    session = toy.start()
    with pytest.raises(RefusedError, match=f"{session} is running; stop it first"):
        toy.client.start()


def test_frames_say_which_settings_they_were_taken_with(toy):
    with toy.client.subscribe("raw/") as subscriber:
        session = toy.start()
        reply = toy.client.set({"counter.gain": 5})
        toy.wait_for_results()
        toy.client.stop()
        blocks = list(subscriber.session(session))
    changed_at = reply["first_frame"]["raw/counter/frames"]
    gains = [block.header["settings"]["counter"]["gain"] for block in blocks]
    assert set(gains) == {1, 5}
    for block, gain in zip(blocks, gains, strict=True):
        assert block.array[0, 0] == block.header["first_frame"] * gain
        assert (gain == 5) == (block.header["first_frame"] >= changed_at)
        assert (gain == 5) == (block.header["settings_revision"] == reply["settings_revision"])
    assert toy.events("setting")[0]["changes"] == {"devices.counter.gain": 5}


def test_results_say_which_settings_they_were_made_with(toy):
    with toy.client.subscribe("result/") as subscriber:
        toy.start()
        toy.client.set({"total.offset": 7})
        result = next(message for message in subscriber if message.header["settings"]["offset"] == 7)
    assert result.array[0] == sum(range(result.header["stop_frame"])) + 7


def test_a_finished_session_is_reconstructed_again_after_a_change(toy):
    before = toy.client.acquire(1)["result/total/sum"]
    with toy.client.subscribe("result/") as subscriber:
        toy.client.set({"total.offset": 1000})
        after = subscriber.receive()
    assert after.array[0] == before.array[0] + 1000
    assert after.header["session"] == before.header["session"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"counter.gain": 101}, "less than or equal to 100"),
        ({"counter.gian": 2}, "did you mean gain"),
        ({"counter.gain": 13}, "counter: refused a gain of 13"),
        ({"lamp.ceiling_percent": 100}, "change it in the rig file"),
        ({"total.offset_file": "elsewhere.txt"}, "change it in the rig file"),
        ({"total.pipeline": "os"}, "change it in the rig file"),
        ({"recording.keep": "results"}, "stop it first"),
        ({"simulated": False}, "no such setting"),
        ({"devices.lamp": {"driver": "counter"}}, "no such setting"),
    ],
)
def test_a_refused_change_leaves_the_session_as_it_was(toy, changes, cause):
    toy.start()
    before = toy.client.rig()
    with pytest.raises(RefusedError, match=cause):
        toy.client.set(changes)
    toy.wait_for_results()
    assert toy.client.rig() == before
    assert toy.client.stop()["faults"] == []


def test_a_late_client_can_ask_for_an_asset(toy):
    toy.start()
    assert toy.client.asset("table").data.tolist() == [0, 1, 2]
    with pytest.raises(RefusedError, match="this session has table"):
        toy.client.asset("../table")


def test_frames_that_the_device_drops_are_counted(toy, assert_counts_add_up):
    toy.world.inject("counter", "skips")
    toy.start()
    summary = toy.client.stop()
    assert summary["raw"]["counter"]["lost"] == 3
    assert "it stumbled" in toy.events("loss")[0]["message"]
    assert_counts_add_up(summary)


def test_a_slow_reconstruction_is_skipped_and_every_frame_still_counts(toy):
    toy.client.set({"total.reconstruct_s": 0.4})
    messages = toy.client.acquire(50)
    end = messages["event"].header
    assert end["raw"]["counter"]["lost"] == 0
    assert end["results"]["total"]["skipped"] > 0
    assert end["results"]["total"]["skipped"] + end["results"]["total"]["frames"] == 50
    assert messages["result/total/sum"].array[0] == sum(range(50 * FRAMES_PER_CYCLE))


def test_an_overflowing_queue_is_a_counted_gap(toy, assert_counts_add_up):
    toy.client.set({"total.accumulate_s": 0.2, "sequence.frame_words": 12_000})
    toy.start()
    wait_until(lambda: toy.events("loss"))
    live = toy.client.status()["session"]["raw"]["counter"]
    assert live["consumers"]["total"]["queued_bytes"] <= 4e6
    summary = toy.client.stop()
    assert summary["raw"]["counter"]["lost"] >= live["lost"] > 0
    assert "total was too slow" in toy.events("loss")[0]["message"]
    assert_counts_add_up(summary)


def test_a_frozen_subscriber_costs_only_itself_and_is_told(toy_rig, simulated_bench):
    client = simulated_bench(
        toy_rig, {"sequence.frame_words": 5_000, "daemon.subscriber_queue_mb": 20}
    ).client
    with client.subscribe("raw/") as frozen:
        session = client.start(cycles=100)
        assert client.wait()["raw"]["counter"]["lost"] == 0
        arrived = len(list(frozen.session(session)))
    # The daemon held 10 blocks for it, and its own queue and the sockets' buffers hold the rest.
    assert arrived < 120
    assert arrived + frozen.missed["raw/counter/frames"] == 200


def test_a_subscriber_that_lost_the_end_event_still_sees_the_session_end(toy):
    toy.client.set({"total.padding_words": 30_000})
    with toy.client.subscribe() as frozen:
        session = toy.client.start(cycles=650)
        published = toy.client.wait()["results"]["total"]["frames"]
        *results, end = [
            message for message in frozen.session(session) if message.header.get("type") != "start"
        ]
    assert end.header["type"] == "end"
    assert 0 < frozen.missed["result/total/sum"] == published - len(results)


def test_a_subscriber_keeps_receiving_when_messages_grow(toy):
    with toy.client.subscribe("raw/") as subscriber:
        for frame_words, cycles in ((2, 30), (12_000, 3)):
            toy.client.set({"sequence.frame_words": frame_words})
            blocks = list(subscriber.session(toy.client.start(cycles=cycles)))
            assert len(blocks) == 2 * cycles


def test_subscribers_may_come_and_go_at_any_time(toy):
    toy.start()
    for _ in range(100):
        toy.client.subscribe("").close()
    assert toy.client.stop()["faults"] == []


def test_latest_only_gives_the_newest_and_counts_the_rest(toy):
    with toy.client.subscribe("result/", latest_only=True) as subscriber:
        toy.client.start(cycles=30)
        first = subscriber.receive()
        toy.client.wait()
        later = [first]
        while later[-1].header["cycle"] < 29:
            later.append(subscriber.receive())
    assert len(later) < 10
    assert len(later) + subscriber.missed["result/total/sum"] == 30 - first.header["cycle"]
