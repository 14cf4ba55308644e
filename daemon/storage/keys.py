"""CURVE keys: the daemon's own, and who may watch, control or work for it."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import zmq

from scotopic.client.connection import KEY_FORMAT_VERSION
from scotopic.config.data_folder import data_folder
from scotopic.config.errors import ScotopicError

Role = Literal["watch", "control", "worker"]
_Result = TypeVar("_Result")
_PATIENCE_S = 1.0


class KeyRing:
    """It reads its file on every use, so a revoked key stops working in a running daemon."""

    def __init__(self) -> None:
        self.path = data_folder("keys") / "keys.json"

    def clients(self) -> dict[str, Role]:
        return {name: client["role"] for name, client in self._read()["clients"].items()}

    def server_secret(self) -> bytes:
        stored = self._read()
        if not stored["clients"]:
            raise ScotopicError("listening on a network needs keys; make one with `scotopic keys NAME`")
        return str(stored["server"]["secret"]).encode()

    def role_of(self, public_key: str) -> Role | None:
        roles: dict[str, Role] = {
            client["public"]: client["role"] for client in self._read()["clients"].values()
        }
        return roles.get(public_key)

    def issue(self, name: str, role: Role, key_file: Path) -> None:
        """Write a new client's key file. The daemon keeps only its public half."""
        stored = self._read()
        if name in stored["clients"] or key_file.exists():
            taken = f"a key named {name!r}" if name in stored["clients"] else str(key_file)
            raise ScotopicError(
                f"{taken} exists already; choose another name, or revoke and delete the old one"
            )
        pair = _new_pair()
        _write_private(
            key_file, {"version": KEY_FORMAT_VERSION, **pair, "server": stored["server"]["public"]}
        )
        stored["clients"][name] = {"public": pair["public"], "role": role}
        self._write(stored)

    def revoke(self, name: str) -> None:
        stored = self._read()
        if stored["clients"].pop(name, None) is None:
            raise ScotopicError(f"there is no key named {name!r}; `scotopic keys` lists them")
        self._write(stored)

    def _read(self) -> dict[str, Any]:
        if not self.path.exists():
            return {"version": KEY_FORMAT_VERSION, "server": _new_pair(), "clients": {}}
        try:
            return dict(json.loads(_in_turn(self.path.read_bytes)))
        except ValueError as error:
            raise ScotopicError(f"{self.path} is damaged; delete it and issue the keys again") from error

    def _write(self, stored: dict[str, Any]) -> None:
        draft = self.path.with_suffix(".part")
        _write_private(draft, stored)
        _in_turn(lambda: draft.replace(self.path))


def _in_turn(use: Callable[[], _Result]) -> _Result:
    """Windows lets nobody replace a file while it is being read, or read it while it is being replaced."""
    deadline_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:
        with suppress(PermissionError):
            return use()
        time.sleep(0.005)
    return use()


def _new_pair() -> dict[str, str]:
    public, secret = zmq.curve_keypair()
    return {"public": public.decode(), "secret": secret.decode()}


def _write_private(path: Path, content: dict[str, Any]) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(content, file, indent=2)
