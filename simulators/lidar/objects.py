"""What the camera looks at: seeded objects that move, seen by four rays through each pixel."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.scene import Target

Floats = NDArray[np.float64]

RAYS = 4
LABELS = ("open water", "plate", "buoy", "ring", "fish", "pipe", "net")
NET = LABELS.index("net")
Field = tuple[float, float, float, float]
"""Left, top, width and height of what is seen."""
WHOLE_FIELD: Field = (-1, -1, 2, 2)


@dataclass(frozen=True)
class View:
    """Arrays of (ray, row, column)."""

    range_m: Floats
    """Infinite in open water."""
    reflectance: Floats
    """Albedo times the cosine of incidence."""
    labels: NDArray[np.uint8]

    def add(
        self, label: int, inside: NDArray[np.bool_], range_m: Floats | float, shade: Floats | float
    ) -> None:
        seen = inside & (range_m < self.range_m)
        np.copyto(self.range_m, range_m, where=seen)
        np.copyto(self.reflectance, shade, where=seen)
        self.labels[seen] = label


@lru_cache(maxsize=4)
def ray_grid(shape: tuple[int, int], field: Field = WHOLE_FIELD) -> tuple[Floats, Floats]:
    """Rightward and downward position of each ray."""
    left, top, width, height = field
    rows, columns = np.indices(shape)
    across = np.array([0.125, 0.625, 0.375, 0.875])[:, None, None]
    down = np.array([0.375, 0.125, 0.875, 0.625])[:, None, None]
    return width * (columns + across) / shape[1] + left, height * (rows + down) / shape[0] + top


def look(
    target: Target,
    shape: tuple[int, int],
    seed: int,
    time_s: float,
    near_m: float,
    far_m: float,
    field: Field = WHOLE_FIELD,
) -> View:
    """The objects lie between `near_m` and `far_m`. A wall stands at `far_m`."""
    x, y = ray_grid(shape, field)
    view = View(np.full(x.shape, np.inf), np.zeros(x.shape), np.zeros(x.shape, np.uint8))
    if target == "wall":
        view.add(1, np.ones(x.shape, bool), far_m, 0.9)
    if target in ("tank", "net"):
        _add_objects(view, x, y, seed, time_s, near_m, far_m)
    if target == "net":
        # Its twine is finer than a pixel, so it takes one ray of each.
        view.add(NET, np.indices(x.shape)[0] == 0, near_m - 0.25 * (far_m - near_m) * (1 + 0.1 * x), 0.25)
    return view


def _add_objects(
    view: View, x: Floats, y: Floats, seed: int, time_s: float, near_m: float, far_m: float
) -> None:
    rng = np.random.default_rng([seed, 1])
    x = x * rng.choice([-1, 1])
    span_m = far_m - near_m

    def sway(size: float, period_s: float) -> float:
        return size * float(np.sin(2 * np.pi * (time_s / period_s + rng.random())))

    def place(right: float, down: float, tilt: float = 0.0) -> tuple[Floats, Floats]:
        dx, dy = x - right - rng.uniform(-0.06, 0.06), y - down - rng.uniform(-0.06, 0.06)
        return dx * np.cos(tilt) + dy * np.sin(tilt), dy * np.cos(tilt) - dx * np.sin(tilt)

    def at(share: float) -> float:
        return near_m + span_m * (share + rng.uniform(-0.04, 0.04))

    def add_rounded(label: int, radius_squared: Floats, range_m: float, bulge: float, albedo: float) -> None:
        facing = np.sqrt(np.maximum(1 - radius_squared, 0))
        shade = albedo * rng.uniform(0.85, 1.0) * (0.4 + 0.6 * facing)
        view.add(label, radius_squared < 1, range_m - bulge * span_m * facing, shade)

    u, v = place(0.36, -0.3, rng.uniform(-0.2, 0.2))
    slanted_m = at(0.8) + span_m * (rng.uniform(0.08, 0.16) * u + 0.05 * v - 0.12 * (v > 0.15))
    view.add(1, (np.abs(u) < 0.48) & (np.abs(v) < 0.52), slanted_m, np.where(u > 0.2, 0.75, 0.95))

    u, v = place(-0.36, -0.42 + sway(0.08, 11))
    add_rounded(2, (u**2 + v**2) / rng.uniform(0.36, 0.44) ** 2, at(0.5) + sway(0.04 * span_m, 17), 0.14, 0.6)

    u, v = place(-0.34 + sway(0.1, 13), 0.36)
    add_rounded(3, ((np.hypot(u, v) - 0.27) / 0.12) ** 2, at(0.3), 0.03, 0.9)

    u, v = place(0.26 + sway(0.18, 19), 0.2 + sway(0.05, 7), sway(0.15, 9))
    fish_m = at(0.12) + sway(0.04 * span_m, 23)
    add_rounded(4, (u / 0.38) ** 2 + (v / 0.22) ** 2, fish_m, 0.06, 0.7)
    view.add(4, (u < 0.58) & (np.abs(v) < 0.8 * (u - 0.28)), fish_m, 0.5)

    u, v = place(0.5, 0.8, rng.uniform(-0.1, 0.1))
    add_rounded(5, (v / 0.07) ** 2 + np.abs(u / 0.5) ** 8, at(0.56), 0.02, 0.95)
