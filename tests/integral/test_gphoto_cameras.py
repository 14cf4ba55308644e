"""The camera driver, against its emulator and against libgphoto2's own virtual camera."""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.errors import DeviceError
from scotopic.config.integral.devices import D850Settings
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.drivers.cameras.gphoto.bodies import BODIES
from scotopic.drivers.cameras.gphoto.camera import GphotoCamera
from scotopic.drivers.cameras.gphoto.connection import Connection, abilities_of, parse_choice
from scotopic.drivers.kinds.camera import PassingError
from scotopic.simulators import make_emulator
from scotopic.simulators.cameras.gphoto import bodies as emulated
from scotopic.simulators.cameras.gphoto.menu import Menu
from scotopic.simulators.integral.photo_files import raw_file
from scotopic.simulators.integral.sensor import Sensor
from scotopic.testing import local_bench
from scotopic.testing.camera_contract import CameraContract

SMALL = {"scene.width_px": 48}


class TestD850(CameraContract):
    change = {"exposure_s": 0.2, "iso": 1600}  # noqa: RUF012
    rig_changes = SMALL


def body(driver, **settings):
    return SMALL | {"devices.camera": {"driver": driver, "sensor_width_mm": 36.0, **settings}}


class TestCanon(TestD850):
    change = {"exposure_s": 0.4, "iso": 1600}  # noqa: RUF012
    rig_changes = body("canon-eos", exposure_s=0.02)


class TestSony(TestCanon):
    rig_changes = body("sony-alpha", exposure_s=0.02)


@pytest.fixture
def bench():
    with local_bench("sim-integral", SMALL | {"devices.camera.busy_timeout_s": 0.2}) as bench:
        yield bench


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1/60", 1 / 60),
        ("10/25", 0.4),
        ("30", 30),
        ("Bulb", None),
        ("x 200", None),
        ("1/0", None),
        ("10.3", 10.3),
        ("0", None),
    ],
)
def test_reads_shutter_choices(text, number):
    assert parse_choice(text) == number


def test_takes_the_nearest_step_and_says_which(bench):
    bench.set({"camera.exposure_s": 1.5, "camera.iso": 420})
    bench.apply_changes()
    assert bench.device("camera").readback() == {"exposure_s": 1.6, "iso": 400, "battery": "60%"}
    assert Menu(bench.world)["shutterspeed2"] == "16/10"


def test_overrides_what_a_photographer_left_and_follows_the_dials(bench):
    camera, menu = bench.device("camera"), Menu(bench.world)
    names = ("capturetarget", "autofocus", "autoiso", "longexpnr", "imagequality")
    assert [menu[name] for name in names] == ["Internal RAM", "Off", "Off", "Off", "NEF (Raw)"]
    menu.store("iso", "800")
    camera.capture()
    assert camera.readback()["iso"] == 800
    menu.store("imagequality", "JPEG Fine")
    with pytest.raises(DeviceError, match="another format"):
        camera.capture()


@pytest.mark.parametrize(
    ("driver", "variant", "image_format", "menu"),
    [
        ("canon-eos", "", "raw", {"imageformat": "RAW", "shutterspeed": "0.3", "drivemode": "Single"}),
        ("canon-eos", "", "jpeg", {"imageformat": "S1", "capturetarget": "Internal RAM"}),
        ("canon-eos", "long-format-names", "jpeg", {"imageformat": "Small Fine JPEG"}),
        ("sony-alpha", "", "jpeg", {"imagequality": "Fine", "imagesize": "Small", "capturetarget": "sdram"}),
        ("sony-alpha", "older-body", "raw", {"shutterspeed": "1/3", "iso": "400", "autofocus": "2"}),
    ],
)
def test_each_make_is_set_up_in_its_own_words(driver, variant, image_format, menu):
    with local_bench(
        "sim-integral", body(driver, exposure_s=0.31, iso=420, image_format=image_format)
    ) as bench:
        if variant:
            bench.world.inject("camera", variant)
        camera = bench.device("camera")
        assert {name: Menu(bench.world)[name] for name in menu} == menu
        assert camera.readback()["exposure_s"] == Menu(bench.world).exposure_s()
        assert camera.capture().white_level == {"raw": 15520 - 400, "jpeg": 1}[image_format]


@pytest.mark.parametrize(
    ("driver", "variant", "words"),
    [
        ("sony-alpha", "mtp-mode", "PC Remote"),
        ("canon-eos", "mechanical-dial", "keeps autoexposuremode at 'P'"),
    ],
)
def test_a_body_in_the_wrong_mode_says_what_to_turn(driver, variant, words, monkeypatch):
    monkeypatch.setitem(BODIES, driver, replace(BODIES[driver], lag_s=0.2))
    with local_bench("sim-integral", body(driver)) as bench:
        bench.world.inject("camera", variant)
        with pytest.raises(DeviceError, match=words):
            bench.device("camera")


