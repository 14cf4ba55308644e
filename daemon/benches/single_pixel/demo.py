"""The single-pixel bench's part of `scotopic demo`."""

from collections.abc import Mapping
from pathlib import Path

from scotopic.client.wire import Message
from scotopic.daemon.cli.demo_spec import Demo

_METHODS = ("tv", "srcnn", "cs-srcnn", "unrolled")
"""The paper's three, on the random patterns that its CS-SRCNN is trained for, and the default."""


def _draw(messages: Mapping[str, Message], path: Path) -> list[str]:
    from scotopic.daemon.benches.single_pixel.demo_picture import draw_comparison

    return draw_comparison(
        messages["truth/image"].array, [messages[f"result/{name}/image"] for name in _METHODS], path
    )


DEMO = Demo(
    rig="sim-single-pixel-random",
    cycles=3,
    draw=_draw,
    changes={"pipelines": {method: {"pipeline": "single-pixel", "method": method} for method in _METHODS}},
)
