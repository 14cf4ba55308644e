"""Turns the exceptions of `nidaqmx` into errors that say what to try."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scotopic.config.errors import DeviceError
from scotopic.drivers.kinds.digitiser import SamplesLostError
from scotopic.drivers.vendor_package import import_vendor_package

PLUG_ADVICE = "Check the DAQ's cable, and that NI MAX lists it under the rig's device_name."

_OVERFLOWS = {
    -200279: "the DAQ's host buffer overflowed",
    -200361: "the DAQ's onboard FIFO overflowed",
    **dict.fromkeys((-200141, -201314), "the DAQ's counter overflowed"),
}
_KNOWN = {
    -200284: ("the DAQ delivers no samples", "Unplug it and plug it in again."),
    -201003: ("the DAQ is gone", PLUG_ADVICE),
    -88709: ("the DAQ aborted the acquisition", PLUG_ADVICE),
    -200220: ("there is no DAQ of that name", PLUG_ADVICE),
    -50103: ("another program holds the DAQ", "Close it: a second daemon, or a test panel of NI MAX."),
    -89137: ("another task uses that terminal of the DAQ", "Close the other program, or use another pin."),
    -200088: ("the DAQ's task was closed from outside", "Stop any other daemon that uses this DAQ."),
}


def import_nidaqmx() -> Any:
    return import_vendor_package("nidaqmx", "nidaqmx[grpc]")


@contextmanager
def daq_errors(activity: str) -> Iterator[None]:
    errors = import_nidaqmx().errors
    try:
        yield
    except errors.DaqError as error:
        code = error.error_code
        if code in _OVERFLOWS:
            raise SamplesLostError(
                f"{_OVERFLOWS[code]} (DAQmx error {code})",
                "Lower the load on this machine or daq.rate_hz, and plug the DAQ in without a USB hub.",
            ) from error
        problem, advice = _KNOWN.get(
            code, (str(error).partition("\n")[0].rstrip("."), "Run the device's self-test in NI MAX.")
        )
        raise DeviceError(f"cannot {activity}: {problem} (DAQmx error {code})", advice) from error
    except errors.RpcError as error:
        raise DeviceError(
            f"cannot {activity}: no answer from NI's gRPC Device Server ({error.rpc_code.name})",
            "Check the rig's grpc_address and the network, and restart the server.",
        ) from error
    except errors.Error as error:
        raise DeviceError(
            f"cannot {activity}: NI-DAQmx is missing or too old on this machine",
            "Install it on Windows, or set the rig's grpc_address to a PC with NI's gRPC Device Server.",
        ) from error