def test_the_emulated_models_are_those_of_libgphoto2():
    gphoto2 = pytest.importorskip("gphoto2")
    makers = {"d850": 0x04B0, "canon-eos": 0x04A9, "sony-alpha": 0x054C}
    for driver, variants in emulated.BODIES.items():
        for one in variants.values():
            abilities = abilities_of(gphoto2, one.model)
            assert abilities.usb_vendor == makers[driver]
            assert bool(abilities.operations & gphoto2.GP_OPERATION_CAPTURE_IMAGE) == ("MTP" not in one.model)


def test_the_margins_of_a_full_size_raw_file_do_not_change_the_pixel_pitch():
    with local_bench("sim-integral", {"scene.width_px": 4128, "scene.target": "capped"}) as bench:
        pixels = bench.device("camera").capture().pixels
        hot = Sensor(bench.rig.scene).hot_pixels()
    assert pixels.shape == (2752, 4128, 3)
    assert np.median(pixels[hot]) > 20


def test_an_image_area_of_another_width_than_the_rig_states_is_refused(bench, monkeypatch):
    camera, dx_file = bench.device("camera"), raw_file(np.full((3616, 5440), 400, np.uint16))
    monkeypatch.setattr(Connection, "capture", lambda _: (dx_file, "capt0000.nef"))
    with pytest.raises(DeviceError, match=r"23\.5 mm wide"):
        camera.capture()


def test_leaves_no_file_on_the_camera_even_with_two_a_shot(bench):
    camera = bench.device("camera")
    Menu(bench.world).store("imagequality", "NEF+Fine")
    assert all(camera.capture().is_raw for _ in range(10))


def test_notices_a_setting_that_is_silently_not_taken(bench):
    with closing(Connection(make_emulator(bench.world, "camera").connect(), "Nikon", None, 0)) as camera:
        for name, value in (("capturetarget", "Nowhere"), ("iso", "110"), ("focusmode", "AF-C")):
            with pytest.raises(DeviceError, match=f"keeps {name} at"):
                camera.set(name, value)


def test_waits_for_a_busy_camera():
    with local_bench("sim-integral", SMALL | {"devices.camera.busy_timeout_s": 100.0}) as bench:
        camera = bench.device("camera")
        bench.world.inject("camera", "busy")
        threading.Timer(0.3, bench.world.repair).start()
        assert camera.capture().pixels.shape == (32, 48, 3)


@pytest.mark.parametrize(
    ("fault", "words", "may_pass"),
    [
        ("busy", "stays busy", True),
        ("refuses", "refused", True),
        ("truncated", "damaged", True),
        ("garbled", "link", True),
        ("unplugged", "gone", False),
        ("card-full", "full", False),
    ],
)
def test_tells_passing_faults_from_lasting_ones(bench, fault, words, may_pass):
    camera = bench.device("camera")
    bench.world.inject("camera", fault)
    with pytest.raises(DeviceError, match=words) as raised:
        camera.capture()
    assert isinstance(raised.value, PassingError) == may_pass


def test_a_second_user_is_told_who_may_hold_the_camera(bench):
    bench.device("camera")
    with pytest.raises(DeviceError, match=r"another program.*gvfs"):
        make_driver(bench.rig, "camera", bench.world).open()


def test_a_wrong_port_lists_the_cameras():
    with (
        local_bench("sim-integral", SMALL | {"devices.camera.port": "usb:009,009"}) as bench,
        pytest.raises(DeviceError, match="D850 on usb:001,004"),
    ):
        bench.device("camera")


def test_only_real_hardware_needs_the_gphoto2_package(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "gphoto2", None)
    assert bench.device("camera").capture().white_level == 15520 - 400
    with pytest.raises(DeviceError, match="no Windows build"):
        GphotoCamera(D850Settings(driver="d850")).open()


VIRTUAL_CAMERA_SCRIPT = """
import json, gphoto2
from scotopic.config.errors import DeviceError
from scotopic.config.integral.photo import decode_photo
from scotopic.drivers.cameras.gphoto.connection import Connection
from scotopic.simulators.cameras.gphoto.library import Library

camera = Connection(gphoto2, "Nikon", None, 1.0)
camera.set("capturetarget", "Memory card")
camera.set("autofocus", "Off")
shutter = camera.choices("shutterspeed")[2]
camera.set("shutterspeed", shutter)
found = {"model": camera.model}
found["pixel"] = [decode_photo(*camera.capture()).pixels[0, 0].tolist() for _ in range(2)]
try:
    camera.get("iso")
except DeviceError as error:
    found["problem"] = error.problem
camera.close()
constants = [name for name in vars(Library) if name.startswith("GP_")]
found["wrong"] = [name for name in constants if getattr(gphoto2, name) != getattr(Library, name)]
print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only the Linux wheel has the virtual camera")
def test_the_calls_work_on_the_virtual_camera_of_libgphoto2(tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "view.jpg").write_bytes(
        raw_file(np.tile(np.uint16([[1400, 500], [503, 390]]), (32, 48)))
    )
    environment = os.environ | {"VCAMERADIR": str(tmp_path / "card"), "XDG_CONFIG_HOME": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", VIRTUAL_CAMERA_SCRIPT],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {
        "model": "Nikon DSC D750",
        "pixel": [[1000, 101.5, -10]] * 2,
        "problem": "the Nikon DSC D750 has no setting iso",
        "wrong": [],
    }
