"""Holds the network to the readings: what they measure stands, and it fills in only the rest.

The network's picture is taken as a guess whose error is largest where it has doubts. What it leaves of the
readings is partly noise and partly that error, and the error's share is put back. Two other models of scenes
then have their say: one of textures, and one of grey levels.
"""

from dataclasses import replace

import numpy as np

from scotopic.pipelines.single_pixel.methods.grey_levels import by_grey_levels
from scotopic.pipelines.single_pixel.methods.residual import through_water
from scotopic.pipelines.single_pixel.methods.textures import noise_where_flat, with_textures
from scotopic.pipelines.single_pixel.methods.tv import solve_tv
from scotopic.pipelines.single_pixel.preparation.forward import UPSCALE, as_patterns_see, bicubic
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sparsity import noise_ceiling
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

# The share of a picture's variance that two levels leave: cut-outs are below these, and photographs above.
_CUT_OUT_RANGE = (0.07, 0.1)
# Peaks, in working units, over which a picture leaves the range that the network was trained on.
_UNFAMILIAR_PEAKS = (2.0, 4.0)
_NEIGHBOURHOOD_PX = 2.0
# Noise reaches this many times its mean power at one frequency in 160,000.
_SIGNIFICANT_POWER = 12
_MAX_STEPS = 25
_TEXTURE_SHARE = 0.75
_DETERMINED_SHARE = 0.9
# The expected error by grey levels over that of the picture so far, between which the one gives way.
_LEVELS_RANGE = (0.7, 1.5)
_LEAST_CONTRAST = 0.96
# Ratios of the scene's variance to the noise's.
_CLEAR_OF_NOISE = (1.5, 4.0)


def true_to_readings(
    sweep: Sweep, sharp: Floats, smooth: Floats, doubt: Floats, *, undo_blur: bool = True
) -> Floats:
    """From the network's enlarged picture, what it thinks that the patterns saw, and its expected error.

    The readings cannot tell a soft scene from a sharp one in turbid water. Blur stays undone only for a
    cut-out, whose two levels vouch for it.
    """
    shape, sharp = smooth.shape, np.maximum(sharp, sweep.floor)
    blurred, blur_px = through_water(sweep, sharp)
    is_cut_out = float(np.interp(_beyond_two_levels(sharp), _CUT_OUT_RANGE, (undo_blur or not blur_px, 0)))
    undone = is_cut_out * (as_patterns_see(sharp, shape) - blurred)
    floor = sweep.floor if sweep.knows_black else -np.inf
    means, noise, excess = _restored(sweep, smooth + is_cut_out * (blurred - smooth), doubt, floor)
    if is_cut_out < 1:
        means += (1 - is_cut_out) * (_refined(sweep, means, noise, excess, floor) - means)
    means = np.maximum(means + undone, floor)
    means += max(sweep.floor - float(means.min()), 0)
    detail = as_patterns_see(sharp, sharp.shape, round(1 - is_cut_out, 1) * blur_px * UPSCALE)
    return _with_means(detail, means, sweep.floor)


def _beyond_two_levels(image: Floats) -> float:
    if not np.ptp(image) > 1e-3:
        return 1.0
    split = (image.min() + image.max()) / 2
    for _ in range(4):
        dark, bright = image[image <= split], image[image > split]
        split = (dark.mean() + bright.mean()) / 2
    return float((dark.var() * dark.size + bright.var() * bright.size) / (image.var() * image.size))


def _with_means(image: Floats, means: Floats, floor: float) -> Floats:
    """The enlarged image, moved smoothly until it averages to `means` and stays above `floor`."""
    height, width = means.shape
    moved = np.maximum(image + bicubic(means - as_patterns_see(image, means.shape)), floor)
    detail = moved.reshape(height, UPSCALE, width, UPSCALE).transpose(1, 3, 0, 2).reshape(-1, height, width)
    detail = detail - detail.mean(axis=0)
    detail *= np.clip((means - floor) / np.maximum(-detail.min(axis=0), 1e-9), 0, 1)
    places: Floats = (means + detail).reshape(UPSCALE, UPSCALE, height, width)
    return places.transpose(2, 0, 3, 1).reshape(image.shape)


def _restored(sweep: Sweep, guess: Floats, doubt: Floats, floor: float) -> tuple[Floats, float, float]:
    """The posterior mean, for a Gaussian error whose variance at each pixel is learnt along with it.

    It comes with the variances of the noise and of that error.
    """
    # TV errs in other ways than the network does, and knows points, which the network never saw.
    tv = solve_tv(sweep).image
    misfit, tv_misfit = _power(sweep.misfit(guess)), _power(sweep.misfit(tv))
    noise = _noise_variance(sweep, guess, float(doubt.mean()), tv_misfit)
    gap = (tv - guess) ** 2 + 1e-12
    share = max(
        0.15 * (misfit - max(noise, tv_misfit)) / gap.mean(), np.interp(tv.max(), _UNFAMILIAR_PEAKS, (0, 1))
    )
    guess = _with_gratings(sweep, guess + float(min(share, 1)) * (tv - guess))

    # An error well below the noise cannot be seen, but it is never nil.
    excess = max(_power(sweep.misfit(guess)) - noise, 0.1 * noise)
    variances = excess * (0.9 * doubt**2 / _power(doubt) + 0.1 * gap / gap.mean())
    squares = (np.maximum(guess + _error(sweep, guess, variances, noise), floor) - guess) ** 2
    variances = 0.4 * variances + 0.3 * (squares + _nearby(squares)) / sweep.sensing.sampled_share
    return np.maximum(guess + _error(sweep, guess, variances, noise), floor), noise, excess


