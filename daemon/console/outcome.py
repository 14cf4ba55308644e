"""How a session ended, in the words and the colour that every page uses for it."""

from collections.abc import Mapping
from typing import Any

from scotopic.daemon.console.widgets import Tone
from scotopic.daemon.console.wording import duration_text
from scotopic.daemon.monitoring.goal_text import ending_text
from scotopic.daemon.monitoring.losses import describe_loss


def outcome(summary: Mapping[str, Any]) -> tuple[str, Tone]:
    """Only a session that did all that was asked of it, and lost nothing, is good."""
    text, planned = str(summary["outcome"]), summary.get("planned") or {}
    tone: Tone = "good" if text == "completed" else "plain"
    if text != "completed" and planned.get("cycles"):
        text, tone = f"{text} at {summary['cycles']:,} of {planned['cycles']:,} cycles", "warn"
    elif text != "completed" and planned.get("duration_s"):
        text, tone = f"{text} short of {duration_text(planned['duration_s'])}", "warn"
    if goal := summary.get("goal"):
        text, tone = text + ending_text(summary), tone if goal["met"] else "warn"
    if lost_frames(summary) or (summary.get("recording") or {}).get("lost_results"):
        return f"{text}, with loss", "bad"
    return text, "bad" if summary["faults"] else tone


def loss_text(figures: Mapping[str, Any]) -> str:
    """It says whose loss it is."""
    return (
        "; ".join(describe_loss(counts) for counts in figures["raw"].values() if counts["lost"]) or "0 lost"
    )


def lost_frames(figures: Mapping[str, Any]) -> int:
    return sum(counts["lost"] for counts in figures["raw"].values())
