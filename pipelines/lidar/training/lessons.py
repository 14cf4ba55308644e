"""The kinds of capture that the network is trained on."""

from typing import NamedTuple

from numpy.random import Generator


class Lesson(NamedTuple):
    """Single numbers are chances, and pairs are ranges."""

    backdrop_open_empty: tuple[float, float, float] = (0.45, 0.5, 0.05)
    few_objects: float = 0.25
    contrasts: tuple[float, ...] = (0.3, 0.3, 0.25, 0.15)
    """Of reflectivities that differ hardly, a little, much, and by two decades."""
    textures: tuple[float, ...] = (0.3, 0.3, 0.23, 0.08, 0.09)
    """Of plain, smooth, patched, chequered and grainy surfaces."""
    wild: float = 0.2
    """Of foliage, wires and steep slopes."""
    screens: float = 0.22
    responses: tuple[float, ...] = (0.88, 0.07, 0.05)
    """Of one peak, a second hump, and side lobes."""
    dim: float = 0.55
    dim_photons: tuple[float, float] = (0.3, 8)
    background: tuple[float, float] = (1e-3, 1)
    """Photons in one standard deviation of the pulse, for each photon of the echo."""
    water: float = 0.5
    uneven: float = 0.3
    """That the backscatter starts and fades differently across the image."""
    halo: float = 0.35
    long_axis: float = 0.08
    span: tuple[float, float] = (15, 200)
    """The scene's depth, in standard deviations of the pulse."""
    least_size: float = 0
    """Of an object, as a share of the largest."""


ANYTHING = Lesson()
_ROOM = Lesson(
    (1, 0, 0),
    0.1,
    (0.15, 0.4, 0.33, 0.12),
    (0.15, 0.45, 0.35, 0.02, 0.03),
    0,
    0,
    (1, 0, 0),
    0.9,
    (0.5, 4),
    (0.01, 0.4),
    water=0,
    halo=0,
    long_axis=0.5,
    span=(10, 100),
)
_FAINT = Lesson(
    (0.05, 0.95, 0),
    0.5,
    (0.5, 0.4, 0.1, 0),
    wild=0.05,
    screens=0.16,
    responses=(1, 0, 0),
    dim=0.9,
    dim_photons=(0.7, 5),
    background=(0.15, 1.3),
    water=0.9,
)
_TARGETS = _FAINT._replace(
    backdrop_open_empty=(0, 1, 0),
    few_objects=0.7,
    contrasts=(0.65, 0.35, 0, 0),
    textures=(0.55, 0.35, 0.05, 0.03, 0.02),
    wild=0,
    screens=0,
    dim=1,
    dim_photons=(0.8, 3),
    background=(0.2, 1.1),
    halo=0.2,
    least_size=0.4,
)
_SKYLINE = _ROOM._replace(
    backdrop_open_empty=(0, 1, 0), background=(0.05, 0.6), long_axis=0.2, least_size=0.2
)
_GLARE = _FAINT._replace(few_objects=0.3, dim=0.35, dim_photons=(0.25, 6), background=(1e-5, 0.3), halo=0.9)
_MURK = Lesson((0, 0.35, 0.65), 0.8, background=(1e-3, 20), water=0.8)
_THICKET = Lesson(
    (0.95, 0.05, 0),
    0.6,
    wild=0.75,
    screens=0.05,
    responses=(0.35, 0.25, 0.4),
    dim_photons=(0.7, 12),
    background=(1e-3, 0.15),
    water=0,
    halo=0,
)
_BOARDS = _THICKET._replace(
    few_objects=0.9, contrasts=(0, 0, 0.2, 0.8), textures=(0.1, 0, 0.25, 0.55, 0.1), wild=0
)
_CURRENTS = _MURK._replace(
    backdrop_open_empty=(0, 0.2, 0.8), screens=0, dim=0.35, background=(1e-3, 3), water=1, uneven=0.8
)
_NETS = Lesson(
    wild=0.05,
    screens=1,
    responses=(1, 0, 0),
    dim=0.35,
    dim_photons=(2, 12),
    background=(1e-3, 0.2),
    halo=0.25,
)
_DARK = Lesson((0, 0.25, 0.75), 0.9, wild=0, screens=0, dim=0.8, background=(1e-4, 30), water=0, halo=0.1)
# In the light of a faint room, or any peak of noise would be taken for its wall.
_NO_ROOM = _ROOM._replace(backdrop_open_empty=(0, 0, 1), long_axis=0.1, background=(0.005, 0.5))
_FIRST = {ANYTHING: 18, _ROOM: 17, _FAINT: 19, _GLARE: 10, _MURK: 4, _DARK: 3, _THICKET: 18, _BOARDS: 11}
_LATER = {
    ANYTHING: 5,
    _ROOM: 15,
    _SKYLINE: 4,
    _NO_ROOM: 5,
    _FAINT: 7,
    _TARGETS: 15,
    _GLARE: 10,
    _MURK: 3,
    _DARK: 3,
    _THICKET: 17,
    _BOARDS: 6,
    _CURRENTS: 5,
    _NETS: 5,
}
"""In %. What is hardest to tell from a surface, or from none, comes in once pooling has been learned."""


def pick_lesson(random: Generator, shape: tuple[int, int], is_later: bool) -> Lesson:
    if min(shape) <= 3 and random.random() < 0.8:  # A few pixels are mostly aimed at something.
        return _THICKET
    shares = _LATER if is_later else _FIRST
    return list(shares)[random.choice(len(shares), p=[share / 100 for share in shares.values()])]
