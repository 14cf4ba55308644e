"""The control requests of docs/wire-format.md. None can name a path, an address or code."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from scotopic.config.errors import ScotopicError

MAX_REQUEST_BYTES = 64 * 1024

# No separator, drive or leading dot, nor a name that is a device in every Windows folder.
FILE_NAME = re.compile(r"^(?!(?i:con|prn|aux|nul|(com|lpt)\w) *(\.|\Z))\w[\w .+-]{0,99}\Z")
_FileName = Annotated[str, StringConstraints(pattern=FILE_NAME)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    needs_control: ClassVar[bool] = False


class Query(_Request):
    command: Literal["status", "rig"]


class EventsQuery(_Request):
    command: Literal["events"]
    first_seq: int = 0


class AssetQuery(_Request):
    command: Literal["asset"]
    name: str


class Wait(_Request):
    command: Literal["wait"]
    timeout_s: float = Field(10.0, ge=0, le=60)


class LatestQuery(_Request):
    command: Literal["latest"]
    prefix: str = ""


class Witness(_Request):
    command: Literal["witness"]
    name: str = Field(max_length=100)
    seen: int


class _Order(_Request):
    needs_control = True
    lease: str | None = None


class Order(_Order):
    command: Literal["stop", "arm", "release", "return"]


class Disarm(_Order):
    command: Literal["disarm"]
    latch: bool = True


class Borrow(_Order):
    command: Literal["lease"]
    purpose: str = Field(min_length=1, max_length=100)


class Start(_Order):
    command: Literal["start"]
    cycles: int | None = Field(None, ge=1, le=2**53)
    duration_s: float | None = Field(None, gt=0)
    arm: bool | None = None
    record: bool | _FileName | None = None
    resume: _FileName | None = None
    notes: str = Field("", max_length=10_000)
    until: str | None = Field(None, max_length=200)


class Keep(_Order):
    command: Literal["keep"]
    record: _FileName | None = None
    notes: str = Field("", max_length=10_000)


class Set(_Order):
    command: Literal["set"]
    changes: dict[str, Any] = Field(min_length=1, max_length=100)


Request = (
    Query
    | EventsQuery
    | AssetQuery
    | LatestQuery
    | Witness
    | Wait
    | Order
    | Disarm
    | Borrow
    | Start
    | Keep
    | Set
)
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="command")])


def parse_request(text: bytes) -> Request:
    if len(text) > MAX_REQUEST_BYTES:
        raise ScotopicError(f"a request may hold {MAX_REQUEST_BYTES:,} bytes, and this one has {len(text):,}")
    try:
        return _REQUESTS.validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][1]) if len(problem["loc"]) > 1 else "request"
        reason = problem["msg"]
        if field == "record":
            reason = "give true, false or a plain file name; the file goes into the daemon's data folder"
        if field == "resume":
            reason = "give the plain name of a recording in the daemon's data folder"
        raise ScotopicError(f"bad {field:.60}: {reason:.300}") from None
