"""What a child process tells the supervisor. Its commands are the `do_` methods of its host."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import Field, FiniteFloat, PlainValidator, PositiveInt, TypeAdapter

from scotopic.client.header import encode_header
from scotopic.daemon.links.fault import Fault

Json = dict[str, Any]
_Fault = Annotated[Fault, PlainValidator(lambda fields: Fault(**fields))]


class Report:
    pass


@dataclass
class Hello(Report):
    name: str


@dataclass
class Heartbeat(Report):
    status: Json
    busy_s: float


@dataclass
class Reply(Report):
    call_id: int
    status: Json
    result: Any = None
    fault: _Fault | None = None
    result_is_in_buffers: bool = False


@dataclass
class Failed(Report):
    """The process is about to leave."""

    fault: _Fault
    status: Json | None = None


@dataclass
class Faulted(Report):
    """The session must end, but the process stays."""

    fault: _Fault


@dataclass
class Notice(Report):
    """A warning for the operator."""

    part: str
    message: str


@dataclass
class LogLine(Report):
    level: int
    text: str


@dataclass
class Terminated(Report):
    """It got SIGTERM."""


@dataclass
class SafetyKnown(Report):
    """A guardian has lost its device in an unknown state, or has it back and safe."""

    is_safe: bool


@dataclass
class Asset(Report):
    """The buffers are its message."""

    name: str


@dataclass
class Replayed(Report):
    """A recording has come to one of its changes of settings, and waits."""

    changes: Json
    readback: Json


@dataclass
class Completed(Report):
    """The session has reached its limit."""


@dataclass
class GoalReading(Report):
    """How near a final result is to the session's goal."""

    session: str
    cycles: PositiveInt
    value: Annotated[FiniteFloat, Field(ge=0)]
    """As `Goal.shortfall` takes it. 0 if there is too little to judge."""
    is_met: bool
    reach_cycles: int | None
    steering: Json


@dataclass
class Drained(Report):
    """A consumer has read its stream to the end."""

    consumer: str
    tally: Json


@dataclass
class Unreachable(Report):
    consumer: str


def encode_report(token: str, report: Report) -> bytes:
    fields = {
        key: value.to_json() if isinstance(value, Fault) else value for key, value in vars(report).items()
    }
    return encode_header({"token": token, "type": type(report).__name__, "fields": fields})


def decode_report(text: bytes) -> tuple[str, Report]:
    """The sender's token, and its report."""
    message = json.loads(text)
    return message["token"], _adapter(message["type"]).validate_python(message["fields"])


@cache
def _adapter(name: str) -> TypeAdapter[Report]:
    return TypeAdapter({kind.__name__: kind for kind in Report.__subclasses__()}[name])
