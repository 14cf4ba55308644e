"""Our side: `scotopic run` with the LiDAR sequence, a worker, the gateway and a plain SUB socket."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zmq
from peers.rows.stream.work import CYCLES, DEADLINE_MS, Stream, first_to_last
from peers.timing import Timed

from scotopic.client.connection import LOOPBACK, PortOffset
from scotopic.client.wire import decode
from scotopic.daemon.processes.background import free_port

ENTRY_POINTS = """
[scotopic.driver_settings]
stored-frames = peers.stream_plugin:StoredFramesSettings
[scotopic.drivers]
stored-frames = peers.stream_plugin:StoredFrames
[scotopic.pipeline_settings]
histogram = scotopic.config.settings:PipelineSettings
[scotopic.pipelines]
histogram = peers.stream_plugin:HistogramPipeline
"""
RIG = """
bench = "lidar"
devices.spad = {{ driver = "stored-frames", bin_width_ps = 55.0 }}
sequence = {{ laser_rate_hz = 20e6, sync_offset_ps = 0.0, frames_per_cycle = {cycle_frames} }}
pipelines.histogram.pipeline = "histogram"
"""


def run(stream: Stream, folder: Path) -> Timed:
    """The quickest of as many runs as the peer has tunings."""
    plugin = folder / "stream-0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: stream\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text(ENTRY_POINTS)
    (folder / "rig.toml").write_text(RIG.format(cycle_frames=stream.cycle_frames))
    np.save(folder / "blocks.npy", stream.blocks)
    return min((session(folder) for _ in range(3)), key=lambda each: each.seconds)


def session(folder: Path) -> Timed:
    np.save(folder / "counted.npy", np.zeros(1, np.int64))
    port = free_port()
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(folder)]),
        "SCOTOPIC_HOME": str(folder),
    }
    command = [sys.executable, "-m", "scotopic.daemon", "run", folder / "rig.toml", "--no-record", "--json"]
    command += [f"--frames={CYCLES}", f"--port={port}"]

    def results(socket: zmq.Socket) -> Iterator[np.ndarray]:
        for _ in range(CYCLES):
            yield decode([part.buffer for part in socket.recv_multipart(copy=False)]).array

    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.rcvtimeo, socket.reconnect_ivl = DEADLINE_MS, 10
        socket.subscribe("result/")
        socket.connect(f"tcp://{LOOPBACK}:{port + PortOffset.RESULTS}")
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as daemon:
            try:
                return first_to_last(results(socket))
            finally:
                daemon.terminate()
