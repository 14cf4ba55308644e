"""Makes an output file appear whole or not at all."""

import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from scotopic.config.errors import InputError


def check_destination(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: this kind of file cannot be written; end the name in one of {' '.join(suffixes)}"
        )
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    with _failure_explained(path):
        tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden name beside `path`, which takes its place if all goes well."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with _failure_explained(path):
            yield partial
            partial.replace(path)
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
