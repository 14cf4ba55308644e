"""The order of changes, what waits, and what a late client is told."""

import json
from concurrent.futures import ThreadPoolExecutor

from scotopic.client import Client
from scotopic.config.rig_file import load_rig
from scotopic.daemon.cli.status_text import summary_lines
from scotopic.daemon.processes.background import free_port
from scotopic.daemon.supervisor.consumers import CALL_S
from scotopic.testing import wait_until


def test_the_last_value_wins_and_a_waiting_one_is_in_view(toy):
    toy.start()
    toy.world.inject("counter", "scanning")
    toy.wait_for_results()
    asked = [{"devices.counter.gain": 20, "pipelines.total.offset": 5}, {"devices.counter.gain": 1}]
    asked.append({"pipelines.total.offset": 6})
    with ThreadPoolExecutor() as pool, toy.client.subscribe("raw/") as subscriber:
        for changes in asked:
            pool.submit(toy.client.set, changes)
            wait_until(lambda changes=changes: changes.items() <= toy.client.status()["pending"].items())
        toy.world.repair()
        wait_until(lambda: not toy.client.status()["pending"])
        revision = toy.client.status()["settings_revision"]
        for block in subscriber:
            assert block.header["settings"]["counter"]["gain"] == 1
            if block.header["settings_revision"] == revision:
                break
    rig = toy.client.rig()
    assert (rig["devices"]["counter"]["gain"], rig["pipelines"]["total"]["offset"]) == (1, 6)


def test_a_pipelines_change_does_not_wait_for_the_bench_and_is_not_undone_by_it(toy):
    toy.start()
    toy.world.inject("counter", "scanning")
    toy.wait_for_results()
    with ThreadPoolExecutor() as pool:
        pool.submit(toy.client.set, {"counter.gain": 2})
        wait_until(lambda: toy.client.status()["pending"])
        assert toy.client.set({"total.offset": 3})["applied"]
        toy.world.repair()
    toy.wait_for_results()
    assert toy.client.latest()["result/total/sum"].header["settings"]["offset"] == 3


def test_a_pipeline_that_kept_failing_returns_with_the_next_change_and_owns_its_loss(toy):
    toy.start(record=True)
    toy.client.set({"total.label": "crash"})
    wait_until(lambda: any("stays down" in fault["message"] for fault in toy.events("fault")))
    toy.client.set({"total.label": ""})
    toy.wait_for_results()
    summary = toy.client.stop()
    assert 'the plug-in toy_bench:\n  File "' in summary["faults"][0]
    assert "This is a bug" not in json.dumps(summary)
    for text in (toy.events("end")[0]["message"], "\n".join(summary_lines(summary))):
        assert "lost to total (every frame that was read reached recorder)" in text
    assert "total had failed" in toy.events("loss")[-1]["message"]


def test_a_change_is_kept_after_a_guardian_was_replaced(toy):
    toy.client.acquire(1)
    toy.process("guardian lamp").kill()
    wait_until(lambda: toy.events("recovered"))
    assert toy.client.set({"counter.gain": 5})["applied"]
    assert toy.client.acquire(1)["result/total/sum"].array[0] == 5 * sum(range(20))


def test_a_session_waits_for_a_slow_redraw_of_the_last_result(toy):
    toy.client.acquire(1)
    toy.client.set({"total.reconstruct_s": CALL_S + 2})
    toy.client.set({"total.reconstruct_s": 0})
    with ThreadPoolExecutor() as pool:
        given_up = pool.submit(toy.client.start)
        wait_until(lambda: toy.client.status()["state"] == "starting")
        assert toy.client.stop()["outcome"] == "stopped"
        given_up.exception()
    assert toy.client.acquire(1)["event"].header["faults"] == []


def test_a_late_client_gets_the_last_result(toy):
    last = toy.client.acquire(3)["result/total/sum"]
    latest = toy.client.latest("result/")
    assert list(latest) == [last.topic]
    assert (latest[last.topic].header, latest[last.topic].array) == (last.header, last.array)
    assert toy.client.latest("truth/") == {}


def test_a_replay_that_stays_takes_changes_on_top_of_the_recorded_ones(toy, launch):
    toy.start(record=True)
    toy.client.set({"total.padding_words": 2})
    toy.wait_for_results()
    (recording,) = toy.client.stop()["recording"]["files"]
    port = free_port()
    launch("replay", recording, "--stay", "--speed=max", "--port", port)
    replay = Client(port, timeout_s=60)
    wait_until(lambda: replay.status()["summary"])
    replay.set({"total.offset": 4})
    wait_until(lambda: replay.latest()["result/total/sum"].header["settings"]["offset"] == 4)
    assert replay.latest()["result/total/sum"].array.shape == (3,)


def test_a_path_on_the_command_line_starts_at_the_working_folder(toy_rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig = load_rig(toy_rig, {"total.offset_file": "offset.txt"})
    assert rig.pipelines["total"].offset_file == tmp_path / "offset.txt"
