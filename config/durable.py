"""Makes files outlast a power failure."""

import errno
import os
import secrets
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def sync_file(file: BinaryIO) -> None:
    """Some shared folders have no way to sync, which is no reason to stop writing to them."""
    file.flush()
    try:
        os.fsync(file.fileno())
        if sys.platform == "darwin":
            import fcntl

            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's own cache.
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):
            raise


def sync_folder(folder: Path) -> None:
    """Keeps the names in it. Windows has no call for this, and some network file systems refuse it."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def write_whole(path: Path, content: bytes) -> None:
    """Replaces a small file, so that a crash leaves either its old content or the new."""
    draft = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with draft.open("xb") as file:
            file.write(content)
            sync_file(file)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
