"""How long an operator waits, with warm kernel caches and empty ones, and what an idle daemon costs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import zmq
from usage import usage

from scotopic.client.connection import new_socket
from scotopic.daemon.processes.background import background_daemon, free_port

SCOTOPIC = str(Path(sys.executable).with_name("scotopic"))
RIGS = ("sim-lidar", "sim-lidar-max", "sim-single-pixel", "sim-integral")
DEFAULT_RESULTS = {
    "sim-lidar": "result/pooled/depth_m",
    "sim-single-pixel": "result/unrolled/image",
    "sim-integral": "result/best/all_in_focus",
}


def command_s(*arguments):
    started_s = time.perf_counter()
    subprocess.run([SCOTOPIC, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started_s


def first_frame_s(port, *arguments, topic="raw/", variables=None):
    with new_socket(zmq.SUB) as subscriber:
        subscriber.subscribe(topic)
        subscriber.rcvtimeo = 300_000
        for offset in (1, 2):
            subscriber.connect(f"tcp://127.0.0.1:{port + offset}")
        time.sleep(0.1)
        started_s = time.perf_counter()
        command = [SCOTOPIC, *arguments, "--frames=1", f"--port={port}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=variables):
            subscriber.recv_multipart()
            return time.perf_counter() - started_s


def show_first_images():
    for rig, topic in DEFAULT_RESULTS.items():
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold_s, warm_s = (
                first_frame_s(free_port(), "run", rig, topic=topic, variables=variables) for _ in range(2)
            )
        print(f"run {rig}, to its first image: {cold_s:.1f} s with an empty cache, then {warm_s:.1f} s")


def show(title, measure, repeats, target_s):
    print(
        f"{title}: {statistics.median(measure() for _ in range(repeats)):.2f} s (target {target_s} s)",
        flush=True,
    )


def main():
    show("--help", lambda: command_s("--help"), 9, 0.3)
    for rig in RIGS:
        show(f"run {rig}, to its first frame", lambda rig=rig: first_frame_s(free_port(), "run", rig), 3, 3)
    show_first_images()
    for rig in RIGS:
        with background_daemon(rig, arguments=["--console"]) as daemon:

            def start_s(daemon=daemon):
                waited_s = first_frame_s(daemon.port, "start")
                daemon.client.stop()
                return waited_s

            start_s()
            time.sleep(3)
            show(f"start on {rig}, to its first frame", start_s, 5, 0.3)
            show("  status", lambda daemon=daemon: command_s("status", "--port", daemon.port), 5, 0.3)
            before = usage(daemon.process.pid)
            time.sleep(10)
            after = usage(daemon.process.pid)
            print(f"  idle with its console: {(after.cpu_s - before.cpu_s) / 10:.1%} of a core (target 2%)")


if __name__ == "__main__":
    main()
