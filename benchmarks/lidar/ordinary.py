"""The default method against `xcorr` and `sum-xcorr` on ordinary scenes, in air, and how honest it is there.

The scenes share no code with those that the network was trained on.
"""

from itertools import product

import numpy as np

from scotopic.pipelines.lidar import from_cube, gaussian_pulse, reconstruct

SIDE, BINS, SIGMA_BINS, TOLERANCE_BINS = 32, 256, 1.65, 3
SCENES = ("steps", "chequer", "foliage", "wires", "slope", "histogram")
RESPONSES = ("gaussian", "tail", "hump", "lobes")
LIGHTS = ((1, 1), (2, 20), (5, 2), (10, 100), (50, 10), (1000, 100))
"""Signal and background photons in the average pixel."""
METHODS = ("xcorr", "sum-xcorr", "pooled-likelihood")
PULSE = gaussian_pulse(2.3548 * SIGMA_BINS)


def surfaces(scene, rng):
    """Depth in bins, and reflectivity."""
    y, x = np.mgrid[:SIDE, :SIDE]
    depth = rng.uniform(130, 160) + rng.normal(0, 0.3) * y + rng.normal(0, 0.3) * x
    albedo = np.ones(y.shape)
    if scene == "steps":
        for _ in range(5):
            inside = np.hypot(y - rng.uniform(0, SIDE), x - rng.uniform(0, SIDE)) < rng.uniform(3, 10)
            depth[inside], albedo[inside] = rng.uniform(60, 130), 10 ** rng.uniform(-1, 1)
    elif scene == "chequer":
        side = rng.integers(1, 9)
        albedo = np.where((y // side + x // side) % 2, 10 ** rng.uniform(1, 2), 1)
    elif scene == "foliage":
        depth = np.where(rng.random(y.shape) < rng.uniform(0.2, 1), rng.uniform(50, 130, y.shape), depth)
        albedo = 10 ** rng.uniform(-0.5, 0.5, y.shape)
    elif scene == "wires":
        for turn in rng.uniform(0, np.pi, 5):
            inside = abs((y - 16) * np.cos(turn) + (x - 16) * np.sin(turn) - rng.uniform(-10, 10)) < 0.5
            depth[inside], albedo[inside] = rng.uniform(60, 120), 10 ** rng.uniform(-0.5, 0.3)
    elif scene == "slope":
        depth = 45 + rng.uniform(1, 4) * x + rng.uniform(0, 1) * y
    else:
        depth, albedo = depth[:1, :1], albedo[:1, :1]
    return depth, albedo / albedo.mean()


def echo_shape(response, rng):
    """Lags in bins, and the share of an echo at each."""
    lags = np.arange(-800, 1000) / 10
    peak = lambda lag, widening=1: np.exp(-0.5 * ((lags - lag) / (widening * SIGMA_BINS)) ** 2)  # noqa: E731
    shape = peak(0)
    if response == "tail":
        tail, share = (
            np.convolve(shape, np.exp(-np.arange(1000) / rng.uniform(30, 150)))[: len(lags)],
            rng.uniform(0.2, 0.45),
        )
        shape = (1 - share) * shape / shape.sum() + share * tail / tail.sum()
    elif response == "hump":
        shape += rng.uniform(0.2, 0.6) * peak(rng.uniform(12, 45), rng.uniform(1, 1.5))
    elif response == "lobes":
        period, fall = rng.uniform(10, 18), rng.uniform(0.4, 0.8)
        shape = sum(fall ** abs(lobe) * peak(lobe * period) for lobe in range(-3, 4))
    return lags, 10 * shape / shape.sum()


def capture(scene, response, signal, background, seed):
    """Counts, and the true depth in bins."""
    rng = np.random.default_rng([seed, SCENES.index(scene), RESPONSES.index(response), signal])
    depth, albedo = surfaces(scene, rng)
    echoes = np.interp(np.arange(BINS) - depth[..., None], *echo_shape(response, rng), left=0, right=0)
    return rng.poisson(signal * albedo[..., None] * echoes + background / BINS), depth


def trial(*case):
    """The errors in bins of `xcorr`, `sum-xcorr` and the default, and the default's whole answer."""
    counts, depth = capture(*case)
    found = [reconstruct(from_cube(counts), PULSE, name) for name in METHODS]
    return np.array([abs(each.position_bins[0] - depth).ravel() for each in found]), found[-1]


def missed(errors):
    return 100 * np.mean(~(errors <= TOLERANCE_BINS), axis=-1)


def beside_sky(scene, response, signal, background, seed, sky_rows):
    """The points that the default misses over the better plain method, and the % of the sky that it fills."""
    counts, depth = capture(scene, response, signal, background, seed)
    counts[:sky_rows] = np.random.default_rng(0).poisson(background / BINS, counts[:sky_rows].shape)
    found = [reconstruct(from_cube(counts), PULSE, name).position_bins[0] for name in METHODS]
    *plain, ours = (missed(abs(each - depth)[sky_rows:].ravel()) for each in found)
    return ours - min(plain), 100 * np.isfinite(found[-1][:sky_rows]).mean()


def report_sky(seed):
    print("\nBelow 10 rows of sky: cases over 1 point worse, the worst, and the mean % of the sky invented")
    for light in LIGHTS:
        cases = product(SCENES[:-1], RESPONSES)
        lost, invented = np.transpose([beside_sky(*case, *light, seed, 10) for case in cases])
        print(f"{light!s:12} {np.sum(lost > 1)} of {len(lost)} {lost.max():5.1f} {invented.mean():5.1f}")


def main(seed=900):
    rows, losses = [], []
    print("% missed by the better plain method / the default, over the four responses")
    print(" " * 10 + "".join(f"{f'{signal}:{background}':>14}" for signal, background in LIGHTS))
    for scene in SCENES:
        line = f"{scene:10}"
        for light in LIGHTS:
            scores = []
            for response in RESPONSES:
                trials = [
                    trial(scene, response, *light, seed + 1000 * each)
                    for each in range(400 if scene == "histogram" else 1)
                ]
                *plain, ours = missed(np.hstack([errors for errors, _ in trials]))
                scores.append((min(plain), ours))
                losses.append((round(ours - min(plain), 1), scene, response, light))
                rows += [
                    (light, response, errors[-1], found.sigma_bins.ravel(), found.confidence.ravel())
                    for errors, found in trials
                ]
            line += "{:8.1f} /{:4.1f}".format(*np.mean(scores, axis=0))
        print(line)
    over = sorted((loss for loss in losses if loss[0] > 1), reverse=True)
    print(
        f"\nOver 1 point worse in {len(over)} of {len(losses)}:",
        *(f"{a} {b} {c} {d};" for a, b, c, d in over),
    )

    print("\n% of errors within two sigma, for each response")
    for light, response in product(LIGHTS, RESPONSES):
        errors, sigmas, _ = np.hstack([row[2:] for row in rows if row[:2] == (light, response)])
        print(
            f"{light!s:12}" * (response == RESPONSES[0]),
            f"{100 * np.mean((errors < 2 * sigmas)[errors >= 0]):.1f}",
            end="\n" * (response == RESPONSES[-1]),
        )
    errors, _, confidence = np.hstack([row[2:] for row in rows])
    print("\nconfidence     answers  mean  right")
    for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 0.99), (0.99, 1)):
        chosen = (confidence > low) & (confidence <= high)
        right = 1 - missed(errors[chosen]) / 100
        print(f"{low:4} to {high:4} {chosen.sum():9} {confidence[chosen].mean():.4f} {right:.4f}")
    report_sky(seed)


if __name__ == "__main__":
    main()
