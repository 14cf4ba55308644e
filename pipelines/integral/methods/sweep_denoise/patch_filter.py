"""Collaborative Wiener filtering: similar patches are stacked and shrunk together, as in BM3D's second step.

It recovers repeating texture, which a small network misses.
"""

import numpy as np

from scotopic.kernels import njit
from scotopic.pipelines.cosines import cosine_basis
from scotopic.pipelines.integral.bands import Image, Index, run_in_bands

_PATCH = 8
_STRIDE_PX = 6
_RADIUS_PX = 9
_GROUP = 16
_BAND_PATCHES = 8
Colour = tuple[np.float32, np.float32, np.float32]


def filter_patches(noisy: Image, pilot: Image, variance: Image) -> Image:
    """Denoise (channel, H, W) with white noise of `variance` (H, W), guided by a first estimate."""
    channels, height, width = noisy.shape
    rows, columns = (np.union1d(np.arange(0, n - _PATCH, _STRIDE_PX), [n - _PATCH]) for n in (height, width))
    both = np.concatenate([noisy, pilot])
    basis, mixing = np.kron(cosine_basis(_PATCH), cosine_basis(_PATCH)), cosine_basis(_GROUP)
    bases = tuple(np.ascontiguousarray(matrix) for matrix in (basis, basis.T, mixing, mixing.T))
    window = np.outer(*[np.kaiser(_PATCH, 2)] * 2).astype(np.float32)
    parts: dict[int, tuple[int, Image]] = {}

    def work(first: int, stop: int) -> None:
        top, bottom = max(rows[first] - _RADIUS_PX, 0), min(rows[stop - 1] + _PATCH + _RADIUS_PX, height)
        sums = np.zeros((channels + 1, bottom - top, width), np.float32)
        lines = np.empty((2, width), np.float32)
        stacks = tuple(
            np.empty((_GROUP, size * _PATCH**2), np.float32) for size in [2 * channels] * 2 + [channels] * 2
        )
        for row in rows[first:stop]:
            corners = np.repeat(row * width + columns[:, None], _GROUP, axis=1)
            distances = np.full(corners.shape, 1e30, np.float32)
            _match(both[channels], row, columns, corners, distances, lines)
            _shrink(both, variance, corners, bases, window, top, stacks, sums)
        parts[first] = top, sums

    run_in_bands(work, len(rows), _BAND_PATCHES)
    total = np.zeros((channels + 1, height, width), np.float32)
    for top, sums in (parts[first] for first in sorted(parts)):
        total[:, top : top + sums.shape[1]] += sums
    filtered: Image = total[:-1] / total[-1]
    return filtered


