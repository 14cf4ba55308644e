"""PicoQuant's time-tagged files (.ptu and .ht3) and its histograms (.phu)."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.variable import Axis, Variable, check_size
from scotopic.pipelines.lidar.inputs.markers import scanned_photons
from scotopic.pipelines.lidar.inputs.request import Content, Photons, Request

if TYPE_CHECKING:
    from ptufile import PtuFile

_VALUES_AT_ONCE = 1 << 26
_T2_SYNC = 0b1000000
"""The top seven bits of a sync record: special, on channel 0. A PicoHarp 300 has no such records."""


def read_time_tags(path: Path, request: Request) -> Content:
    """The photons of all frames of one channel. Without a scan, they are one pixel."""
    from ptufile import PtuFile

    request.refuse("time-tagged photons", "axes")
    check_size((path.stat().st_size // 4, 3), np.int64)
    with PtuFile(_as_ptu(path) if path.suffix.lower() == ".ht3" else path) as ptu:
        if path.stat().st_size - ptu.record_offset < 4 * ptu.number_records:
            raise ValueError(f"it should hold {ptu.number_records:,} records")
        width_ps = ptu.tcspc_resolution * 1e12
        open_ticks = min(ptu.number_bins_in_period, ptu.number_bins_max) if ptu.is_t3 else 0
        if ptu.is_t3 and ptu.is_image and "ImgHdr_LineStart" in ptu.tags:
            image = _image(ptu, _channel(list(ptu.active_channels), request))
            return Content(image, width_ps, open_ticks=open_ticks)
        records = ptu.decode_records()
        if ptu.is_t3:
            photons = records[records["channel"] == _channel(list(ptu.active_channels), request)]
            ticks = photons["dtime"]
        else:
            photons, delays, period = _after_sync(ptu, records, request)
            width_ps = request.bin_width_ps or ptu.global_resolution * 1e12
            scale = ptu.global_resolution * 1e12 / width_ps
            ticks, open_ticks = delays * scale, int(period * scale)
        # Programs other than the maker's keep the scan's tags under prefixes of their own.
        scan = {name.rpartition("_")[2]: value for name, value in ptu.tags.items() if "Hdr_" in name}
    markers = records[records["marker"] > 0]
    scanned = scanned_photons(photons["time"], ticks, markers, scan, request)
    return Content(scanned, width_ps, open_ticks=open_ticks)


def _channel(channels: list[int], request: Request) -> int:
    names = [str(number) for number in channels]
    if not names:
        raise InputError("holds no photons")
    if request.variable not in names and (request.variable or len(names) != 1):
        raise InputError(f"has photons in the channels [{', '.join(names)}]; choose with --variable")
    return int(request.variable or names[0])


def _image(ptu: "PtuFile", channel: int) -> NDArray[Any] | Photons:
    """A cube, unless that would be too large."""
    _, rows, columns, _, bins = ptu.shape
    check_size((columns, bins), np.uint32)
    check_size((rows, columns), object)
    strip_rows = max(1, _VALUES_AT_ONCE // (columns * bins))
    raw, strips = ptu.read_records(), []
    for top in range(0, rows, strip_rows):
        rows_wanted = (slice(None), slice(top, min(top + strip_rows, rows)))
        strip = ptu.decode_image(
            rows_wanted, records=raw, dtype=np.uint32, frame=-1, channel=channel - ptu.active_channels[0]
        ).reshape(-1, columns, bins)
        if len(strip) == rows:
            return strip
        found = np.flatnonzero(strip)
        strips.append(np.repeat(found + top * columns * bins, strip.reshape(-1)[found]))
    return Photons(*np.divmod(np.concatenate(strips), bins), (rows, columns))


def _after_sync(
    ptu: "PtuFile", records: NDArray[Any], request: Request
) -> tuple[NDArray[Any], NDArray[Any], float]:
    """The photons of T2 records, their delays from the last sync, and the laser's period if it is steady."""
    from ptufile import PtuRecordType

    is_sync = (ptu.read_records() >> 25 == _T2_SYNC) & (ptu.record_type != PtuRecordType.PicoHarpT2)
    channels = np.unique(records["channel"][~is_sync & (records["channel"] >= 0)]).tolist()
    if not is_sync.any():
        steady = [each for each in channels if _is_steady(records["time"][records["channel"] == each])]
        if len(steady) != 1:
            raise InputError("was recorded in T2 mode with no laser sync to time from, so it holds no range")
        request.notes.append(f"taking channel {steady[0]}, which ticks steadily, as the laser sync")
        is_sync = records["channel"] == steady[0]
        channels.remove(steady[0])
    syncs = records["time"][is_sync].astype(np.int64)
    photons = records[~is_sync & (records["channel"] == _channel(channels, request))]
    photons = photons[photons["time"] >= syncs[0]]
    times = photons["time"].astype(np.int64)
    delays = times - syncs[np.searchsorted(syncs, times, "right") - 1]
    if not _is_steady(syncs):
        return photons, delays, 0.0
    # A divider records only every so many pulses, and a sync may be missed.
    period = float(np.median(np.diff(syncs))) / max(1, ptu.tags.get("HWSync_Divider", 1))
    return photons, delays % period, period


