"""The daemon's log: one JSON object a line, in the data folder."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from logging.handlers import RotatingFileHandler

from scotopic.config.data_folder import data_folder
from scotopic.daemon.monitoring.write_behind import WriteBehind

_FILE_BYTES = 10_000_000
_OLD_FILES = 5
_LEVELS = {
    "fault": logging.ERROR,
    "unsafe": logging.CRITICAL,
    "warning": logging.WARNING,
    "loss": logging.WARNING,
}


def event_level(kind: str) -> int:
    return _LEVELS.get(kind, logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time_s": record.created, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(getattr(record, "fields", {}) | line)


class _Handler(logging.Handler):
    def __init__(self, file: logging.Handler, writer: WriteBehind, say: Callable[[str, int], None]) -> None:
        super().__init__()
        self._file, self._writer, self._say = file, writer, say

    def emit(self, record: logging.LogRecord) -> None:
        self._writer.submit(partial(self._file.handle, record))
        if record.levelno >= logging.INFO:
            self._say(record.getMessage(), record.levelno)


@contextmanager
def daemon_log(port: int, say: Callable[[str, int], None]) -> Iterator[None]:
    """Log to a file, and pass each message for the operator to `say` with its level."""
    logger = logging.getLogger("scotopic")
    logger.setLevel(logging.DEBUG)
    path = data_folder("logs") / f"daemon-{port}.jsonl"
    file = RotatingFileHandler(path, maxBytes=_FILE_BYTES, backupCount=_OLD_FILES, encoding="utf-8")
    file.setFormatter(_JsonLines())
    with closing(file), closing(WriteBehind()) as writer:
        logger.handlers = [_Handler(file, writer, say)]
        try:
            yield
        finally:
            logger.handlers = []
