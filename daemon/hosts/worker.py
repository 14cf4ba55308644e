"""The process that runs one pipeline."""

import gc
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from scotopic.client.stream import SESSION_END, SESSION_START
from scotopic.client.wire import decode
from scotopic.config.frames import RawBlock, Result
from scotopic.config.goal import Goal
from scotopic.config.plugins import load_plugin
from scotopic.config.rig_parser import parse_rig, parse_table
from scotopic.daemon.hosts.consumer import ConsumerHost
from scotopic.daemon.hosts.gateway import GatewayLink
from scotopic.daemon.hosts.host import Json, Launch
from scotopic.daemon.hosts.pipeline_feeder import PipelineFeeder
from scotopic.daemon.hosts.result_messages import result_messages
from scotopic.daemon.links import reports
from scotopic.daemon.links.feed import Delivery

if TYPE_CHECKING:
    from scotopic.daemon.hosts.goal_judge import GoalJudge

# A finished cycle is skipped only when a later one, this much newer, is already waiting.
_BEHIND_S = 0.25
_NOTICE_EVERY_S = 5.0


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """torch and numba make some 400,000 lasting objects, and each search for garbage would visit them all."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


class WorkerHost(ConsumerHost):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._gateway: GatewayLink | None = None
        self.refusal: str | None = None
        """Why the daemon has no use for this remote worker."""
        self._judge: GoalJudge | None = None
        self._lossless = False
        self._skipped = 0
        self._notice = ""
        self._noticed_s = -_NOTICE_EVERY_S
        self.cleanup.callback(self._leave_gateway)

    def do_prepare(self, rig: Json) -> Json:
        # The supervisor imports this module for its commands, and has no use for numba.
        from scotopic.daemon.processes.compilation import reporting_compilation

        name, checked = self.launch.name, replace(parse_rig(rig), scene=None)
        settings = checked.pipelines[name]
        # It stays on, as a method that is chosen later compiles then.
        self.cleanup.enter_context(
            reporting_compilation(lambda line: self.tell(reports.LogLine(logging.INFO, line)))
        )
        with _loading_for_good():
            pipeline = load_plugin("pipelines", settings.pipeline)(settings, checked)
            pipeline.warm_up()
        pipeline.reset()  # A setting may change before the first session.
        paths = {key: str(path) for key, path in settings if isinstance(path, Path)}
        self._feeder = PipelineFeeder(
            pipeline, lambda header: parse_table(type(settings), header["rig"]["pipelines"][name] | paths)
        )
        return {"files": [str(path) for path in pipeline.files()]}

    def do_join(self, session: str, feed: str, gateway: str, goal: str | None) -> None:
        """`goal` is given to the one pipeline that judges it."""
        self._judge = None
        if goal:
            from scotopic.daemon.hosts.goal_judge import GoalJudge

            self._judge = GoalJudge(Goal.parse(goal))
        self._leave_gateway()
        self._gateway = GatewayLink(gateway, self.launch.token, self.launch.key)
        self._skipped, self._notice, self._noticed_s = 0, "", -_NOTICE_EVERY_S
        self._feeder.forget_session()
        self.join(session, feed)

    def do_configure(self, rig: Json, settings_revision: int) -> None:
        if self._feeder.configure({"rig": rig, "settings_revision": settings_revision}):
            self._publish()

    def do_refuse(self, reason: str) -> None:
        self.refusal = reason
        self.leave()

    def status(self) -> Json:
        return super().status() | {"skipped": self._skipped}

    def consume(self, delivery: Delivery) -> None:
        assert self._gateway
        message = decode(delivery.parts)
        is_due, block, leftovers = self._feeder.take(message)
        for result in leftovers:
            self._send(result)
        if block:
            self.count(message.topic, message.header)
        # The result that met the goal stays the last, since noise could put the next one just short of it.
        is_over = self._judge is not None and self._judge.is_met
        if is_due and block and (is_over or self._is_behind(block, delivery.stamp_s)):
            self._skipped += block.ends_cycle
            for result in self._feeder.pipeline.skip():
                self._send(result)
        elif is_due:
            self._publish(delivery.stamp_s if block else None)
        if message.topic == SESSION_START:
            self._lossless = message.header["lossless"]
        elif message.topic == SESSION_END:
            self._gateway.send(None, tally=self.status())
            self.part()

    def _leave_gateway(self) -> None:
        if self._gateway:
            self._gateway.close()

    def _is_behind(self, block: RawBlock, stamp_s: float) -> bool:
        assert self.reader
        if self._lossless:
            return False
        self.reader.pull()
        for later in reversed(self.reader.backlog):
            if later.topic.startswith("raw/"):
                if not block.ends_cycle:
                    return True
                if later.stamp_s - stamp_s < _BEHIND_S:
                    return False
                if json.loads(bytes(later.parts[1]))["ends_cycle"]:
                    return True
        return False

    def _send(self, result: Result, stamp_s: float | None = None) -> None:
        """`stamp_s` is given with a result that comes from new frames."""
        assert self._gateway
        for position, message in enumerate(
            result_messages(self.launch.name, result, self._feeder.envelope), 1
        ):
            finishes = position == len(result.outputs) and result.final and stamp_s is not None
            note: Json = {"stamp_s": stamp_s} if finishes else {}
            self._gateway.send(message, **note)

    def _publish(self, stamp_s: float | None = None) -> None:
        result = self._feeder.pipeline.reconstruct()
        self._send(result, stamp_s)
        if (judge := self._judge) and result.final and stamp_s is not None:
            steering = (
                self._feeder.pipeline.steer(result, judge.goal.within_m) if judge.goal.is_adaptive else {}
            )
            self.tell(judge.read(result, self._feeder.envelope, steering))
        if result.notice != self._notice and time.monotonic() - self._noticed_s > _NOTICE_EVERY_S:
            self._notice = result.notice
            if result.notice:
                self._noticed_s = time.monotonic()
                self.tell(reports.Notice(self.launch.name, result.notice))
