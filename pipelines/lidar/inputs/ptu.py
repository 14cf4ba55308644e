"""PicoQuant's time-tagged files, in T3 mode."""

from pathlib import Path

import numpy as np

from scotopic.config.errors import InputError
from scotopic.pipelines.files import check_size
from scotopic.pipelines.lidar.inputs.layout import Photons

_VALUES_AT_ONCE = 1 << 26


def read_ptu(path: Path, channel: str | None) -> tuple[Photons, float]:
    """The photons of all frames of one channel, and the bin width in ps. A point measurement is one pixel."""
    from ptufile import PtuFile

    with PtuFile(path) as ptu:
        if not ptu.is_t3:
            raise InputError("was recorded in T2 mode, which has no laser sync to time from; use T3 mode")
        check_size((ptu.number_records, 3), np.dtype(np.int64))
        channels = [str(number) for number in ptu.active_channels]
        if channel not in channels and (channel or len(channels) != 1):
            raise InputError(f"has photons in the channels [{', '.join(channels)}]; choose with --variable")
        number, bin_width_ps = int(channel or channels[0]), ptu.tcspc_resolution * 1e12
        if not ptu.is_image:
            records = ptu.decode_records()
            times = records["dtime"][records["channel"] == number]
            return (np.zeros(len(times), np.int64), times, (1, 1)), bin_width_ps

        _, rows, columns, _, bins = ptu.shape
        check_size((columns, bins), np.dtype(np.uint32))
        strip_rows = max(1, _VALUES_AT_ONCE // (columns * bins))
        raw, strips = ptu.read_records(), []
        for top in range(0, rows, strip_rows):
            rows_wanted = (slice(None), slice(top, min(top + strip_rows, rows)))
            strip = ptu.decode_image(
                rows_wanted, records=raw, dtype=np.uint32, frame=-1, channel=number - ptu.active_channels[0]
            ).reshape(-1)
            found = np.flatnonzero(strip)
            strips.append(np.repeat(found + top * columns * bins, strip[found]))
    pixels, ticks = np.divmod(np.concatenate(strips), bins)
    return (pixels, ticks, (rows, columns)), bin_width_ps
