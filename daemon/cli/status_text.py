"""A daemon's status and a session's summary as lines of text."""

from collections.abc import Iterator
from typing import Any

from scotopic.daemon.links.fault import switch_off_warning
from scotopic.daemon.monitoring.goal_text import ending_text, goal_text
from scotopic.daemon.monitoring.losses import describe_loss

Json = dict[str, Any]


def status_lines(status: Json) -> Iterator[str]:
    session = status["session"]
    kind = " (replay)" if status["replay"] else " (simulated)" if status["simulated"] else ""
    yield f"{status['rig']}{kind}: {status['state']}" + (f", session {session['id']}" if session else "")
    yield from (f"  {line}" for line in _activity_lines(status))
    if status["laser_off"]:
        yield "  LASER OFF is latched; `scotopic release` ends that"
    if status["lease"]:
        yield f"  in use for {status['lease']['purpose']}"
    yield from (f"  waiting: {key} = {value}" for key, value in status["pending"].items())
    for name, device in status["devices"].items():
        safety = device.get("safety", "").replace("unknown", "STATE UNKNOWN")
        yield f"  {name} ({device['driver']}): {', '.join(filter(None, [safety, device['health']]))}"
    if session:
        yield from _count_lines(session)
    elif status["summary"]:
        yield from summary_lines(status["summary"])
    if status["fault"] and status["fault"] not in (status["summary"] or {}).get("faults", ()):
        yield f"  fault: {status['fault']}"


def summary_lines(summary: Json) -> Iterator[str]:
    how = f"{summary['outcome']} after {summary['duration_s']:.1f} s{ending_text(summary)}"
    yield f"session {summary['session']}: {how}"
    yield from _count_lines(summary)
    yield from (f"  fault: {fault}" for fault in summary["faults"])
    for name, safety in summary["safety"].items():
        if safety == "unknown":
            yield f"  {switch_off_warning(name)}"


def progress_line(status: Json) -> str:
    """One line for a log."""
    session = status["session"]
    if not session or not session["raw"]:
        return "; ".join([f"{status['rig']}: {status['state']}", *_activity_lines(status)])
    return "; ".join([f"{session['duration_s']:.0f} s", *(line.strip() for line in _count_lines(session))])


def _activity_lines(status: Json) -> Iterator[str]:
    if status["waiting_for"]:
        yield f"preparing {', '.join(status['waiting_for'])} (kernels compile on first use)"
    if (session := status["session"]) and session["activity"]:
        yield session["activity"] + ("" if session["progress"] is None else f", {session['progress']:.0%}")


def _count_lines(figures: Json) -> Iterator[str]:
    def rate(counts: Json) -> str:
        rate_hz = counts.get(
            "rate_hz", counts["frames"] / figures["duration_s"] if figures["duration_s"] else 0
        )
        return f"{rate_hz:,.{0 if rate_hz >= 100 else 1}f}/s"

    for name, counts in figures["raw"].items():
        yield f"  {name}: {counts['frames']:,} frames at {rate(counts)}, {describe_loss(counts)}"
    for name, counts in figures["results"].items():
        latency = f", p99 latency {counts['latency_p99_ms']:.1f} ms" if counts["latency_p99_ms"] else ""
        skipped = f"{counts['skipped']:,} skipped"
        yield f"  {name}: {counts['frames']:,} results at {rate(counts)}, {skipped}{latency}"
    if goal := figures.get("goal"):
        yield f"  goal {goal['text']}: {goal_text(goal)}"
    if (recording := figures["recording"]) and recording.get("files"):
        room = f", room for {recording['seconds_left'] / 3600:,.1f} h" if recording["seconds_left"] else ""
        lost = f", {recording['lost_results']:,} results lost" if recording["lost_results"] else ""
        yield f"  recording {recording['files'][-1]}: {recording['written_bytes'] / 1e6:,.0f} MB{room}{lost}"