def _is_steady(times: NDArray[Any]) -> bool:
    gaps = np.diff(times[:100_000].astype(np.int64))
    return len(gaps) > 8 and bool(np.mean(np.abs(gaps - np.median(gaps)) < 0.02 * np.median(gaps)) > 0.8)


def _as_ptu(path: Path) -> io.BytesIO:
    """No library reads version 2 of a HydraHarp's .ht3, but only its header differs from that of a .ptu."""
    from ptufile import PtuRecordType

    content = path.read_bytes()
    kinds = {b"1.0": PtuRecordType.HydraHarpT3, b"2.0": PtuRecordType.HydraHarp2T3}
    mode, resolution_ps, input_count = struct.unpack_from("<340xi8xd304xi", content)
    if not content.startswith(b"HydraHarp") or content[16:19] not in kinds or mode != 3:
        raise ValueError("it does not start as version 1.0 or 2.0 in T3 mode does")
    tail = 696 + 20 * input_count
    sync_hz, image_words, record_count = struct.unpack_from("<i8xiq", content, tail)
    start = tail + 24 + 4 * image_words
    if len(content) - start < 4 * record_count:
        raise ValueError(f"it should hold {record_count:,} records")
    tags = {
        "Measurement_Mode": 3,
        "Measurement_SubMode": 0,
        "MeasDesc_Resolution": resolution_ps * 1e-12,
        "MeasDesc_GlobalResolution": 1 / max(sync_hz, 1),
        "TTResultFormat_TTTRRecType": kinds[content[16:19]],
        "TTResultFormat_BitsPerRecord": 32,
        "TTResult_NumberOfRecords": record_count,
        "Header_End": 0,
    }
    header = b"".join(
        struct.pack("<32siId", name.encode(), -1, 0x20000008, value)
        if isinstance(value, float)
        else struct.pack("<32siIq", name.encode(), -1, 0x10000008, value)
        for name, value in tags.items()
    )
    return io.BytesIO(b"PQTTTR\0\0" + b"1.0.00\0\0" + header + content[start:])


@contextmanager
def phu_variables(path: Path) -> Iterator[list[Variable]]:
    """Each curve by its number from 0."""
    from ptufile import PhuFile

    def load(curve: int, bins: int) -> NDArray[Any]:
        return np.asarray(phu.histograms(curve)[0]).reshape(bins)

    with PhuFile(path) as phu:
        # The curves' own resolutions include the binning, which `PhuFile.histogram_resolutions` leaves out.
        curves = zip(
            phu.tags["HistResDscr_HistogramBins"], phu.tags["HistResDscr_MDescResolution"], strict=True
        )
        yield [
            Variable(
                str(curve),
                (bins,),
                np.dtype(np.uint32),
                partial(load, curve, bins),
                partial(tuple, [Axis("time", width_s * 1e12)]),
            )
            for curve, (bins, width_s) in enumerate(curves)
        ]
