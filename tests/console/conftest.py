import subprocess
import sys
from contextlib import contextmanager

import pytest


@contextmanager
def _console_process(port, *arguments):
    command = [sys.executable, "-m", "scotopic.daemon", "console", f"--port={port}", "--tethered", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == f"console: http://127.0.0.1:{port + 3}/\n"
            yield process
            said = process.communicate(timeout=60)[1]
            assert "Traceback" not in said, said
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.fixture(scope="session")
def console_process():
    """Runs `scotopic console` by itself, and checks that it leaves cleanly when its input closes."""
    return _console_process
