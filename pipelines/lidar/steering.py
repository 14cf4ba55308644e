"""Chooses the pixels on which a scan's next pass does the most good."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

from scotopic.config.frames import Output
from scotopic.pipelines.lidar.kernel import Flags

_VISITED_SHARE = 1 / 6
_DOUBT, _OUTLINE, _HIDDEN_SURFACE = 0.5, 0.2, 0.01
"""What more time may bring to a doubted answer, to either side of an outline, and to open water."""
_POOLING_PX = 0.7


def unsure_pixels(outputs: Mapping[str, Output], within_m: float, dwell_us: float, under_way: Flags) -> Flags:
    """Those whose chance of lying within that distance would rise fastest with more time.

    The next pass has begun by now, and shares a whole pass's time among the pixels of `under_way`.
    """
    sigma_m, exposure_us = outputs["depth_sigma_m"].data, outputs["exposure_us"].data.clip(1e-3)
    is_surface = np.isfinite(outputs["depth_m"].data) & (sigma_m > 0)
    if not is_surface.any():
        return np.ones(is_surface.shape, np.bool_)
    soon_us = exposure_us + dwell_us * under_way / under_way.mean()
    # Sigma falls with the root of the time, so this is the rise of that chance for a given share more time.
    reach = within_m / np.where(is_surface, sigma_m, within_m) * np.sqrt(soon_us / exposure_us)
    rise = reach * np.exp(-(reach**2) / 2) / np.sqrt(2 * np.pi)
    if "confidence" in outputs:
        rise += _DOUBT * (1 - outputs["confidence"].data)
    rise = np.where(is_surface, rise, _HIDDEN_SURFACE)
    # A method gives no figure for a surface that it has missed, and misses most beside those that it found.
    rise += _OUTLINE * (maximum_filter(is_surface, 3) & ~minimum_filter(is_surface, 3))
    # Methods pool neighbours, and the mirrors cover a patch more quickly than scattered pixels.
    gain = gaussian_filter(np.nan_to_num(rise) / soon_us, _POOLING_PX, mode="nearest")
    count = int(_VISITED_SHARE * gain.size) or 1
    wanted = np.zeros(gain.shape, np.bool_)
    wanted.flat[np.argsort(gain, axis=None, kind="stable")[-count:]] = True
    return wanted
