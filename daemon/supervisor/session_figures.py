"""What a session says about itself: live figures, news of losses, and the closing summary."""

from collections import deque

from scotopic.daemon.hosts.host import Host
from scotopic.daemon.monitoring.losses import describe_loss
from scotopic.daemon.supervisor.child import ACQUISITION, GATEWAY, RECORDER, Child, Json, Role
from scotopic.daemon.supervisor.children import Children
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.frame_counts import FrameCounts
from scotopic.daemon.supervisor.goal_progress import GoalProgress

_RATE_SAMPLES = 4


class SessionFigures:
    def __init__(
        self,
        children: Children,
        events: Events,
        counts: FrameCounts,
        goal: GoalProgress | None,
        *,
        recording: bool,
    ) -> None:
        self.goal = goal
        self._children = children
        self._events = events
        self._counts = counts
        self._recording = recording
        self._sources: dict[Role[Host], Child[Host]] = {}
        self._samples: deque[tuple[float, dict[str, int]]] = deque(maxlen=_RATE_SAMPLES)
        self._reported_loss: dict[str, int] = {}
        self._told_space = False
        self.overrun_s = 0.0

    def follow(self, child: Child[Host]) -> None:
        """Take figures from this process, also after it has been replaced."""
        self._sources[child.role] = child

    def now(self, *, final: bool = False) -> Json:
        acquisition, gateway = self._status(ACQUISITION), self._status(GATEWAY)
        nothing_yet = {"frames": 0, "latency_p50_ms": None, "latency_p99_ms": None}
        results = {
            name: gateway.get("results", {}).get(name, nothing_yet) | {"skipped": self._counts.skipped(name)}
            for name in self._children.rig.pipelines
        }
        recording = None
        if self._recording and RECORDER in self._sources:
            disk = self._sources[RECORDER].status.get("disk", {})
            recording = disk | {"lost_results": gateway.get("unrecorded_results", 0)}
        return {
            "duration_s": round(acquisition.get("elapsed_s", 0.0) + self.overrun_s, 3),
            "cycles": acquisition.get("cycles", 0),
            "raw": self._counts.raw(acquisition, final=final),
            "results": results,
            "recording": recording,
            "goal": self.goal and self.goal.report(acquisition.get("elapsed_s", 0.0), final=final),
        }

    def live(self) -> Json:
        figures, acquisition = self.now(), self._status(ACQUISITION)
        for name, counts in (figures["raw"] | figures["results"]).items():
            counts["rate_hz"] = self._rate_hz(name)
        return figures | {
            "activity": acquisition.get("activity", ""),
            "progress": acquisition.get("progress"),
        }

    def next_seq(self) -> dict[str, int]:
        publishers = [self._sources[role] for role in (ACQUISITION, GATEWAY) if role in self._sources]
        return {topic: seq for child in publishers for topic, seq in child.status.get("next_seq", {}).items()}

    def sample(self) -> None:
        """Call once a second."""
        figures = self.now()
        frames = {name: counts["frames"] for name, counts in (figures["raw"] | figures["results"]).items()}
        self._samples.append((figures["duration_s"], frames))
        self.announce_losses(figures)
        seconds_left = (figures["recording"] or {}).get("seconds_left")
        if seconds_left is not None and not self._told_space:
            self._told_space = True
            message = f"at this rate the disk has room for {seconds_left / 3600:,.1f} hours of recording"
            self._events.emit("recording", message, **figures["recording"])

    def announce_losses(self, figures: Json) -> None:
        for device, counts in figures["raw"].items():
            if counts["lost"] > self._reported_loss.get(device, 0):
                self._reported_loss[device] = counts["lost"]
                message = f"{device}: {describe_loss(counts)} so far; {self._causes(counts)}"
                self._events.emit("loss", message, part=device, **counts)

    def _causes(self, counts: Json) -> str:
        in_device = counts["lost_in_device"]
        reason = self._status(ACQUISITION).get("loss_reason") or "the device dropped them"
        behind = [name for name, consumer in counts["consumers"].items() if consumer["lost"] > in_device]
        causes = [
            f"{name} {'had failed' if self._counts.has_failed(name) else 'was too slow'}" for name in behind
        ]
        return "; ".join([reason] * bool(in_device) + causes)

    def _status(self, role: Role[Host]) -> Json:
        return self._counts.own(self._sources[role].status) if role in self._sources else {}

    def _rate_hz(self, name: str) -> float:
        if not self._samples or self._samples[-1][0] <= self._samples[0][0]:
            return 0.0
        (start_s, before), (end_s, after) = self._samples[0], self._samples[-1]
        return round((after.get(name, 0) - before.get(name, 0)) / (end_s - start_s), 2)
