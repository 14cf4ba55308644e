from typing import ClassVar

from scotopic.testing.delayer_contract import DelayerContract
from scotopic.testing.laser_contract import LaserContract
from scotopic.testing.photon_source_contract import PhotonSourceContract
from scotopic.testing.tagger_contract import TaggerContract


class TestPf32(PhotonSourceContract):
    rig = "sim-lidar"


class TestSimulatedArray(PhotonSourceContract):
    rig = "sim-lidar-array"
    rig_changes: ClassVar = {"spad.rows": 9, "spad.columns": 22, "sequence.frames_per_cycle": 1000}


class TestMultiHarp(TaggerContract):
    change: ClassVar = {"input_level_mv": -120}


class TestHydraHarp(TaggerContract):
    change: ClassVar = {"input_level_mv": 120}
    rig_changes: ClassVar = {"spad.driver": "hydraharp", "spad.bin_width_ps": 128.0}


class TestVisuv(LaserContract):
    change: ClassVar = {"intensity_percent": 42.5, "rate_hz": 40_000_000}
    rig_changes: ClassVar = {"sequence.gate_stop_ns": 24.0}


class TestMpdPsd(DelayerContract):
    change: ClassVar = {"delay_ps": 12_340, "threshold_mv": -500}
