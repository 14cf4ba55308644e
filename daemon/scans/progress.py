"""A scan's progress in words, for the terminal and the console."""

from scotopic.config.frames import Meta
from scotopic.daemon.console.wording import duration_text


def progress_text(progress: Meta) -> str:
    left = f", {duration_text(progress['left_s'])} left" if progress["left_s"] else ""
    now = f"; now {progress['point']}" if progress["point"] else ""
    return f"{progress['done']:,} of {progress['total']:,} points done{left}{now}"
