"""The reversible-jump moves. Each replaces up to two points of one pixel with up to two others."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Integers, kernel, subroutine
from scotopic.pipelines.lidar.manipop.posterior import (
    MAX_POINTS,
    Model,
    Points,
    add_point,
    clear_pixel,
    log_likelihood,
    log_normal,
    log_point_prior,
    mark_prior,
    rate_at,
    slot_of,
)

MOVES = ("birth", "death", "dilation", "erosion", "shift", "mark", "split", "merge")
_BIRTH, _DEATH, _DILATION, _EROSION, _SHIFT, _MARK, _SPLIT, _MERGE = range(len(MOVES))
_SCHEDULE = np.repeat(np.arange(len(MOVES)), (1, 1, 5, 5, 5, 5, 1, 1))
_MARK_STEP = 0.5
_NONE = -1
# Stop a pixel with no photons from drifting to where floating point gives out.
_LEAST_BACKGROUND = 1e-12
_MARK_LIMIT = 60.0


class _Proposal(NamedTuple):
    pixel: int
    removed: tuple[int, int]
    """Slots, or `_NONE`."""
    added: int
    """How many rows of `Scratch.added` count."""
    background: float
    log_factor: float
    """Of the reverse proposal's density over this one's, with the Jacobian."""


class Scratch(NamedTuple):
    added: Doubles
    before: Doubles
    after: Doubles
    """Each of the three holds (bin, photons) rows."""
    cover: Integers
    accepted: Integers
    """How often each of `MOVES` has been."""


def new_scratch() -> Scratch:
    echoes = np.zeros((3, MAX_POINTS + 2, 2))
    return Scratch(*echoes, np.zeros((2, 3, 3), np.int64), np.zeros(len(MOVES), np.int64))


@kernel
def sweep(model: Model, points: Points, move_count: int, seed: int, scratch: Scratch) -> None:
    """Try `move_count` moves, then draw every pixel's background afresh."""
    np.random.seed(seed)
    for _ in range(move_count):
        move = _SCHEDULE[_below(len(_SCHEDULE))]
        if move == _BIRTH or points.total[0]:
            proposal = _propose(model, points, move, scratch.added)
            if proposal.log_factor > -np.inf:
                scratch.accepted[move] += _try(model, points, proposal, np.log(np.random.random()), scratch)
    histograms = model.histograms
    for pixel in range(len(points.counts)):
        echoes, background = (
            scratch.before[: _list_echoes(points, pixel, scratch.before)],
            points.backgrounds[pixel],
        )
        photons = 2.0
        for entry in range(histograms.starts[pixel], histograms.starts[pixel + 1]):
            share = background / rate_at(model.pulse, echoes, background, histograms.bins[entry])
            count = histograms.counts[entry]
            # The fraction lets counts through that were interpolated onto the time axis.
            photons += count if share >= 1 else np.random.binomial(int(count), share) + share * (count % 1)
        rate = 2 / model.background_means[pixel] + model.exposure[pixel] * histograms.bin_count
        points.backgrounds[pixel] = max(np.random.standard_gamma(photons) / rate, _LEAST_BACKGROUND)


@kernel
def climb(model: Model, points: Points, step_bins: int, scratch: Scratch) -> None:
    """Shift each point by a step where that raises the posterior, to turn a sample into the mode beside it."""
    for pixel in range(len(points.counts)):
        for turn in range(points.counts[pixel]):
            slot = points.counts[pixel] - 1 - turn  # A moved point goes to the last slot.
            proposal = _Proposal(pixel, (slot, np.int64(_NONE)), np.int64(1), points.backgrounds[pixel], 0.0)
            for step in (-step_bins, step_bins):
                scratch.added[0, 0] = points.bins[pixel, slot] + step
                scratch.added[0, 1] = np.exp(points.marks[pixel, slot])
                if _try(model, points, proposal, 0.0, scratch):
                    break


@subroutine
def _below(stop: int) -> int:
    return int(np.random.random() * stop)


@subroutine
def _list_echoes(points: Points, pixel: int, echoes: Doubles) -> int:
    for slot in range(points.counts[pixel]):
        echoes[slot, 0], echoes[slot, 1] = points.bins[pixel, slot], np.exp(points.marks[pixel, slot])
    return int(points.counts[pixel])


@subroutine
def _partners(points: Points, pixel: int, time_bin: int, widest: int, skipped: int) -> int:
    """How many other points of the pixel, apart from slot `skipped`, a point at `time_bin` could merge with."""
    count = 0
    for slot in range(points.counts[pixel]):
        count += slot != skipped and 0 < abs(points.bins[pixel, slot] - time_bin) <= widest
    return count


