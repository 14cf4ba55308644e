"""Refuses readings that their patterns do not explain, and names the likely mistake."""

from collections.abc import Iterator
from typing import Any, get_args

from numpy.typing import NDArray

from scotopic.config.single_pixel.hadamard import HadamardName, ordered_rows
from scotopic.config.single_pixel.pipeline import distinct_hadamard_rows
from scotopic.pipelines.single_pixel.inputs.measurement import FileOptions, Measurement, filled
from scotopic.pipelines.single_pixel.inputs.orders import Order
from scotopic.pipelines.single_pixel.preparation.evidence import DECISIVE_NATS, weigh
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep, analyse_sweep, centred_readings
from scotopic.pipelines.single_pixel.preparation.walsh import WalshSensing

_LAGS = (0, 1, -1, 2, -2)
_FEWEST_TO_ORDER = 16
_ORDER = "they are in another order"


def find_mistake(whole: Measurement, kept: Measurement, sensing: Sensing, options: FileOptions) -> str:
    """Empty if there is none. `sensing` is that of `kept`, the part of `whole` that is to be used."""
    measurement = kept
    if (rows := distinct_hadamard_rows(whole.patterns)) is not None:
        measurement, sensing = whole, WalshSensing(rows, whole.patterns.shape)

    def analysed(sensing: Sensing, channels: NDArray[Any]) -> Sweep:
        return analyse_sweep(sensing, filled(channels.sum(axis=0)), signed=measurement.signed)

    # Taken alone, true complements call for negative light.
    is_paired = measurement.channels.ndim == 3 and sensing.tells_level and not options.pairs
    if is_paired and not any(
        weigh(analysed(sensing, measurement.channels[..., at])).problem for at in (0, 1)
    ):
        return "both halves of each pair show a picture; choose one with --variable, or give --pairs none"
    sweep = analysed(sensing, measurement.channels)
    given, better = weigh(sweep), []
    if not given.problem and options.patterns in get_args(HadamardName):
        better += _other_orders(measurement, str(options.patterns))
    # The all-on pattern of a Hadamard set pins down the sign and the lag of a sound picture.
    if given.problem or rows is None or 0 not in rows:
        for cause, way in _rivals(measurement, sensing, options):
            rival = weigh(other := analysed(*way))
            # A sound picture gives way only to one that is likelier by its strongest readings too.
            if (given.problem or other.smooth_nats > sweep.smooth_nats) and rival.beats(given):
                better.append((rival.nats, cause))
    if better:
        return f"the readings do not fit these patterns as given, but they do if {max(better)[1]}"
    if given.problem:
        return (
            f"these patterns do not explain the readings: {given.problem}; check --patterns and their order, "
            "--variable, --pairs, --lag and --negate"
        )
    return ""


def _other_orders(measurement: Measurement, given_name: str) -> list[tuple[float, str]]:
    """Those that are decisively likelier than the given one, with their evidence and what to say."""
    shape, readings = measurement.patterns.shape, centred_readings(filled(measurement.channels.sum(axis=0)))
    if measurement.read is None or len(readings) < _FEWEST_TO_ORDER:
        return []
    orders = {
        name: Order(ordered_rows(name, shape[0])[measurement.places], shape, readings)
        for name in get_args(HadamardName)
    }
    given = orders.pop(given_name)
    leads = ((order.lead_nats(given), name) for name, order in orders.items())
    return [(nats, f"{_ORDER}; give --patterns {name}") for nats, name in leads if nats > DECISIVE_NATS]


def _rivals(
    measurement: Measurement, sensing: Sensing, options: FileOptions
) -> Iterator[tuple[str, tuple[Sensing, NDArray[Any]]]]:
    """Other ways to read the file, each with the words and the options that say so."""
    read, places = measurement.read, measurement.places
    if read is None:
        return
    orders: dict[str | None, Sensing] = {options.patterns: sensing}
    if options.patterns in get_args(HadamardName):
        shape = measurement.patterns.shape
        for name in get_args(HadamardName):
            orders.setdefault(name, WalshSensing(ordered_rows(name, shape[0])[places], shape))
    lags = dict.fromkeys((options.lag, *_LAGS))
    for order, each in orders.items():
        for lag in lags if order == options.patterns else (options.lag,):
            for negate in (options.negate, not options.negate):
                changes = []
                if order != options.patterns:
                    changes.append((_ORDER, f"--patterns {order}"))
                if lag != options.lag:
                    timing = f"{abs(lag)} {'late' if lag > 0 else 'early'}" if lag else "on time"
                    changes.append((f"each is {timing}", f"--lag {lag}"))
                if negate != options.negate:
                    sign = "they fall as the light rises" if read.pairs == "none" else "each pair is swapped"
                    changes.append((sign, "--negate") if negate else ("they keep their sign", "no --negate"))
                if changes:
                    causes, mends = zip(*changes, strict=True)
                    channels = read.arranged(measurement.shown_count, lag, negate)[:, places]
                    yield f"{' and '.join(causes)}; give {' '.join(mends)}", (each, channels)
