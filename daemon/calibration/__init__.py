"""Runs a bench's calibrations, as an ordinary client of its daemon."""

from scotopic.daemon.calibration.bench import Bench, CancelledError, Progress
from scotopic.daemon.calibration.calibrator import Calibrator, Report, Revision
from scotopic.daemon.calibration.procedure import Findings, Procedure, curve

__all__ = [
    "Bench",
    "Calibrator",
    "CancelledError",
    "Findings",
    "Procedure",
    "Progress",
    "Report",
    "Revision",
    "curve",
]
