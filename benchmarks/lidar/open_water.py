"""How much open water the default method takes for a surface, at any brightness, on scenes kept from tuning.

Each cell is the mean and the worst scene's share invented, and then the share of surface pixels missed, in %.
"""

from functools import cache, partial

import numpy as np
from trials import BINS, SEEDS, SIDE, Scene, depth_of, plates, report, shapes, tank

from scotopic.pipelines.lidar.scoring import score_depth
from scotopic.simulators.lidar.cubes import make_cube

TARGET = 0.05
SEEDS = SEEDS[:3]
SIGNALS = (0.3, 1.2, 2, 10, 100, 10_000)
BACKSCATTERS = (0, 10, 100, 10_000)
PLENTY = 1e8


@cache
def one_photon_of_each(side, bins, start_m, seed):
    """The tank's echoes and its backscatter. Drawing from these is far quicker than making each cube."""
    make = partial(make_cube, (side, side), bins, seed=seed, start_m=start_m)
    echoes = make(signal_photons=PLENTY, backscatter_photons=0)
    backscatter = make(signal_photons=0, backscatter_photons=PLENTY)
    return echoes.counts / PLENTY, backscatter.counts / PLENTY, echoes.depth_bins


def tank_of(side, bins, start_m, seed, signal, backscatter):
    echoes, water, depth_bins = one_photon_of_each(side, bins, start_m, seed)
    rng = np.random.default_rng([seed, round(10 * signal), backscatter])
    return Scene(rng.poisson(signal * echoes + backscatter * water), depth_bins)


def uneven_water(seed, photons):
    """No object, in backscatter whose onset and decay change across the image."""
    rng, across, bins = np.random.default_rng(seed), np.linspace(-1, 1, 32)[:, None], np.arange(300)
    onset, decay = 30 + rng.uniform(-4, 4) * across, 80 + rng.uniform(-20, 20) * across[:, None]
    shape = np.exp(-bins / decay) / (1 + np.exp((onset - bins) / 2))
    return rng.poisson(photons * shape / shape.sum(axis=2, keepdims=True))


def darkness(seed, photons):
    """No laser light: dark counts that differ from pixel to pixel, and a tenth of the pixels hot."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, 0.4, (32, 32, 1)) * np.where(rng.random((32, 32, 1)) < 0.1, 50, 1)
    return rng.poisson(photons * rates / 380, (32, 32, 380))


def table(name, make):
    print(f"\n{name}\nsignal " + "".join(f"{f'against {level}':>18}" for level in BACKSCATTERS))
    invented = np.zeros((len(SIGNALS), len(BACKSCATTERS), len(SEEDS)))
    for row, signal in zip(invented, SIGNALS, strict=True):
        line = f"{signal:<7g}"
        for shares, backscatter in zip(row, BACKSCATTERS, strict=True):
            scenes = (make(seed, signal, backscatter) for seed in SEEDS)
            missed, shares[:], *_ = np.transpose(
                [score_depth(depth_of(scene.counts), scene.depth_bins, 3) for scene in scenes]
            )
            line += f"{100 * shares.mean():8.1f}{100 * shares.max():5.1f}{100 * missed.mean():5.0f}"
        print(line)
    one_photon_of_each.cache_clear()
    worst = invented.mean(axis=2).max()
    figure = (
        f"worst level {worst:.1%}, worst scene {invented.max():.1%}, "
        f"{np.count_nonzero(invented > TARGET)} of {invented.size} scenes over"
    )
    report(name, figure, "5 %", invented.max() <= TARGET)


def main():
    for side, bins, starts_m in ((SIDE, BINS, (3.0, 14.2)), (32, 260, (1.0,))):
        for start_m in starts_m:
            table(f"tank, {side}x{side}x{bins}, from {start_m} m", partial(tank_of, side, bins, start_m))
    table("plates", plates)
    table("shapes", shapes)
    print()
    for name, make in (
        ("no object", lambda seed, photons: tank(seed, 0, photons, target="open-water").counts),
        ("no object in uneven water", uneven_water),
        ("no laser light", darkness),
    ):
        shares = [
            np.isfinite(depth_of(make(seed, 10.0**power))).mean() for seed in SEEDS for power in range(6)
        ]
        report(f"{name}, 1 to 100,000 photons", f"worst {max(shares):.2%}", "5 %", max(shares) <= TARGET)


if __name__ == "__main__":
    main()
