"""The log of everything that passes between drivers and devices, for `scotopic doctor --transcript`."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

traffic = logging.getLogger("scotopic.traffic")


def traced(function: Callable[_Arguments, _Result], name: str = "") -> Callable[_Arguments, _Result]:
    """A vendor's function that logs its calls, or the function itself while the log is off."""
    if not traffic.isEnabledFor(logging.DEBUG):
        return function
    name = name or function.__name__

    def call(*values: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        def spelled() -> str:
            parts = [*map(_shown, values), *(f"{key}={_shown(value)}" for key, value in keywords.items())]
            return f"{name}({', '.join(parts)})"

        # Once before, in case it never returns, and once after, when its output arguments are filled in.
        traffic.debug("<- %s", spelled())
        try:
            result = function(*values, **keywords)
        except Exception as error:
            traffic.debug("-> %s raised %r", spelled(), error)
            raise
        traffic.debug("-> %s = %s", spelled(), _shown(result))
        return result

    return call


def _shown(value: object) -> str:
    """C buffers and numbers show their content."""
    return " ".join(f"{getattr(value, 'value', value)!r:.200}".splitlines())