@njit(cache=True, nogil=True, fastmath=True)
def _match(guide: Image, row: int, columns: Index, corners: Index, distances: Image, lines: Image) -> None:
    """For the patches along one row, put the flat indices of their closest matches after their own."""
    u = np.uint64
    height, width = guide.shape
    flat, strips, boxes = guide.reshape(-1), lines[0], lines[1]
    for y in range(max(row - _RADIUS_PX, 0), min(row + _RADIUS_PX, height - _PATCH) + 1):
        for dx in range(max(-_RADIUS_PX, _PATCH - width), min(_RADIUS_PX, width - _PATCH) + 1):
            if y == row and dx == 0:
                continue
            start, stop = max(0, -dx), min(width, width - dx)
            here, there = u(row * width + start), u(y * width + start + dx)
            for x in range(u(stop - start)):
                total = np.float32(0)
                for line in range(_PATCH):
                    step = u(line * width) + x
                    total += (flat[here + step] - flat[there + step]) ** 2
                strips[x] = total
            boxes[:] = 2e30
            for x in range(u(stop - start - _PATCH + 1)):
                total = np.float32(0)
                for line in range(_PATCH):
                    total += strips[x + u(line)]
                boxes[u(start) + x] = total
            for patch in range(len(columns)):
                distance = boxes[u(columns[patch])]
                if distance < distances[patch, _GROUP - 1]:
                    rank = _GROUP - 1
                    while rank > 1 and distances[patch, rank - 1] > distance:
                        distances[patch, rank] = distances[patch, rank - 1]
                        corners[patch, rank] = corners[patch, rank - 1]
                        rank -= 1
                    distances[patch, rank], corners[patch, rank] = distance, y * width + columns[patch] + dx


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _shrink(
    both: Image, variance: Image, corners: Index, bases: tuple[Image, ...], window: Image, top: int,
    stacks: tuple[Image, ...], sums: Image,
) -> None:  # fmt: skip
    """Add the filtered patches, weighted, to `sums`, whose last channel gathers the weights."""
    u, f = np.uint64, np.float32
    layers, height, width = both.shape
    channels, size = layers // 2, _PATCH**2
    (stack, spectra, kept, patches), (basis, inverse, mixing, unmixing) = stacks, bases
    source, output = both.reshape(-1), sums.reshape(-1)
    for members in corners:
        noise = f(0)
        for member in range(_GROUP):
            noise += variance.reshape(-1)[members[member] + _PATCH // 2 * (width + 1)] / f(_GROUP)
            for layer in range(layers):
                origin = u(layer * height * width + members[member])
                for y in range(_PATCH):
                    for x in range(_PATCH):
                        stack[member, u(layer * size + y * _PATCH + x)] = source[origin + u(y * width + x)]
        np.dot(stack.reshape(-1, size), inverse, spectra.reshape(-1, size))
        np.dot(mixing, spectra, stack)
        if channels == 3:
            mirror = _mirror_to_main_colour(stack)
            _reflect_colours(stack, mirror)
        passed = f(channels)
        for member in range(_GROUP):
            for k in range(u(channels * size)):
                power = stack[member, u(channels * size) + k] ** 2
                gain = power / (power + noise)
                kept[member, k] = gain * stack[member, k]
                passed += gain * gain
        if channels == 3:
            _reflect_colours(kept, mirror)
        np.dot(unmixing, kept, patches)
        np.dot(patches.reshape(-1, size), basis, kept.reshape(-1, size))
        # Stacks that needed few coefficients carry little noise.
        weight = f(1) / (noise * passed)
        for member in range(_GROUP):
            for channel in range(channels + 1):
                origin = u((channel * sums.shape[1] - top) * width + members[member])
                for y in range(_PATCH):
                    for x in range(_PATCH):
                        value = (
                            kept[member, u(channel * size + y * _PATCH + x)] if channel < channels else f(1)
                        )
                        output[origin + u(y * width + x)] += weight * window[y, x] * value


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _mirror_to_main_colour(spectra: Image) -> Colour:
    """The reflection that puts the colour of the pilot's detail, and so most signal, in one channel."""
    f, size = np.float32, _PATCH**2
    first, second, third = f(1e-6), f(0), f(0)
    for member in range(_GROUP):
        pilot = spectra[member, 3 * size :]
        for k in range(size):
            brightness = pilot[k] if member or k else f(0)
            first += brightness * pilot[k]
            second += brightness * pilot[size + k]
            third += brightness * pilot[2 * size + k]
    first += np.sqrt(first * first + second * second + third * third)
    scale = np.sqrt(f(2) / (first * first + second * second + third * third))
    return first * scale, second * scale, third * scale


@njit(cache=True, nogil=True, fastmath=True)
def _reflect_colours(spectra: Image, mirror: Colour) -> None:
    """In place. A reflection keeps noise white, and undoes itself."""
    size = _PATCH**2
    for patch in spectra.reshape(-1, 3 * size):
        for k in range(size):
            along = mirror[0] * patch[k] + mirror[1] * patch[size + k] + mirror[2] * patch[2 * size + k]
            for channel in range(3):
                patch[channel * size + k] -= along * mirror[channel]
