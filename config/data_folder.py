"""The one folder in which the daemon keeps recordings, calibrations, keys and logs."""

import os
from pathlib import Path

from platformdirs import user_data_path


def data_folder(part: str) -> Path:
    """A subfolder of `SCOTOPIC_HOME`, or of the user's data folder. It is created if need be."""
    folder = Path(os.environ.get("SCOTOPIC_HOME") or user_data_path("scotopic", appauthor=False)) / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()