@subroutine
def _propose(model: Model, points: Points, move: int, added: Doubles) -> _Proposal:
    total, pixel_count, bin_count = points.total[0], len(points.counts), model.histograms.bin_count
    width, share = 2 * model.reach + 1, max(np.random.random(), 1e-12)
    pixel, slot, partner, new, factor = _below(pixel_count), _NONE, _NONE, 0, 1.0
    time_bin, photons = 0, 0.0
    if move != _BIRTH:
        place = _below(total)
        pixel, slot = points.owners[place], slot_of(points, place)
        time_bin, photons = points.bins[pixel, slot], np.exp(points.marks[pixel, slot])
    background = points.backgrounds[pixel]

    if move == _BIRTH:
        added[0, 0], added[0, 1] = _below(bin_count), (1 - share) * background * bin_count
        new, factor = 1, pixel_count * bin_count / ((total + 1) * (1 - share))
        background *= share
    elif move == _DEATH:
        background += photons / bin_count
        factor = total * photons / (background * bin_count) / (pixel_count * bin_count)
    elif move == _DILATION:
        row, column = divmod(pixel, model.histograms.columns)
        way = _below(8)
        way += way >= 4
        row, column, time_bin = (
            row + way // 3 - 1,
            column + way % 3 - 1,
            time_bin + _below(width) - model.reach,
        )
        factor = 0.0
        if 0 <= row < model.histograms.rows and 0 <= column < model.histograms.columns:
            pixel, slot, new = row * model.histograms.columns + column, _NONE, 1
            mean, variance, neighbours = mark_prior(model, points, pixel, time_bin)
            mark, background = (
                mean + np.sqrt(variance) * np.random.standard_normal(),
                points.backgrounds[pixel],
            )
            added[0, 0], added[0, 1] = time_bin, np.exp(mark)
            factor = 8 * total * width / ((total + 1) * neighbours * np.exp(log_normal(mark, mean, variance)))
    elif move == _EROSION:
        mean, variance, neighbours = mark_prior(model, points, pixel, time_bin)
        density = np.exp(log_normal(points.marks[pixel, slot], mean, variance))
        factor = total * neighbours * density / (8 * max(total - 1, 1) * width)
    elif move in (_SHIFT, _MARK):
        step, new = np.random.standard_normal(), 1
        added[0, 0] = time_bin + np.rint(step * model.reach / 3) * (move == _SHIFT)
        added[0, 1] = photons * np.exp(step * _MARK_STEP * (move == _MARK))
    elif move == _SPLIT:
        gap = width + _below(width + 1)
        near, new = time_bin - int(np.rint((1 - share) * gap)), 2
        added[0, 0], added[0, 1], added[1, 0], added[1, 1] = (
            near,
            share * photons,
            near + gap,
            (1 - share) * photons,
        )
        choices = 1 / (1 + _partners(points, pixel, near, 2 * width, slot))
        choices += 1 / (1 + _partners(points, pixel, near + gap, 2 * width, slot))
        factor = choices * total * (width + 1) / ((total + 1) * share * (1 - share))
    else:
        count, factor = _partners(points, pixel, time_bin, 2 * width, slot), 0.0
        wanted = _below(count)
        for other in range(points.counts[pixel]):
            if 0 < abs(points.bins[pixel, other] - time_bin) <= 2 * width:
                partner, wanted = other if wanted == 0 else partner, wanted - 1
        if count:
            near, far = (slot, partner) if time_bin < points.bins[pixel, partner] else (partner, slot)
            added[0, 1], new = photons + np.exp(points.marks[pixel, partner]), 1
            share, gap = (
                np.exp(points.marks[pixel, near]) / added[0, 1],
                points.bins[pixel, far] - points.bins[pixel, near],
            )
            added[0, 0] = points.bins[pixel, near] + np.rint((1 - share) * gap)
            choices = 1 / count + 1 / _partners(
                points, pixel, points.bins[pixel, partner], 2 * width, partner
            )
            factor = total * share * (1 - share) / (choices * (total - 1) * (width + 1))
    return _Proposal(pixel, (slot, partner), new, background, np.log(factor))


@subroutine
def _try(model: Model, points: Points, proposal: _Proposal, least_log_ratio: float, scratch: Scratch) -> bool:
    """Make the move if its log ratio exceeds `least_log_ratio`: the Metropolis-Hastings-Green step."""
    pixel, before, after, pulse = proposal.pixel, scratch.before, scratch.after, model.pulse
    count, kept, log_ratio = _list_echoes(points, pixel, before), 0, proposal.log_factor
    earliest, latest = model.histograms.bin_count, 0
    for slot in range(count):
        if slot != proposal.removed[0] and slot != proposal.removed[1]:
            after[kept, 0], after[kept, 1] = before[slot, 0], before[slot, 1]
            kept += 1
    for row in range(proposal.added):
        time_bin, mark = int(scratch.added[row, 0]), np.log(scratch.added[row, 1])
        is_allowed = (
            kept < MAX_POINTS and 0 <= time_bin < model.histograms.bin_count and abs(mark) < _MARK_LIMIT
        )
        for other in range(kept):
            is_allowed &= abs(after[other, 0] - time_bin) > 2 * model.reach
        if not is_allowed:
            return False
        after[kept, 0], after[kept, 1] = time_bin, scratch.added[row, 1]
        kept += 1
        log_ratio += log_point_prior(model, points, pixel, time_bin, mark, scratch.cover)
        earliest, latest = min(earliest, time_bin), max(latest, time_bin)
    for slot in proposal.removed:
        if slot != _NONE:
            time_bin = points.bins[pixel, slot]
            log_ratio -= log_point_prior(
                model, points, pixel, time_bin, points.marks[pixel, slot], scratch.cover
            )
            earliest, latest = min(earliest, time_bin), max(latest, time_bin)

    old, new = points.backgrounds[pixel], proposal.background
    first, stop = earliest - pulse.centre, latest - pulse.centre + len(pulse.taps)
    if new != old:
        first, stop = 0, model.histograms.bin_count
        log_ratio += np.log(new / old) - 2 * (new - old) / model.background_means[pixel]
    log_ratio += log_likelihood(model, pixel, after[:kept], new, first, stop)
    log_ratio -= log_likelihood(model, pixel, before[:count], old, first, stop)
    if not least_log_ratio < log_ratio:
        return False
    clear_pixel(points, pixel)
    for row in range(kept):
        add_point(points, pixel, int(after[row, 0]), np.log(after[row, 1]))
    points.backgrounds[pixel] = new
    return True
