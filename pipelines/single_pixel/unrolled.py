"""The default method's network: from the Wiener estimate, rounds of a step towards the data and a small CNN.

It sees the patterns only through that step, so one set of weights serves every pattern set and size. This is
its form for the processor, which needs no torch; `unrolled_torch` is the one that trains and runs on a GPU.
"""

import math

import numba
import numpy as np

from scotopic.config.errors import InputError
from scotopic.pipelines.single_pixel.convolution import Convolution, blank_map
from scotopic.pipelines.single_pixel.forward import UPSCALE, bicubic
from scotopic.pipelines.single_pixel.prior import Floats
from scotopic.pipelines.single_pixel.sweep import Sweep
from scotopic.pipelines.single_pixel.weights import Weights

CHANNELS = 32
ROUNDS = 3
CONDITIONS = 3
CELL = 2
"""Features live on cells of 2 x 2 pattern pixels, which doubles their reach for a quarter of the work."""
STEP_GAIN = 4
WIENER_CENTRE = 0.35
TYPICAL_LOG_ERROR = -3
"""These three bring inputs and outputs to about unit size."""
CONFIDENCE_TOLERANCE = 0.1
EDGE_STEEPNESS = 2.5
TYPICAL_BRIGHT = 0.85
DETAIL_CHANNELS = (CELL * UPSCALE) ** 2
EDGE_CHANNELS = 3 * CELL**2
"""For each pattern pixel: how much of a two-level edge to blend in, its dark level and its bright level.

Detail alone is linear in the features, and cannot put a sharp edge at every place within a cell.
"""


def conditions(sweep: Sweep) -> list[float]:
    """What the network is told besides images, each from about -1 to 1."""
    sensing = sweep.sensing
    share = max(sensing.sampled_share, 0.03)
    return [math.log10(sweep.noise) + 1.5, math.log10(share) * 1.5 + 1, 2 * sensing.coverage - 1]


def data_step(sweep: Sweep, image: Floats) -> Floats:
    """The change that would make `image` fit the readings, damped where the patterns barely measure."""
    precisions = sweep.sensing.precisions
    return sweep.sensing.correction(image, sweep.coefficients, 2 * precisions / (precisions + 1))[0]


def confidence(log_error: Floats) -> Floats:
    """The chance that an exponentially distributed error of this mean is below `CONFIDENCE_TOLERANCE`."""
    chance: Floats = -np.expm1(-CONFIDENCE_TOLERANCE * np.exp(-np.maximum(log_error, -20)))
    return chance


class _Round:
    def __init__(self, weights: Weights, name: str) -> None:
        self._take_step = _convolution(weights, f"{name}.take_step", CELL**2, CHANNELS, STEP_GAIN)
        self._steer = _tensor(weights, f"{name}.steer.weight", 2 * CHANNELS, CHANNELS + CONDITIONS)
        self._steer_bias = _tensor(weights, f"{name}.steer.bias", 2 * CHANNELS)
        self._expand, self._merge, self._expand_again, self._merge_again = (
            _convolution(weights, f"{name}.{layer}", CHANNELS, CHANNELS)
            for layer in ("expand", "merge", "expand_again", "merge_again")
        )

    def refine(self, features: Floats, width: int, step: Floats, told: Floats) -> None:
        self._take_step(_fold(step), width, add_to=features)
        steering = _steering(features, width, told, self._steer, self._steer_bias)
        hidden = self._expand(features, width, steering=steering, rectify=True)
        self._merge(hidden, width, add_to=features)
        self._merge_again(self._expand_again(features, width, rectify=True), width, add_to=features)


