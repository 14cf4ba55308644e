"""The ordered stream that feeds a pipeline, live or from a recording.

`session/start` comes first. Then `asset/<name>`, `raw/<device>/<stream>` and `session/change` follow in the
order in which they took effect, and `session/end` closes it.
"""

from typing import Any

from scotopic.client.wire import Message
from scotopic.config.frames import Meta, Output, RawBlock

SESSION_START = "session/start"
"""Header: `session`, `rig` (the resolved document), `settings_revision`, `devices`, `settings`, `notes`."""
SESSION_CHANGE = "session/change"
"""Header: as for the start, with the rig and read-back settings now in force.

`withdrawn` names the assets that no longer apply.
"""
SESSION_END = "session/end"
ASSET_PREFIX = "asset/"

_BLOCK_FIELDS = ("first_frame", "time_s", "unit", "cycle", "ends_cycle", "loss_reason")
_ENVELOPE_FIELDS = frozenset(
    {"version", "session", "seq", "dtype", "shape", "encoding", "simulated", "final"}
)


def block_message(block: RawBlock, envelope: Meta) -> Message:
    fields = {name: getattr(block, name) for name in _BLOCK_FIELDS}
    return Message(block.topic, {**block.meta, **envelope, **fields, "final": True}, block.data)


def message_block(message: Message) -> RawBlock:
    _, device, stream = message.topic.split("/")
    meta = _meta(message)
    fields = {name: meta.pop(name) for name in _BLOCK_FIELDS}
    return RawBlock(device, stream, message.payload, meta=meta, **fields)


def output_message(topic: str, output: Output, envelope: Meta) -> Message:
    return Message(topic, {**envelope, **output.meta, "unit": output.unit}, output.data)


def message_output(message: Message) -> Output:
    meta = _meta(message)
    return Output(message.array, meta.pop("unit", ""), meta)


def _meta(message: Message) -> dict[str, Any]:
    return {key: value for key, value in message.header.items() if key not in _ENVELOPE_FIELDS}
