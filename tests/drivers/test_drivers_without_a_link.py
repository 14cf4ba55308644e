"""The drivers as a real rig makes them: on a true serial device, or with their vendor's software absent."""

import os
import select
import socket
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from scotopic.config.errors import DeviceError
from scotopic.config.plugins import load_plugin
from scotopic.testing import local_bench, wait_until

STAGE = {"speed_mm_per_s": 200.0, "reply_timeout_s": 10.0}
STAGES = {
    "grbl": {"driver": "grbl", "port": "emulated", **STAGE},
    "zaber": {"driver": "zaber", "port": "emulated", "microstep_um": 0.047625, **STAGE},
    "esp301-rs232": {"driver": "esp301", "resource": "emulated", **STAGE},
    "esp301-usb": {"driver": "esp301", "resource": "emulated", "baud_rate": 921600, **STAGE},
}
needs_pty = pytest.mark.skipif(sys.platform != "linux", reason="other systems' ptys differ or are absent")


@contextmanager
def cable(bench, device):
    """Gives the path of a pty that leads to the emulator. Leaving pulls the cable."""
    far_end, port = os.openpty()
    pulled = threading.Event()
    emulator = socket.create_connection(("127.0.0.1", bench.world.get(f"{device}-port")))
    emulator.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def carry():
        while not pulled.is_set():
            for source in select.select([far_end, emulator], [], [], 0.02)[0]:
                if source is emulator:
                    os.write(far_end, emulator.recv(4096))
                else:
                    emulator.sendall(os.read(far_end, 4096))

    thread = threading.Thread(target=carry, daemon=True)
    thread.start()
    try:
        yield os.ttyname(port)
    finally:
        pulled.set()
        thread.join()
        emulator.close()
        os.close(port)
        os.close(far_end)


def real_driver(bench, device, **changes):
    settings = bench.rig.devices[device].model_copy(update=changes)
    return load_plugin("drivers", settings.driver)(settings)


@needs_pty
def test_the_delayer_works_on_a_serial_device_and_names_its_loss():
    with local_bench("sim-lidar", {"devices.delayer.reply_timeout_s": 2.5}) as bench:
        with cable(bench, "delayer") as path:
            delayer = real_driver(bench, "delayer", port=path)
            delayer.open()
            assert delayer.readback()["delay_ps"] == delayer.settings.delay_ps
            with pytest.raises(DeviceError, match="holds the port"):
                real_driver(bench, "delayer", port=path).open()
        with closing(delayer), pytest.raises(DeviceError, match="lost the connection"):
            delayer.check()


@needs_pty
@pytest.mark.parametrize("kind", STAGES)
def test_a_stage_moves_on_a_serial_device_and_names_its_loss(kind):
    changes = {"devices.stage": dict(STAGES[kind]), "scene.width_px": 48, "scene.homing_s": 0.05}
    with local_bench("sim-integral", changes) as bench:
        with cable(bench, "stage") as path:
            address = {"port": path} if "port" in STAGES[kind] else {"resource": f"ASRL{path}::INSTR"}
            stage = real_driver(bench, "stage", **address)
            stage.open()
            stage.start_homing()
            wait_until(lambda: stage.poll()["homed"])
            target_mm = [low + 0.9 * (high - low) for low, high in stage.travel_mm()]
            stage.start_move(*target_mm)
            wait_until(lambda: not stage.poll()["moving"])
            assert stage.poll()["position_mm"] == pytest.approx(target_mm, abs=3e-3)
        for step in (stage.check, stage.close):
            with pytest.raises(DeviceError, match="lost the connection"):
                step()


@pytest.mark.parametrize(("device", "words"), [("spad", "cannot load"), ("laser", "cannot load|Windows")])
def test_a_missing_vendor_library_is_named(tmp_path, device, words):
    with local_bench("sim-lidar") as bench:
        driver = real_driver(bench, device, library=tmp_path / "absent.dll")
        with pytest.raises(DeviceError, match=words):
            driver.open()
        driver.close()


@pytest.mark.parametrize(
    ("device", "changes", "words"),
    [
        ("dmd", {"serial_number": "absent"}, "no DLPC900|cannot choose"),
        ("daq", {"device_name": "absent"}, "NI-DAQmx is missing|no DAQ called"),
    ],
)
def test_an_absent_usb_device_is_named(device, changes, words):
    with local_bench("sim-single-pixel") as bench:
        driver = real_driver(bench, device, **changes)
        with pytest.raises(DeviceError, match=words):
            driver.open()
        driver.close()
