"""The LiDAR bench's sequence, for an array or for one detector behind mirrors."""

from collections.abc import Generator

from scotopic.config.errors import blaming
from scotopic.config.frames import RawBlock
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA
from scotopic.drivers.sequences.lidar.array import ArrayAcquisition
from scotopic.drivers.sequences.lidar.scan import ScanAcquisition
from scotopic.drivers.sequences.sequence import Sequence, Session


class LidarSequence(Sequence):
    def acquire(self, session: Session) -> Generator[RawBlock, None, None]:
        acquisition = ScanAcquisition if parts_of(session.rig).mirrors else ArrayAcquisition
        with blaming(CAMERA):
            yield from acquisition(session, self).blocks()
