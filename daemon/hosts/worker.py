"""The process that runs one pipeline."""

import json
import time
from dataclasses import replace
from pathlib import Path

from scotopic.client.stream import (
    ASSET_PREFIX,
    SESSION_CHANGE,
    SESSION_END,
    SESSION_START,
    message_block,
    message_output,
)
from scotopic.client.wire import decode
from scotopic.config.frames import RawBlock
from scotopic.config.plugins import load_plugin
from scotopic.config.rig_parser import parse_rig, parse_table
from scotopic.config.settings import PipelineSettings
from scotopic.daemon.hosts.consumer import ConsumerHost
from scotopic.daemon.hosts.gateway import GatewayLink
from scotopic.daemon.hosts.host import Json, Launch
from scotopic.daemon.links.feed import Delivery
from scotopic.daemon.result_messages import result_messages
from scotopic.pipelines import Pipeline

# A finished cycle is skipped only when a later one, this much newer, is already waiting.
_BEHIND_S = 0.25
_NOTICE_EVERY_S = 5.0


class WorkerHost(ConsumerHost):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._gateway: GatewayLink | None = None
        self._envelope: Json = {}
        self._lossless = False
        self._skipped = 0
        self._notice = ""
        self._noticed_s = -_NOTICE_EVERY_S
        self.cleanup.callback(self._leave_gateway)

    def do_prepare(self, rig: Json) -> Json:
        checked = replace(parse_rig(rig), scene=None)
        settings = checked.pipelines[self.launch.name]
        self._pipeline: Pipeline[PipelineSettings] = load_plugin("pipelines", settings.pipeline)(
            settings, checked
        )
        self._pipeline.warm_up()
        self._file_paths = {key: str(path) for key, path in settings if isinstance(path, Path)}
        return {"files": [str(path) for path in self._pipeline.files()]}

    def do_join(self, session: str, feed: str, gateway: str) -> None:
        self._leave_gateway()
        self._gateway = GatewayLink(gateway, self.launch.token, self.launch.key)
        self._skipped, self._notice, self._noticed_s, self._envelope = 0, "", -_NOTICE_EVERY_S, {}
        self.join(session, feed)

    def do_configure(self, rig: Json, settings_revision: int) -> None:
        table = rig["pipelines"][self.launch.name] | self._file_paths
        settings = parse_table(type(self._pipeline.settings), table)
        self._envelope["settings_revision"] = settings_revision
        if (
            settings != self._pipeline.settings
            and self._pipeline.configure(settings)
            and "cycle" in self._envelope
        ):
            self._publish(None)

    def status(self) -> Json:
        return super().status() | {"skipped": self._skipped}

    def consume(self, delivery: Delivery) -> None:
        assert self._gateway
        message = decode(delivery.parts)
        header = message.header
        if message.topic == SESSION_END:
            self._gateway.send(None, tally=self.status())
            self.part()
        elif message.topic in (SESSION_START, SESSION_CHANGE):
            if message.topic == SESSION_START:
                self._pipeline.reset()
                self._envelope = {key: header[key] for key in ("session", "simulated")}
                self._lossless = header["lossless"]
            self.do_configure(header["rig"], header["settings_revision"])
        elif message.topic.startswith(ASSET_PREFIX):
            self._pipeline.attach(message.topic.removeprefix(ASSET_PREFIX), message_output(message))
        else:
            block = message_block(message)
            is_due = self._pipeline.accumulate(block)
            self.count(message.topic, header)
            self._envelope |= {"time_s": block.time_s, "cycle": block.cycle}
            if is_due and self._is_behind(block, delivery.stamp_s):
                self._skipped += block.ends_cycle
            elif is_due:
                self._publish(delivery.stamp_s)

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

    def _publish(self, stamp_s: float | None) -> None:
        """`stamp_s` is None for a result that comes from a setting, not from new frames."""
        assert self._gateway
        name, result = self.launch.name, self._pipeline.reconstruct()
        envelope = self._envelope | {"settings": self._pipeline.settings.model_dump(mode="json")}
        for position, message in enumerate(result_messages(name, result, envelope), 1):
            finishes = position == len(result.outputs) and result.final and stamp_s is not None
            note: Json = {"stamp_s": stamp_s} if finishes else {}
            self._gateway.send(message, **note)
        if result.notice != self._notice and time.monotonic() - self._noticed_s > _NOTICE_EVERY_S:
            self._notice = result.notice
            if result.notice:
                self._noticed_s = time.monotonic()
                self.tell("warning", part=name, message=result.notice)
