"""Depth from single-photon histograms. See docs/methods/lidar.md."""

from scotopic.pipelines.lidar.code_counts import count_codes, new_code_counts
from scotopic.pipelines.lidar.histograms import Histograms, from_cube, from_photons
from scotopic.pipelines.lidar.methods import reconstruct, train_classifier
from scotopic.pipelines.lidar.pulse import Pulse, gaussian_pulse, measured_pulse
from scotopic.pipelines.lidar.surfaces import Surfaces

__all__ = [
    "Histograms",
    "Pulse",
    "Surfaces",
    "count_codes",
    "from_cube",
    "from_photons",
    "gaussian_pulse",
    "measured_pulse",
    "new_code_counts",
    "reconstruct",
    "train_classifier",
]
