from pathlib import Path

from scotopic.testing.contract import DeviceContract


class TestMeter(DeviceContract):
    rig = Path(__file__).parent / "power_meter" / "templates" / "power.toml"
    device = "meter"
    change = {"wavelength_nm": 1064}  # noqa: RUF012
