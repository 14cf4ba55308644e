"""The LiDAR bench's calibrations. Each may rest on those before it."""

from scotopic.daemon.benches.lidar.calibration.centre import CENTRE
from scotopic.daemon.benches.lidar.calibration.dark import DARK, DETECTOR_DARK
from scotopic.daemon.benches.lidar.calibration.mirror_lag import MIRROR_LAG
from scotopic.daemon.benches.lidar.calibration.reference import KNN_REFERENCE
from scotopic.daemon.benches.lidar.calibration.wall import RESPONSE, TIMING, ZERO_RANGE

PROCEDURES = (DARK, DETECTOR_DARK, MIRROR_LAG, TIMING, RESPONSE, ZERO_RANGE, CENTRE, KNN_REFERENCE)
