"""Waiting on a condition, for tests of processes."""

import time
from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")


def wait_until(condition: Callable[[], _Value | None], timeout_s: float = 60.0) -> _Value:
    """The first true value of `condition`. Raises `TimeoutError` if there is none in time."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"the condition was still false after {timeout_s:g} s")
        time.sleep(0.01)
    return value