class Unrolled:
    def __init__(self, weights: Weights) -> None:
        self._start = _convolution(weights, "start", CELL**2, CHANNELS)
        self._rounds = [_Round(weights, f"rounds.{index}") for index in range(ROUNDS)]
        self._updates = [_convolution(weights, f"updates.{i}", CHANNELS, CELL**2) for i in range(ROUNDS - 1)]
        self._detail = _convolution(weights, "detail", CHANNELS, DETAIL_CHANNELS + EDGE_CHANNELS)
        self._doubt = _convolution(weights, "doubt", CHANNELS, CELL**2)

    def __call__(self, sweep: Sweep) -> tuple[Floats, Floats]:
        """The enlarged image in working units, and the log of each pattern pixel's expected error."""
        wiener, told = sweep.wiener, np.array(conditions(sweep), np.float32)
        shape, width = sweep.sensing.shape, -(-sweep.sensing.shape[1] // CELL)
        seen, features = wiener, self._start(_fold(2 * (wiener - WIENER_CENTRE)), width)
        for index, one_round in enumerate(self._rounds):
            if index:
                seen = wiener + _unfold(self._updates[index - 1](features, width), shape)
            one_round.refine(features, width, data_step(sweep, seen), told)
        image = bicubic(wiener)
        _add_detail(image, self._detail(features, width))
        return image, _unfold(self._doubt(np.abs(features), width), shape) + TYPICAL_LOG_ERROR


def _tensor(weights: Weights, name: str, *shape: int) -> Floats:
    tensor = weights.tensors.get(name)
    if tensor is None or tensor.shape != shape:
        raise InputError("the weights do not fit the unrolled network; train them again")
    return tensor.astype(np.float32)


def _convolution(weights: Weights, name: str, inputs: int, outputs: int, gain: float = 1) -> Convolution:
    weight, bias = (
        _tensor(weights, f"{name}.weight", outputs, inputs, 3, 3),
        _tensor(weights, f"{name}.bias", outputs),
    )
    return Convolution.from_torch_layout(gain * weight, gain * bias)


def _fold(image: Floats) -> Floats:
    if image.shape[0] % CELL or image.shape[1] % CELL:
        image = np.pad(image, [(0, -length % CELL) for length in image.shape], "edge")
    height, width = image.shape[0] // CELL, image.shape[1] // CELL
    cells = blank_map(height, width, CELL**2)
    cells[1:-1, 1 : width + 1] = (
        image.reshape(height, CELL, width, CELL).swapaxes(1, 2).reshape(height, width, -1)
    )
    return cells


def _unfold(cells: Floats, shape: tuple[int, int]) -> Floats:
    inner = cells[1:-1, 1:-1, : CELL**2]
    image = inner.reshape(*inner.shape[:2], CELL, CELL).swapaxes(1, 2).reshape(len(inner) * CELL, -1)
    return image[: shape[0], : shape[1]]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _steering(
    features: Floats, width: int, told: Floats, weight: Floats, bias: Floats
) -> tuple[Floats, Floats]:
    """A gain and a shift for each channel, from the mean size of every channel and the conditions."""
    values, inputs = features.reshape(-1), np.zeros(CHANNELS + CONDITIONS, np.float32)
    for start in range(0, len(values), CHANNELS):
        for channel in range(CHANNELS):
            inputs[channel] += abs(values[np.uint64(start + channel)])
    for index in range(len(inputs)):
        inputs[index] = (
            inputs[index] / ((len(features) - 2) * width) if index < CHANNELS else told[index - CHANNELS]
        )
    outputs = bias.copy()
    for output in range(len(outputs)):
        for index in range(len(inputs)):
            outputs[output] += weight[output, index] * inputs[index]
    for channel in range(CHANNELS):
        outputs[channel] = 1 / (1 + np.exp(min(-outputs[channel], 80)))
    return outputs[:CHANNELS], outputs[CHANNELS:]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_detail(image: Floats, cells: Floats) -> None:
    for row in range(image.shape[0] // UPSCALE):
        for column in range(image.shape[1] // UPSCALE):
            cell, down, across = cells[row // CELL + 1, column // CELL + 1], row % CELL, column % CELL
            edge = DETAIL_CHANNELS + down * CELL + across
            share = 0.5 + 0.5 * cell[edge] / (1 + abs(cell[edge]))
            dark, bright = cell[edge + CELL**2], cell[edge + 2 * CELL**2] + TYPICAL_BRIGHT
            middle = (dark + bright) / 2
            for i in range(UPSCALE):
                for j in range(UPSCALE):
                    y, x = row * UPSCALE + i, column * UPSCALE + j
                    smooth = image[y, x] + cell[(down * UPSCALE + i) * CELL * UPSCALE + across * UPSCALE + j]
                    sharp = min(max(middle + EDGE_STEEPNESS * (smooth - middle), dark), bright)
                    image[y, x] = smooth + share * (sharp - smooth)
