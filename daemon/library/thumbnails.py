"""A recording's last picture, for lists and comparisons."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from PIL import Image

from scotopic.client.recording import Recording
from scotopic.client.recording_format import RAW_PREFIX
from scotopic.config.data_folder import data_folder
from scotopic.config.durable import write_whole
from scotopic.config.errors import ScotopicError
from scotopic.config.frames import Output
from scotopic.daemon.exports import check_figure_path, draw_outputs
from scotopic.daemon.exports.from_recording import Selection, snapshot_of
from scotopic.daemon.exports.pictures import balanced, is_picture, to_picture

_SIDE_PX = 192
MAX_PANELS = 24


def last_picture(recording: Recording) -> tuple[str, Output] | None:
    """The first output that is a picture, with its topic. Raw frames stand in where there are no results."""
    prefixes = [each for each in ("result/", RAW_PREFIX) if any(t.startswith(each) for t in recording.topics)]
    for topic, fetch in snapshot_of(recording, Selection(prefixes)).items():
        if (output := fetch()) and is_picture(output.data.shape):
            return topic, output
    return None


def thumbnail(path: Path) -> bytes:
    """A small PNG, which is made once. It is empty for a recording that has no picture."""
    with suppress(ScotopicError, OSError), Recording(path) as recording:
        state = [(str(part), part.stat().st_size, part.stat().st_mtime_ns) for part in recording.paths]
        kept = data_folder("library") / f"{hashlib.sha256(ascii(state).encode()).hexdigest()[:24]}.png"
        if kept.exists():
            return kept.read_bytes()
        if found := last_picture(recording):
            topic, output = found
            image, content = Image.fromarray(to_picture(topic, balanced(output.data, output.meta))), BytesIO()
            image.thumbnail((_SIDE_PX, _SIDE_PX))
            image.save(content, "png")
            if recording.end:  # One that is still growing would leave a file at every look.
                write_whole(kept, content.getvalue())
            return content.getvalue()
    return b""


def draw_last_pictures(path: Path, recordings: Sequence[Path], title: str) -> None:
    """One labelled panel for each recording that has a picture."""
    check_figure_path(path)
    panels = {}
    for source in recordings:
        with suppress(ScotopicError), Recording(source) as recording:
            if found := last_picture(recording):
                topic, output = found
                stride = max(1, max(output.data.shape[:2]) // 1000)
                small = Output(output.data[::stride, ::stride].copy(), output.unit, output.meta)
                panels[f"{source.stem}/{topic.rpartition('/')[2]}"] = small
    draw_outputs(path, panels, title)
