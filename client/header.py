"""Headers and requests as JSON. It imports no numpy, for which `scotopic start` would have to wait."""

import json
from collections.abc import Mapping
from typing import Any


def encode_header(header: Mapping[str, Any]) -> bytes:
    return json.dumps(header, allow_nan=False, separators=(",", ":"), default=_plain_number).encode()


def _plain_number(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a header cannot hold a {type(value).__name__}")
