"""The T3 decoder against PicoQuant's documented examples, against ptufile, and on random bits."""

import numba
import numpy as np
import ptufile
import pytest

from scotopic.config.errors import DeviceError
from scotopic.drivers.photon_sources.picoquant import t3_records
from scotopic.drivers.photon_sources.picoquant.t3_records import T3Decoder


def decoded(records, channel=0, code_count=32_769, cuts=()):
    """Photons as (pulse, code), markers as (pulse, mask), wraps and late photons, over all the pieces."""
    decoder, photons, markers, wraps, late = T3Decoder(channel, code_count), [], [], 0, 0
    for piece in np.split(np.asarray(records, np.uint32), cuts):
        tags = decoder.decode(piece)
        photons += [divmod(tag, 1 << 16) for tag in tags.photons.tolist()]
        markers += [divmod(tag, 1 << 16) for tag in tags.markers.tolist()]
        wraps, late = wraps + tags.overflows, late + tags.out_of_range
    return photons, markers, wraps, late


def test_known_records():
    records = [0x82000005, 0x0004B007, 0xFE000001, 0x03FFFFFF, 0xFE000003, 0x8C00000A, 0xFE000000, 0x00000400]
    assert decoded(records) == ([(7, 301), (5120, 2)], [(5, 1), (4106, 6)], 5, 0)
    assert decoded(records, channel=1)[0] == [(2047, 32768)]
    assert decoded(records, code_count=301)[::3] == ([(5120, 2)], 1)


def test_a_stream_from_ptufile_decodes_as_it_does_there_however_it_is_cut(tmp_path):
    rng = np.random.default_rng(0)
    cube = rng.poisson(0.05, (2, 5, 7, 2, 300)).astype(np.uint16)
    ptufile.imwrite(
        tmp_path / "a.ptu", cube, 50e-9, 80e-12, 1e-4, record_type=ptufile.PtuRecordType.GenericT3
    )
    with ptufile.PtuFile(tmp_path / "a.ptu") as ptu:
        records, theirs = ptu.read_records(), ptu.decode_records()
    photons, markers, wraps, _ = decoded(records, 1, cuts=np.sort(rng.integers(len(records), size=200)))
    assert len(photons) == cube[:, :, :, 1].sum()
    assert photons == [(time, bin_ + 1) for time, bin_ in theirs[theirs["channel"] == 1][["time", "dtime"]]]
    assert markers == theirs[theirs["marker"] > 0][["time", "marker"]].tolist()
    assert wraps == theirs["time"].max() // 1024 > 100


@pytest.mark.parametrize(
    "records",
    [[9, 8], [0x82000009, 0x82000008], [0x80000001], [0xA0000001]],
    ids=lambda each: f"{each[-1]:x}",
)
def test_records_that_no_tagger_writes_are_refused(records):
    with pytest.raises(DeviceError, match="corrupt"):
        decoded(records, cuts=[1])


def plainly_decoded(records, channel, code_count):
    """None for a corrupt stream."""
    wraps, photons, markers = 0, [], []
    for record in records.tolist():
        kind, delay, count = record >> 25, record >> 10 & 0x7FFF, record & 1023
        if kind == 127:
            wraps += count or 1
        elif kind >= 64:
            markers.append((wraps * 1024 + count, kind - 64))
        elif kind == channel:
            photons.append((wraps * 1024 + count, delay + 1))
    in_order = all((np.diff([pulse for pulse, _ in each]) >= 0).all() for each in (photons, markers))
    kept = [photon for photon in photons if photon[1] < code_count]
    is_sound = in_order and all(0 < mask < 16 for _, mask in markers)
    return (kept, markers, wraps, len(photons) - len(kept)) if is_sound else None


@pytest.mark.parametrize("checks_bounds", [False, True])
def test_random_streams_decode_as_in_plain_python(checks_bounds, monkeypatch):
    if checks_bounds:
        checked = numba.njit(t3_records._decode.signatures, boundscheck=True)(t3_records._decode.py_func)  # noqa: SLF001
        monkeypatch.setattr(t3_records, "_decode", checked)
    rng, outcomes = np.random.default_rng(1), set()
    for _ in range(1500):
        length, channel, code_count = (int(each) for each in rng.integers([0, 0, 16], [120, 63, 32_769]))
        kinds = rng.choice([channel, 62, 65, 79, 127], length, p=rng.dirichlet(np.full(5, 0.3)))
        counts = np.sort(rng.integers(1024, size=length))
        records = (kinds << 25 | rng.integers(1 << 15, size=length) << 10 | counts).astype(np.uint32)
        struck = rng.random(length) < rng.choice([0, 0.02, 1])
        records[struck] = rng.integers(1 << 32, size=struck.sum())
        try:
            found = decoded(records, channel, code_count, np.sort(rng.integers(length + 1, size=3)))
        except DeviceError:
            found = None
        assert found == plainly_decoded(records, channel, code_count)
        outcomes.add(found is None)
    assert outcomes == {True, False}


def test_a_real_hydraharps_records_are_sound(measured_data):
    records = np.fromfile(measured_data / "lidar/vendor-files/v20.ht3", "<u4", offset=800)
    for channel in range(4):
        expected = plainly_decoded(records, channel, 32_769)
        assert len(expected[0]) > 1000
        assert decoded(records, channel) == expected
