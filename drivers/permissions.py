"""Finds devices that are plugged in but closed to this user, which drivers see only as a failure to open."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scotopic.config.errors import DeviceError

_USB_DEVICES = Path("/sys/bus/usb/devices")
_USB_NODES = Path("/dev/bus/usb")


class AccessError(DeviceError):
    """The system denies this user a device."""


def check_serial_access(port: str) -> None:
    if os.name == "posix" and _is_denied(Path(port)):
        raise AccessError(
            f"this user may not use {port}",
            f"Join the group that `ls -l {port}` shows, as in `sudo usermod -aG dialout $USER`, "
            "and log in again.",
        )


def check_usb_access(vendor_id: int, product_id: int) -> None:
    """Only Linux has these folders, and only Linux needs a rule."""
    vendor, product = f"{vendor_id:04x}", f"{product_id:04x}"
    for folder in (path.parent for path in _USB_DEVICES.glob("*/idVendor")):
        *ids, bus, number = (
            (folder / name).read_text().strip() for name in ("idVendor", "idProduct", "busnum", "devnum")
        )
        if ids == [vendor, product] and _is_denied(_USB_NODES / bus.zfill(3) / number.zfill(3)):
            raise AccessError(
                f"this user may not use the USB device {vendor}:{product}",
                f'Add the line SUBSYSTEM=="usb", ATTR{{idVendor}}=="{vendor}", '
                f'ATTR{{idProduct}}=="{product}", TAG+="uaccess" to /etc/udev/rules.d/70-scotopic.rules, '
                "and plug the device in again.",
            )


@contextmanager
def explaining_usb_denial(vendor_id: int, product_id: int) -> Iterator[None]:
    """Replace a failure to connect with the missing permission, if that is its cause."""
    try:
        yield
    except DeviceError:
        check_usb_access(vendor_id, product_id)
        raise


def _is_denied(node: Path) -> bool:
    return node.exists() and not os.access(node, os.R_OK | os.W_OK)
