"""Makes an output file appear whole or not at all."""

import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from scotopic.client.recording_part import Part
from scotopic.config.durable import sync_file, sync_folder
from scotopic.config.errors import InputError

_PHOTOGRAPHS = (".png", ".jpg", ".tif", ".tiff", ".gif")
"""Of the files in an input folder, those that both an input and an output can be."""


def check_destination(path: Path, suffixes: Collection[str], *inputs: str | Path) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: this kind of file cannot be written; end the name in one of {' '.join(suffixes)}"
        )
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    with _failure_explained(path):
        check_replaceable(path, *inputs)
        tempfile.TemporaryFile(dir=path.parent).close()


def check_replaceable(path: Path, *inputs: str | Path) -> None:
    """Files are compared, and not their names, so a link or another spelling hides nothing."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another name")
    for source in map(Path, inputs):
        files = source.iterdir() if source.is_dir() else [source]
        for file in (file for file in files if file == source or file.suffix.lower() in _PHOTOGRAPHS):
            if file.exists() and path.samefile(file):
                raise InputError(f"{path}: is also an input, and would be overwritten; choose another name")
    if (part := Part(path)).first or (part.size and part.has_head):
        raise InputError(f"{path}: is a recording, and would be overwritten; choose another name")


@contextmanager
def replacing(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """Gives a hidden name beside `path`, or in `folder`, which takes its place once it is on the disk."""
    partial = (folder or path.parent) / f".{secrets.token_hex(6)}.partial"
    try:
        with _failure_explained(path):
            yield partial
            with partial.open("r+b") as file:
                sync_file(file)
            check_replaceable(path)
            partial.replace(path)
            sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _failure_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = " ".join((error.strerror or str(error)).split())[:120]
        raise InputError(
            f"{path}: cannot be written ({reason}); check the free space and permissions"
        ) from None
