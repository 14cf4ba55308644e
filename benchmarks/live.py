"""The daemon's rates, latency and memory, through `scotopic run` and `scotopic replay`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from usage import usage

from scotopic.client.recording import Recording
from scotopic.daemon.processes.background import free_port

FULL_SIZE = [
    "--set=scene.width_px=4128",
    '--set=pipelines={"best": {"pipeline": "integral", "depths_mm": [450, 530, 610]}}',
]
BRIGHT_WALL = [
    f"--set={change}"
    for change in (
        *("laser.rate_hz=80000000", "sequence.gate_start_ns=2.0", "sequence.gate_stop_ns=12.0"),
        *("scene.target=wall", "scene.wall_range_m=1.0", "scene.attenuation_per_m=0.1"),
        *("scene.brightness=0.125", "spad.dead_time_ns=1.0", "spad.code_count=160", "spad.sync_divider=2"),
    )
]
"""Over 20 million T3 records a second."""
SUBSCRIBER = """
import sys, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(sys.argv[2])
for offset in (1, 2):
    socket.connect(f"tcp://127.0.0.1:{int(sys.argv[1]) + offset}")
socket.recv_multipart()
print(flush=True)
while True:
    socket.recv_multipart(copy=False)
"""


def run(title, *arguments, subscribers=(), freeze=False):
    port = free_port()
    listeners = [
        psutil.Popen([sys.executable, "-c", SUBSCRIBER, str(port), topic], stdout=subprocess.PIPE)
        for topic in subscribers
    ]
    command = [sys.executable, "-m", "scotopic.daemon", *map(str, arguments), "--json", f"--port={port}"]
    daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        for listener in listeners if freeze else ():
            listener.stdout.readline()
            listener.suspend()
        samples = []
        while daemon.poll() is None:
            samples.append((time.monotonic(), usage(daemon.pid)))
            time.sleep(0.5)
    finally:
        for process in (*listeners, daemon):
            process.kill()
    summary = json.loads(daemon.stdout.read())
    report(title, summary, samples[:-6])  # The last ones see the daemon leaving.
    return summary


def report(title, summary, samples):
    duration_s = summary["duration_s"]
    print(f"{title}: {summary['outcome']} in {duration_s:.2f} s {' '.join(summary['faults'])}")
    for name, raw in summary["raw"].items():
        print(f"  {name}: {raw['frames']:,} frames, {raw['frames'] / duration_s:,.1f}/s, {raw['lost']} lost")
    for name, result in summary["results"].items():
        rate = f"{result['frames'] / duration_s:.2f}/s, {result['skipped']} skipped"
        print(
            f"  {name}: {rate}, latency p50 {result['latency_p50_ms']} ms, p99 {result['latency_p99_ms']} ms"
        )
    if len(samples) > 20:
        (start_s, early), (end_s, late) = samples[len(samples) // 3], samples[-1]
        peak_mb = max(sample.memory_mb for _, sample in samples)
        cores = (late.cpu_s - early.cpu_s) / (end_s - start_s)
        memory = (
            f"{early.memory_mb:.0f} MB a third in, {late.memory_mb:.0f} MB at the end, {peak_mb:.0f} MB peak"
        )
        print(f"  {cores:.2f} cores; {memory}", flush=True)


def recorded(full_rate):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "full-rate.mcap"
        summary = run("recorded", *full_rate, "--record", path)
        with Recording(path) as recording:
            frames = len(recording.array("raw/spad/frames"))
        gb_per_hour = summary["recording"]["written_bytes"] / summary["duration_s"] * 3600 / 1e9
        print(f"  the file holds {frames:,} frames, {gb_per_hour:.0f} GB an hour")
        run("replayed flat out", "replay", path, "--speed=max")


def main():
    cases = {
        "plain": lambda: run("sim-lidar-max", *full_rate),
        "frozen": lambda: run("with a frozen subscriber", *full_rate, subscribers=[""], freeze=True),
        "subscribers": lambda: run(
            "with ten subscribers to results", *full_rate, subscribers=["result/"] * 10
        ),
        "recorded": lambda: recorded(full_rate),
        "lidar": lambda: run("sim-lidar", "run", "sim-lidar", "--frames=100"),
        "large": lambda: run("sim-lidar-large", "run", "sim-lidar-large", full_rate[-1]),
        "scanned": lambda: run("sim-lidar-scanned", "run", "sim-lidar-scanned", full_rate[-1]),
        "bright-scan": lambda: run(
            "a bright wall, scanned", "run", "sim-lidar-scanned", full_rate[-1], *BRIGHT_WALL
        ),
        "single-pixel": lambda: [
            run(rig, "run", rig, "--frames=20") for rig in ("sim-single-pixel", "sim-single-pixel-random")
        ],
        "single-pixel-video": lambda: [
            run("sim-single-pixel-video", *video),
            run("the same at 128x128", *video, "--set=sequence.size=128", "--set=sequence.count=328"),
        ],
        "integral": lambda: run("sim-integral", "run", "sim-integral", "--frames=3"),
        "full-size": lambda: run(
            "sim-integral at full size", "run", "sim-integral", "--frames=2", *FULL_SIZE
        ),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--duration", type=float, default=60.0, help="seconds of each full-rate run")
    options = parser.parse_args()
    full_rate = ["run", "sim-lidar-max", f"--duration={options.duration}"]
    video = ["run", "sim-single-pixel-video", f"--duration={options.duration}"]
    for name in options.cases or cases:
        cases[name]()


if __name__ == "__main__":
    main()
