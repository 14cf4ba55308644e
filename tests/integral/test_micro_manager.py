"""The Micro-Manager drivers, on the real core: with its demo devices as they are, and on our scene."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from skimage.registration import phase_cross_correlation

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.integral.micro_manager import MicroManagerCameraSettings, MicroManagerStageSettings
from scotopic.config.integral.micro_manager_file import DevicePart
from scotopic.config.rig_file import load_rig
from scotopic.config.rig_parser import parse_table
from scotopic.drivers.cameras.micro_manager.camera import MicroManagerCamera
from scotopic.drivers.kinds.camera import PassingError
from scotopic.drivers.micro_manager import Installation
from scotopic.drivers.positioners.micro_manager.stage import MicroManagerStage
from scotopic.testing import local_bench
from scotopic.testing.camera_contract import CameraContract
from scotopic.testing.positioner_contract import PositionerContract
from scotopic.testing.waiting import wait_until

pymmcore = pytest.importorskip("pymmcore")
ADAPTERS = Path(pytest.importorskip("mm_test_adapters").device_adapter_path())

DEMO = {"adapter_folder": str(ADAPTERS), "config_file": str(ADAPTERS / "MMConfig_demo.cfg")}
CAMERA = DEMO | {
    "driver": "micro-manager-camera",
    "label": "Camera",
    "sensor_width_mm": 36.0,
    "exposure_s": 0.02,
}
STAGE = DEMO | {
    "driver": "micro-manager-stage",
    "label": "XY",
    "x_travel_mm": [-10, 10],
    "y_travel_mm": [-20, 5],
    "speed_property": "Velocity",
}
LAB_FILE = """Property,Core,Initialize,0
Device,COM1,SerialManager,COM1
Device,COM2,SerialManager,COM2
Device,Hub,ASITiger,TigerCommHub
Device,XY,ASITiger,XYStage:XY:31
Device,Laser,Cobolt,Cobolt
Device,Camera,PVCAM,Camera-1
Property,Hub,Port,COM1
Property,Laser,Port,COM2
Property,COM1,BaudRate,115200
Parent,XY,Hub
Property,Core,Initialize,1
Property,Core,Shutter,Laser
ConfigGroup,System,Startup,Laser,Power,100
ConfigGroup,System,Startup,Camera,Step-\xb5m,2
"""


class TestCamera(CameraContract):
    rig_changes = {"devices.camera": CAMERA | {"black_level": 100.0}, "scene.width_px": 48}  # noqa: RUF012


class TestStage(PositionerContract):
    rig_changes = {"devices.stage": STAGE | {"speed_mm_per_s": 20.0}}  # noqa: RUF012
    change = {"speed_mm_per_s": 7.0}  # noqa: RUF012


def opened(table, core=None, **changes):
    """A driver for real hardware. `core` lets the test look into the core that it uses."""
    is_camera = table is CAMERA
    settings = parse_table(
        MicroManagerCameraSettings if is_camera else MicroManagerStageSettings, table | changes
    )
    link = core and Installation(lambda: core, settings.adapter_folder, settings.config_file)
    driver = (MicroManagerCamera if is_camera else MicroManagerStage)(settings, link)
    driver.open()
    return closing(driver)


def move(stage, x_mm, y_mm):
    stage.start_move(x_mm, y_mm)
    wait_until(lambda: not stage.poll()["moving"])


@pytest.mark.parametrize(("pixel_type", "top"), [("8bit", 255), ("16bit", 65535)])
def test_grey_pictures_are_the_cores_less_black(pixel_type, top):
    core = pymmcore.CMMCore()
    with opened(CAMERA, core, properties={"PixelType": pixel_type, "Binning": 2}, black_level=10.0) as camera:
        photo = camera.capture()
        np.testing.assert_array_equal(photo.pixels, core.getImage() - 10.0)
        assert (photo.pixels.shape, photo.white_level) == ((256, 256), top - 10)
        assert camera.readback()["properties"] == {"PixelType": pixel_type, "Binning": "2"}


@pytest.mark.parametrize(("pixel_type", "bits"), [("32bitRGB", 8), ("64bitRGB", 16)])
def test_packed_colour_is_unpacked_to_red_green_and_blue(pixel_type, bits):
    core = pymmcore.CMMCore()
    with opened(CAMERA, core, properties={"PixelType": pixel_type}) as camera:
        photo, packed = camera.capture(), core.getImage()
    for channel, shift in enumerate((2 * bits, bits, 0)):
        np.testing.assert_array_equal(photo.pixels[..., channel], (packed >> shift) % 2**bits)
    assert (photo.pixels[..., 0] != photo.pixels[..., 2]).any()
    assert photo.white_level == 2**bits - 1


def test_a_silently_refused_exposure_is_an_error():
    with pytest.raises(DeviceError, match=r"keeps its exposure at 0\.01 s instead of 20 s"):
        opened(CAMERA, exposure_s=20.0)


@pytest.mark.parametrize(
    ("table", "changes", "words"),
    [
        (CAMERA, {"label": "Cam"}, "no device 'Cam', but only DHub, Camera"),
        (CAMERA, {"label": "XY"}, "right type"),
        (STAGE, {"label": "Camera"}, "right type"),
        (STAGE, {"config_file": "nowhere.cfg"}, "cannot be read"),
        (CAMERA, {"properties": {"Binning": 3}}, 'Cannot set property "Binning" to "3"'),
        (CAMERA, {"properties": {"Bining": 2}}, "Bining.*Property Browser"),
        (CAMERA, {"properties": {"CameraID": "mine"}}, "read-only"),
    ],
)
def test_a_wrong_setting_is_named(table, changes, words):
    with pytest.raises(DeviceError, match=words):
        opened(table, **changes)


def test_an_adapter_that_is_not_in_the_folder_is_named(tmp_path):
    """Not the demo adapter, since Windows finds that anywhere once this process has loaded it."""
    (tmp_path / "lab.cfg").write_text(LAB_FILE, encoding="utf-8")
    with pytest.raises(DeviceError, match=r"Failed to load device adapter.*PVCAM.*`adapter_folder`"):
        opened(CAMERA, config_file=str(tmp_path / "lab.cfg"))


def test_a_move_may_outlast_the_cores_timeout_and_can_be_stopped_half_way():
    core = pymmcore.CMMCore()
    with opened(STAGE, core, speed_mm_per_s=10.0) as stage:
        core.setTimeoutMs(50)
        move(stage, 3.0, 0.0)
        assert stage.poll()["position_mm"] == pytest.approx([3, 0], abs=1e-4)
        stage.start_move(3.0, -20.0)
        wait_until(lambda: stage.poll()["position_mm"][1] < -0.2)
        stage.make_safe()
        assert not stage.poll()["moving"]
        assert -19 < stage.poll()["position_mm"][1] < -0.2


def test_the_beads_shift_with_the_stage():
    """The demo camera sees the demo stage only within one core, so here the drivers share one."""

    class SharedCore(pymmcore.CMMCore):
        def loadSystemConfiguration(self, path):  # noqa: N802
            if "XY" not in self.getLoadedDevices():
                super().loadSystemConfiguration(path)

    core, beads = SharedCore(), {"Mode": "Fluorescent Beads"}
    with (
        opened(STAGE, core, also_load=["Camera", "Z"]) as stage,
        opened(CAMERA, core, properties=beads) as camera,
    ):
        before = camera.capture().pixels
        move(stage, 0.02, 0.0)
        shift = phase_cross_correlation(camera.capture().pixels, before, normalization=None)[0]
        stage.close()
    assert shift.tolist() == [0, -20]


def test_each_driver_loads_only_its_own_device_and_no_shutter():
    cores = pymmcore.CMMCore(), pymmcore.CMMCore()
    with opened(CAMERA, cores[0]), opened(STAGE, cores[1]):
        assert [set(core.getLoadedDevices()) for core in cores] == [
            {"Core", "DHub", "Camera"},
            {"Core", "DHub", "XY"},
        ]
        assert not cores[0].getAutoShutter()


def test_a_device_takes_its_hub_and_port_from_a_file_and_nothing_else(tmp_path):
    path = tmp_path / "lab.cfg"
    path.write_bytes(LAB_FILE.replace("\n", "\r\n").encode("latin-1"))
    lines = LAB_FILE.encode("latin-1").splitlines()
    assert DevicePart(path, ["XY"]).to_bytes().splitlines() == [lines[i] for i in (0, 1, 3, 4, 7, 9, 10, 11)]
    assert DevicePart(path, ["Camera"]).to_bytes().splitlines() == [lines[i] for i in (0, 6, 11, 14)]

    file = {"config_file": str(path)}
    changes = {"simulated": False, "devices.camera": CAMERA | file, "devices.stage": STAGE | file}
    load_rig("sim-integral", changes)
    path.write_text(LAB_FILE + "Parent,Camera,Hub\n", encoding="utf-8")
    with pytest.raises(RigError, match="shares the port COM1"):
        load_rig("sim-integral", changes)


@pytest.mark.parametrize(
    "changes",
    [{}, {"bayer_pattern": "GBRG"}, {"properties": {"PixelType": "64bitRGB", "Cooler": "On"}}],
    ids=["monochrome", "mosaic", "packed"],
)
def test_the_scene_comes_through_in_its_true_colours_and_a_failed_snap_gives_no_old_picture(changes):
    scene = {"scene.width_px": 96, "scene.peak_electrons": 5000.0, "scene.stage_error_mm": 0}
    devices = {"devices.camera": CAMERA | {"black_level": 100.0} | changes, "devices.stage": STAGE}
    one_view = {"sequence.rows": 1, "sequence.columns": 1, "devices.stage.speed_mm_per_s": 200.0}
    with local_bench("sim-integral", devices | scene | one_view) as bench:
        (view,), truth = bench.blocks(1), bench.truth()["all_in_focus"].data
        assert view.data[0].shape == truth.shape == ((64, 96, 3) if changes else (64, 96))
        assert np.abs(view.data[0] - truth).mean() < 0.03 * truth.mean()
        bench.world.inject("camera", "refuses")
        with pytest.raises(PassingError, match="snap failed"):
            bench.device("camera").capture()
