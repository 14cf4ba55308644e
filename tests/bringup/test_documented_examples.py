"""Runs the scripts in examples/ and the manual's Python blocks against one simulated LiDAR bench.

Each block that imports scotopic or zmq runs by itself, in an empty folder:
- The default ports lead to the test's daemon, and any other address is refused.
- A "NAME.mcap" that it opens as a `Recording`, or from the `Library`, exists.
- If it only listens, sessions are run for it. An endless loop must print, and is stopped after some lines.
- Its `test_` functions are called with a `simulated_bench`.
- `<!-- not run: REASON -->` on the line above it exempts it.
"""

import itertools
import json
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import zmq

from scotopic.client import Message
from scotopic.client.connection import DEFAULT_PORT
from scotopic.client.wire import encode
from scotopic.config.data_folder import data_folder
from scotopic.config.overrides import flattened
from scotopic.daemon.processes.background import background_daemon
from scotopic.testing import wait_until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
FENCE = re.compile(r"(<!-- not run: [^\n]+ -->\s*\n)? *```python\n(.*?) *```", re.DOTALL)
MAX_PRINTS = 30


def documented_blocks():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = page.read_text(encoding="utf-8")
        for match in FENCE.finditer(text):
            if not match[1] and re.search(r"(?m)^ *(from|import) .*\b(scotopic|zmq)\b", match[2]):
                lines_before = text.count("\n", 0, match.start(2))
                code = "\n" * lines_before + textwrap.dedent(match[2])
                yield pytest.param(page, code, id=f"{page.relative_to(ROOT).as_posix()}:{lines_before}")


@pytest.fixture(scope="module")
def shared_daemon():
    with background_daemon("sim-lidar") as daemon:
        daemon.client.acquire(3, record="documented.mcap")
        yield daemon, daemon.client.rig()


@pytest.fixture
def daemon(shared_daemon):
    """Idle, with the settings that it started with."""
    daemon, rig = shared_daemon
    yield daemon
    daemon.client.stop()
    before, after = flattened(rig), flattened(daemon.client.rig())
    if changed := {key: value for key, value in before.items() if after[key] != value}:
        daemon.client.set(changed)


@contextmanager
def sessions_running(client):
    done = threading.Event()

    def run():
        while not done.is_set():
            client.acquire(3)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            done.set()
        running.result()


def redirect_default_ports(monkeypatch, port):
    connect = zmq.Socket.connect

    def redirected(socket, address):
        if not address.startswith("inproc:"):
            host, _, number = address.removeprefix("tcp://").rpartition(":")
            offsets = [int(number) - base for base in (DEFAULT_PORT, port) if 0 <= int(number) - base < 3]
            assert host in ("127.0.0.1", "localhost"), f"{address} is not the test's daemon"
            assert offsets, f"{address} is not on the default ports"
            address = f"tcp://127.0.0.1:{port + offsets[0]}"
        return connect(socket, address)

    monkeypatch.setattr(zmq.Socket, "connect", redirected)


class EnoughPrinted(BaseException):
    pass


@pytest.mark.parametrize(("page", "code"), list(documented_blocks()))
def test_a_block_of_the_manual_runs(page, code, daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    redirect_default_ports(monkeypatch, daemon.port)
    for name in re.findall(r'"([\w-]+\.mcap)"', code) if re.search("Recording|Library", code) else ():
        shutil.copy(next(data_folder("").rglob("documented.mcap")), name)
    prints = itertools.count(1)

    def limited_print(*values, **options):
        print(*values, **options)
        if next(prints) >= MAX_PRINTS:
            raise EnoughPrinted

    names = {"__name__": "__main__", "print": limited_print}
    only_listens = re.search(r"[Ss]ubscribe|zmq\.SUB", code) and not re.search(r"\.(start|acquire)\(", code)
    with sessions_running(daemon.client) if only_listens else nullcontext(), suppress(EnoughPrinted):
        exec(compile(code, page, "exec"), names)
    for test in [value for name, value in names.items() if name.startswith("test_")]:
        test(simulated_bench=lambda *rig: daemon)


def test_the_scan_sees_more_light_at_each_step(daemon):
    command = [sys.executable, EXAMPLES / "scan.py", str(daemon.port)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=200, check=True).stdout
    low, middle, high = map(int, re.findall(r"(\d+) echo photons", printed))
    assert low < middle < high


@pytest.fixture(scope="module", params=["python", "node"])
def subscriber_command(request, tmp_path_factory):
    if request.param == "python":
        return [sys.executable, EXAMPLES / "subscriber.py"]
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("node and npm are not installed")
    folder = tmp_path_factory.mktemp("node")
    for name in ("package.json", "subscriber.mjs"):
        shutil.copy(EXAMPLES / name, folder)
    options = ["--prefer-offline", "--no-audit", "--no-fund", "--fetch-retries=0", "--fetch-timeout=30000"]
    done = subprocess.run(
        [shutil.which("npm"), "install", *options], cwd=folder, capture_output=True, timeout=200
    )
    if done.returncode:
        pytest.skip(f"npm could not install zeromq: {done.stderr[:200]!r}")
    return [shutil.which("node"), folder / "subscriber.mjs"]


@contextmanager
def listening(command, port, log):
    with log.open("w") as output, subprocess.Popen([*command, str(port)], stdout=output) as process:
        try:
            yield
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_subscriber_follows_a_session(subscriber_command, daemon, tmp_path):
    log = tmp_path / "printed.txt"
    with listening(subscriber_command, daemon.port, log):
        daemon.client.start()
        pattern = r"result/pooled/depth_m #\d+ \[32, 32\] max (\d\.\d+) m\n"
        farthest_m = float(wait_until(lambda: re.search(pattern, log.read_text()))[1])
        daemon.client.stop()
    assert 1.5 < farthest_m < 3.5
    assert log.read_text().splitlines()[-1].startswith("session ")


def test_a_subscriber_reports_gaps(subscriber_command, tmp_path):
    log = tmp_path / "printed.txt"
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.rcvtimeo, socket.linger = 60_000, 0
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        with listening(subscriber_command, port - 1, log):
            assert {socket.recv(), socket.recv()} == {b"\x01result/", b"\x01event"}
            for seq in (4, 5, 8):
                array = np.array([[np.nan, -1, seq]], np.float32)
                socket.send_multipart(encode(Message("result/a/b", {"seq": seq, "unit": "m"}, array)))
            end = {
                "seq": 0,
                "type": "end",
                "outcome": "completed",
                "next_seq": {"result/a/b": 10, "raw/c/d": 3},
            }
            socket.send_multipart([b"event", json.dumps(end).encode(), b""])
    assert log.read_text().splitlines() == [
        "result/a/b #4 [1, 3] max 4.000 m",
        "result/a/b #5 [1, 3] max 5.000 m",
        "gap: missed 2 of result/a/b",
        "result/a/b #8 [1, 3] max 8.000 m",
        "gap: missed 1 of result/a/b",
        "session completed",
    ]
