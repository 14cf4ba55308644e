import json
from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from scotopic.client.wire import Message, WireError, decode, encode
from scotopic.config.frames import PhotonList

SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
DTYPES = (
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.unsigned_integer_dtypes()
    | arrays.floating_dtypes()
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
PHOTONS = PhotonList((2, 2), np.uint32([1, 1, 3]), np.uint32([3 << 16 | 7, 9, 1 << 16 | 1023]))


@given(arrays.arrays(DTYPES, SHAPES), VALUES)
def test_any_array_and_header_come_back(array, value):
    message = decode(encode(Message("result/a/b", {"note": value}, array.T)))
    assert (message.topic, message.header["note"]) == ("result/a/b", value)
    assert (message.array.shape, message.array.dtype.name) == (array.T.shape, array.dtype.name)
    np.testing.assert_array_equal(message.array, array.T)


def test_a_photon_list_comes_back():
    frames = decode(encode(Message("raw/a/b", {}, PHOTONS))).array
    assert frames.reshape(3, 4).tolist() == [[0, 0, 0, 7], [0, 0, 0, 0], [9, 1023, 0, 0]]


@given(
    st.sampled_from([PHOTONS, np.arange(6).reshape(2, 3)]),
    st.sampled_from(["version", "dtype", "shape", "encoding"]),
    VALUES,
)
def test_a_wrong_header_is_refused_or_still_describes_the_array(payload, key, value):
    topic, header, data = encode(Message("raw/a/b", {}, payload))
    with suppress(WireError):
        message = decode([topic, json.dumps(json.loads(header) | {key: value}).encode(), data])
        assert list(message.array.shape) == list(message.header["shape"])


@given(st.integers(0, 23), st.binary(max_size=4))
def test_a_damaged_photon_list_is_refused_or_stays_inside_its_frames(position, noise):
    topic, header, data = encode(Message("raw/a/b", {}, PHOTONS))
    with suppress(WireError):
        message = decode(
            [topic, header, bytes(data[:position]) + noise + bytes(data[position + len(noise) :])]
        )
        assert np.all(message.payload.events >> 16 < 4)
        assert message.array.shape == (3, 2, 2)
