from typing import ClassVar

from scotopic.testing.contract import DeviceContract


class TestPf32(DeviceContract):
    rig = "sim-lidar"
    device = "spad"
    change: ClassVar = {"frame_time_us": 33.3}


class TestVisuv(DeviceContract):
    rig = "sim-lidar"
    device = "laser"
    change: ClassVar = {"intensity_percent": 42.5, "rate_hz": 40_000_000}
    rig_changes: ClassVar = {"sequence.gate_stop_ns": 24.0}


class TestMpdPsd(DeviceContract):
    rig = "sim-lidar"
    device = "delayer"
    change: ClassVar = {"delay_ps": 12_340, "threshold_mv": -500}
