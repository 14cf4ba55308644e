from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def _close_emulated_ports_at_once(monkeypatch):
    """pyserial sleeps 0.3 s after closing a socket, which the emulators do not need."""
    monkeypatch.setattr("serial.urlhandler.protocol_socket.time", SimpleNamespace(sleep=lambda _: None))
