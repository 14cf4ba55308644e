"""Searches a data folder of 500 and of 5,000 recordings, as a function and as a command."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

from scotopic.client.library import Library
from scotopic.client.recording import Recording
from scotopic.client.wire import encode
from scotopic.config.overrides import with_changes
from scotopic.daemon.library.thumbnails import thumbnail
from scotopic.daemon.processes.background import free_port
from scotopic.daemon.recording import RecordingWriter

SCOTOPIC = [sys.executable, "-m", "scotopic.daemon"]
TERMS = ["tank", "delay_ps=12000:12100"]


def fill(library: Library, count: int) -> None:
    """Copies of one real session, each with notes and a setting of its own."""
    original = library.folder.parent / "original.mcap"
    session = ["run", "sim-lidar", "--frames=1", "--set=pooled.method=xcorr", f"--record={original}"]
    subprocess.run([*SCOTOPIC, *session, f"--port={free_port()}"], check=True, capture_output=True)
    start, *rest = Recording(original).messages("session/", "result/pooled/depth_m", "event")
    for number in range(count):
        rig = with_changes(start.header["rig"], {"delayer.delay_ps": 10_000 + number})
        header = {**start.header, "rig": rig, "notes": f"{'tank' if number % 2 else 'air'} {number}"}
        writer = RecordingWriter(library.folder / f"{number}.mcap", file_limit_bytes=1e9, reserve_bytes=0)
        for message in (replace(start, header=header), *rest):
            writer.write(encode(message))
        writer.close()


def seconds(work) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def measure(count: int) -> None:
    fill(library := Library(), count)
    command = [*SCOTOPIC, "recordings", *TERMS]
    figures = {
        "first search": seconds(lambda: library.find(*TERMS)),
        "later search": seconds(lambda: library.find(*TERMS)),
        "command": seconds(lambda: subprocess.run(command, check=True, capture_output=True)),
        "12 new thumbnails": seconds(lambda: [thumbnail(library.folder / f"{n}.mcap") for n in range(12)]),
    }
    print(f"{count:,} recordings: " + ", ".join(f"{name} {value:.2f} s" for name, value in figures.items()))


for count in (500, 5000):
    with tempfile.TemporaryDirectory() as home:
        os.environ["SCOTOPIC_HOME"] = home
        measure(count)
