"""The daemon's log: one JSON object a line, in the data folder."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from logging.handlers import RotatingFileHandler

from scotopic.daemon.data_folder import data_folder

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


class _ToOperator(logging.Handler):
    def __init__(self, say: Callable[[str, int], None]) -> None:
        super().__init__(logging.INFO)
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage(), record.levelno)


@contextmanager
def daemon_log(port: int, say: Callable[[str, int], None]) -> Iterator[None]:
    """Log to a file, and pass each message for the operator to `say` with its level."""
    logger = logging.getLogger("scotopic")
    logger.setLevel(logging.DEBUG)
    path = data_folder("logs") / f"daemon-{port}.jsonl"
    with closing(
        RotatingFileHandler(path, maxBytes=_FILE_BYTES, backupCount=_OLD_FILES, encoding="utf-8")
    ) as file:
        file.setFormatter(_JsonLines())
        logger.handlers = [file, _ToOperator(say)]
        try:
            yield
        finally:
            logger.handlers = []