def _refined(sweep: Sweep, image: Floats, noise: float, excess: float, floor: float) -> Floats:
    image = image + _TEXTURE_SHARE * (with_textures(sweep, image, noise) - image)
    if sweep.sensing.sampled_share < _DETERMINED_SHARE:
        return image
    levelled = by_grey_levels(sweep, noise, floor)
    error = excess * levelled.noise / (excess + levelled.noise)
    image += float(np.interp(levelled.error / error, _LEVELS_RANGE, (1, 0))) * (levelled.image - image)
    return _with_contrast(sweep, image, noise)


def _with_contrast(sweep: Sweep, image: Floats, noise: float) -> Floats:
    """A posterior mean hedges towards grey. Where readings stand clear of the noise, it may only so far."""
    flat = np.full_like(image, image.mean())
    plain = sweep.misfit(flat)
    signal = _power(plain) - noise
    lacking = _LEAST_CONTRAST * signal / (_power(plain - sweep.misfit(image)) + 1e-12) - 1
    share = np.interp(signal / noise, _CLEAR_OF_NOISE, (0, 1))
    return image + float(share * np.clip(lacking, 0, 0.1)) * (image - flat)


def _noise_variance(sweep: Sweep, guess: Floats, doubt: float, tv_misfit: float) -> float:
    """Noise is the same all over the picture, so it is at most what is left where the picture is plainest.

    Where that is little more than the network's own doubt, it may all be detail, and a second opinion counts.
    """
    sensing, ceiling = sweep.sensing, noise_ceiling(sweep) ** 2
    leftover, error = sensing.inverse(sweep.misfit(guess)), doubt**2 + 0.01**2
    if sensing.is_complete and min(guess.shape) > 2:
        left, error = noise_where_flat(guess + leftover), error / 4
        second, least = sweep.noise * tv_misfit**0.5, 0.0
    else:
        powers = leftover**2 / sensing.sampled_share
        left = min(float(powers.mean()), 1.25 * float(np.quantile(_nearby(powers), 0.25)))
        # TV's misfit can collapse to nothing.
        second, least = tv_misfit, min(left, ceiling) / 2
    could_be_detail = 1 / (1 + (left / error) ** 2)
    likely = float(left ** (1 - could_be_detail) * min(left, second) ** could_be_detail)
    return max(min(likely, ceiling), least, sweep.least_noise**2, 1e-12)


def _with_gratings(sweep: Sweep, guess: Floats) -> Floats:
    """Puts back in full the frequencies that stand out of the misfit."""
    for _ in range(3):
        misfit = sweep.misfit(guess)
        spectrum = np.fft.rfft2(sweep.sensing.inverse(misfit), norm="ortho")
        spectrum[np.abs(spectrum) ** 2 <= _SIGNIFICANT_POWER * _power(misfit)] = 0
        if not spectrum.any():
            break
        gratings = np.fft.irfft2(spectrum, guess.shape, norm="ortho").astype(np.float32)
        effect = misfit - sweep.misfit(guess + gratings)
        guess = guess + gratings * float(effect @ misfit / (effect @ effect + 1e-30))
    return guess


def _error(sweep: Sweep, guess: Floats, variances: Floats, noise: float) -> Floats:
    """By conjugate gradients, in units of each pixel's own deviation."""
    sensing, deviations = sweep.sensing, np.sqrt(variances)
    blank = replace(sweep, readings=0 * sweep.readings, coefficients=0 * sweep.coefficients)
    scaling = 1 / (variances * sensing.sampled_share + noise)
    residual = deviations * sensing.correction(guess, sweep.aim(guess), sensing.precisions)[0]
    error, direction, previous_energy = np.zeros_like(guess), np.zeros_like(guess), 1.0
    for _ in range(_MAX_STEPS):
        energy = float(np.vdot(residual, scaling * residual))
        if energy <= 1e-3 * noise * len(sensing.precisions):
            break
        direction = scaling * residual + energy / previous_energy * direction
        move = deviations * direction
        pull = sensing.correction(move, blank.aim(move), sensing.precisions)[0]
        response = noise * direction - deviations * pull
        step = energy / float(np.vdot(direction, response))
        error += step * direction
        residual -= step * response
        previous_energy = energy
    return deviations * error


def _nearby(powers: Floats) -> Floats:
    return np.maximum(as_patterns_see(powers, powers.shape, _NEIGHBOURHOOD_PX), 0)


def _power(values: Floats) -> float:
    return float(np.vdot(values, values)) / values.size
