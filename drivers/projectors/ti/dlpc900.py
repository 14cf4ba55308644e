"""TI DLP LightCrafter 6500, in pattern-on-the-fly mode."""

import math
import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.single_pixel.devices import DLP6500, Dlpc900Settings
from scotopic.drivers.kinds.projector import Projector
from scotopic.drivers.permissions import check_usb_access, explaining_usb_denial
from scotopic.drivers.projectors.ti.dlpc900_link import (
    PRODUCT_ID,
    VENDOR_ID,
    Command,
    Dlpc900Link,
    list_boards,
    usb_path,
)
from scotopic.drivers.projectors.ti.dmd_image import PLANES_PER_IMAGE, pack_image
from scotopic.drivers.vendor_package import import_vendor_package

SLOW_STEP_TIMEOUT_S = 10.0
"""TI's own limit, kept for waking, a mode change and for the unpacking of an image."""
SHORTEST_IDLE_S = 3.0
"""TI's rule: once idle mode is on, it stays on for this long."""
_CLOCK_TICK_S = 0.05
"""Windows counts time in steps of 16 ms, so a wait can end early."""
IDLE_AFTER_S = 4.0
"""Idle mode waits this long after a stop, so that sessions in quick succession are not held up by it."""

_DLP6500_TYPE = 1
_FIRST_FIRMWARE_THAT_PARKS = (4, 1)
_VIDEO_MODE, _ON_THE_FLY_MODE = 0, 3
_STOP, _START = b"\x00", b"\x02"
_ENDLESS = 0
_PARKED, _RUNNING = 0x01, 0x02
_INITIALISED = 0x01
_MESSAGE_BYTES = 504
_ONE_BIT_WHITE_CLEARED = 0x71
_HARDWARE_ERRORS = {
    0x02: "wrong controller, DMD or firmware",
    0x04: "DMD reset controller error",
    0x80: "sequencer error",
}
"""Healthy boards set the abort bit whenever they are stopped, and the forced swap bit concerns video."""


class Dlpc900(Projector[Dlpc900Settings]):
    """Mirrors that hold one state wear, so a board out of use is put in idle mode, which flips them."""

    marker_advice = (
        "Check the wire from the trigger output in dmd.marker_output to the DAQ and their common ground, or "
        "raise dmd.dark_us. If TRIG_OUT_1 stays low, wire TRIG_OUT_2 and set dmd.marker_output = 2."
    )

    def __init__(self, settings: Dlpc900Settings, link: Any = None) -> None:
        super().__init__(settings, link)
        self._board: Dlpc900Link | None = None
        self._identity: Meta = {}
        self._entries = 0
        self._exposures: int | None = None
        self._stopped_s = math.inf
        self._idle_since_s: float | None = None

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        boards = list_boards(link or _import_hidapi())
        check_usb_access(VENDOR_ID, PRODUCT_ID)
        return [f"DLPC900 on USB HID, with usb_path = '{usb_path(board)}'" for board in boards]

    def open(self) -> None:
        hid = self.link or _import_hidapi()
        with explaining_usb_denial(VENDOR_ID, PRODUCT_ID):
            self._board = board = Dlpc900Link(hid, self.settings)
        try:
            board.return_to_normal(SLOW_STEP_TIMEOUT_S)
            # Waking takes an unknown time.
            self._status_clears(_PARKED, SLOW_STEP_TIMEOUT_S)
            self._identity = _identify(board)
            self._idle_since_s = time.monotonic() if board.read(Command.IDLE)[0] else None
            self.wake()
            self._enter_pattern_mode()
            self.make_safe()
            self.check()
        except BaseException:
            self._release()
            raise

    def close(self) -> None:
        try:
            if self._board:
                self.make_safe()
                self._enter_idle_mode()
        finally:
            self._release()

    def identity(self) -> Meta:
        return self._identity

    def check(self) -> None:
        """The daemon calls this every few seconds between sessions, so it also begins idle mode."""
        (status,) = self._opened.read(Command.HARDWARE_STATUS)
        problems = [problem for bit, problem in _HARDWARE_ERRORS.items() if status & bit]
        if not status & _INITIALISED:
            problems.append("failed initialisation")
        if self._opened.read(Command.MAIN_STATUS)[0] & _PARKED:
            problems.append("parked mirrors")
        if problems:
            raise DeviceError(
                f"the board reports {', '.join(problems)}",
                "Switch it off, check the DMD's flex cable, and switch it on again.",
            )
        if time.monotonic() - self._stopped_s >= IDLE_AFTER_S:
            self._enter_idle_mode()

    def answers(self) -> Meta:
        is_running = self._opened.read(Command.MAIN_STATUS)[0] & _RUNNING
        self._stop()
        return {
            "claims to run after its pass": "yes" if is_running else "no",
            "hardware status when stopped": f"{self._opened.read(Command.HARDWARE_STATUS)[0]:#010b}",
            "can park its mirrors": "yes" if self._can_park else "no",
        }

    def make_safe(self) -> None:
        # Idle mode has no patterns to stop, and may keep the running bit set.
        if self._idle_since_s is None:
            self._stop()
            self._stopped_s = time.monotonic()

    def wake(self) -> None:
        self._stopped_s = math.inf
        if self._idle_since_s is not None:
            time.sleep(max(self._idle_since_s + SHORTEST_IDLE_S + _CLOCK_TICK_S - time.monotonic(), 0))
            self._opened.write(Command.IDLE, b"\0", SLOW_STEP_TIMEOUT_S)
            self._idle_since_s, self._exposures = None, None

    def load(self, masks: NDArray[np.uint8], progress: Callable[[float], None]) -> None:
        self._check_masks(masks)
        board, settings, pieces = self._opened, self.settings, _pieces(len(masks))
        images = [pack_image(masks[piece], settings) for piece in pieces]
        progress(0.0)
        self.wake()
        self._stop()
        board.write(Command.INVERT_DATA, b"\0")
        if settings.marker_output == 1:
            board.write(Command.TRIGGER_OUT_1, struct.pack("<Bhh", 0, 0, 0))
        else:
            # Its own 20 us would fall between two samples.
            board.write(Command.TRIGGER_OUT_2, struct.pack("<Bhh", 0, 0, settings.exposure_us))

        # A table entry with its replies takes about half as long as a message of image data.
        total_bytes = len(masks) * _MESSAGE_BYTES // 2 + sum(map(len, images))
        sent_bytes = 0

        def advance(size_bytes: int) -> None:
            nonlocal sent_bytes
            progress(sent_bytes / total_bytes)
            sent_bytes += size_bytes

        for index, image, plane in sorted(
            (index, image, plane) for image, piece in enumerate(pieces) for plane, index in enumerate(piece)
        ):
            advance(_MESSAGE_BYTES // 2)
            pause_us = settings.exposure_us + settings.dark_us if index == len(masks) - 1 else 0
            entry = lut_entry(index, image, plane, settings.exposure_us, settings.dark_us + pause_us)
            board.write(Command.LUT_ENTRY, entry)
        self._entries = len(masks)
        self._configure_table(len(masks))
        for image in reversed(range(len(images))):
            self._send_image(image, images[image], advance)
        self._configure_table(len(masks))
        self.check()

    def start(self, exposures: int) -> None:
        self.wake()
        # It is not known whether a board stops by itself after a pass.
        self._opened.write(Command.START_STOP, _STOP)
        if exposures != self._exposures:
            self._configure_table(exposures)
        self._opened.write(Command.START_STOP, _START)

    def loop(self) -> None:
        self.start(_ENDLESS)

    def _configure_table(self, exposures: int) -> None:
        """The images outlast this, as long as the number of entries stays the same."""
        self._opened.write(Command.LUT_CONFIGURATION, struct.pack("<HI", self._entries, exposures))
        self._exposures = exposures

    def _stop(self) -> None:
        self._opened.write(Command.START_STOP, _STOP)
        if not self._status_clears(_RUNNING, self.settings.reply_timeout_s):
            raise DeviceError("the pattern sequence does not stop", "Switch the board off and on.")

    def _enter_pattern_mode(self) -> None:
        board = self._opened
        (mode,) = board.read(Command.DISPLAY_MODE)
        # Video mode has no pattern sequence, and a board may refuse to stop one there.
        if mode != _VIDEO_MODE:
            self._stop()
        if mode != _ON_THE_FLY_MODE:
            board.write(Command.DISPLAY_MODE, bytes([_ON_THE_FLY_MODE]), SLOW_STEP_TIMEOUT_S)
            self._stop()
        # TI's erratum DLPT028: powering up, waking or a change of mode can leave blocks of mirrors stuck.
        if self._can_park:
            board.write(Command.PARK, b"\1", SLOW_STEP_TIMEOUT_S)
            board.write(Command.PARK, b"\0", SLOW_STEP_TIMEOUT_S)
            self._status_clears(_PARKED, SLOW_STEP_TIMEOUT_S)

    def _enter_idle_mode(self) -> None:
        if self._idle_since_s is None:
            self._opened.write(Command.IDLE, b"\1", SLOW_STEP_TIMEOUT_S)
            self._idle_since_s = time.monotonic()

    def _status_clears(self, bit: int, within_s: float) -> bool:
        deadline_s = time.monotonic() + within_s
        while self._opened.read(Command.MAIN_STATUS, timeout_s=within_s)[0] & bit:
            if time.monotonic() > deadline_s:
                return False
            time.sleep(0.005)
        return True

    def _check_masks(self, masks: NDArray[np.uint8]) -> None:
        if not 0 < len(masks) <= (most := DLP6500.pattern_memory):
            raise DeviceError(f"cannot hold {len(masks)} patterns", f"Load 1 to {most} at a time.")
        if self.settings.exposure_us < (least_us := self._identity["minimum_exposure_us"]):
            raise DeviceError(
                f"this board needs exposures of {least_us} us or more", "Raise dmd.exposure_us."
            )

    def _send_image(self, index: int, image: bytes, advance: Callable[[int], None]) -> None:
        self._opened.write(Command.IMAGE_START, struct.pack("<HI", index, len(image)))
        for start in range(0, len(image), _MESSAGE_BYTES):
            part = image[start : start + _MESSAGE_BYTES]
            advance(len(part))
            # Acknowledgements here have corrupted compressed images, and TI's code asks for none.
            self._opened.write_unacknowledged(Command.IMAGE_DATA, struct.pack("<H", len(part)) + part)
        self._opened.confirm(Command.IMAGE_DATA, SLOW_STEP_TIMEOUT_S)

    @property
    def _can_park(self) -> bool:
        return tuple(map(int, self._identity["firmware"].split("."))) >= _FIRST_FIRMWARE_THAT_PARKS

    @property
    def _opened(self) -> Dlpc900Link:
        if self._board is None:
            raise DeviceError("the DMD is not open", "Open it first.")
        return self._board

    def _release(self) -> None:
        board, self._board = self._board, None
        if board:
            board.close()


def _pieces(count: int) -> list[list[int]]:
    """The masks on the planes of each image. Plane 0 of each takes one of the last masks."""
    others = range(count - math.ceil(count / PLANES_PER_IMAGE))
    size = PLANES_PER_IMAGE - 1
    return [[last, *others[at * size : (at + 1) * size]] for at, last in enumerate(range(len(others), count))]


def lut_entry(index: int, image: int, plane: int, exposure_us: int, dark_us: int) -> bytes:
    exposure, dark = exposure_us.to_bytes(3, "little"), dark_us.to_bytes(3, "little")
    return struct.pack("<H3sB3sBH", index, exposure, _ONE_BIT_WHITE_CLEARED, dark, 0, plane << 11 | image)


def _identify(board: Dlpc900Link) -> Meta:
    kind, tag = board.read(Command.HARDWARE_TYPE, "B32s")
    if kind != _DLP6500_TYPE:
        raise DeviceError(
            f"the board has hardware type {kind}, not a DLP6500", "Connect a LightCrafter 6500."
        )
    patch, minor, major = board.read(Command.VERSIONS, "HBB")
    return {
        "model": "DLP6500",
        "serial_number": board.serial_number,
        "firmware": f"{major}.{minor}.{patch}",
        "firmware_tag": tag.partition(b"\0")[0].decode("ascii", "replace"),
        "minimum_exposure_us": board.read(Command.MINIMUM_EXPOSURES, "H")[0],
    }


def _import_hidapi() -> Any:
    hid = import_vendor_package("hid", "hidapi", "Uninstall `hid` first if you have that unrelated package.")
    if not hasattr(hid, "device"):
        raise DeviceError(
            "the module `hid` is not hidapi's",
            "Run `pip uninstall hid`, an unrelated package of that name, and then `pip install hidapi`.",
        )
    return hid
