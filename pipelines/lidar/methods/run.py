"""Runs any LiDAR method on histograms: the one entry for files, recordings and the live stream."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.pipeline import DEFAULT_METHOD
from scotopic.pipelines.lidar.kernel import Doubles
from scotopic.pipelines.lidar.methods.knn import classifier as knn
from scotopic.pipelines.lidar.methods.plain_arrays import centred_taps, count_cube, surfaces_from
from scotopic.pipelines.lidar.methods.resolution import at_working_resolution
from scotopic.pipelines.lidar.methods.surfaces import Surfaces
from scotopic.pipelines.lidar.preparation.histograms import Histograms, full_histograms
from scotopic.pipelines.lidar.preparation.hot_pixels import hot_pixel_counts
from scotopic.pipelines.lidar.preparation.pulse import Pulse, gaussian_pulse
from scotopic.pipelines.method import Method, load_method


def reconstruct(
    histograms: Histograms,
    pulse: Pulse,
    method: str | Callable[..., Any] = DEFAULT_METHOD,
    *,
    surfaces: int = 1,
    hot_counts: Doubles | None = None,
    armed_pulses: Doubles | None = None,
    exposures: Doubles | None = None,
    classifier: knn.Classifier | None = None,
    neighbours: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Surfaces:
    """Find up to `surfaces` in each pixel, with a method's name, `FILE.py:FUNCTION` or a function.

    `hot_counts` is above zero on hot pixels, row by row, and by default comes from the data. The KNN methods
    use `classifier`, or else train on the data itself and let `neighbours` vote. Given the laser pulses that
    each pixel was armed for, `pooled-likelihood` corrects pile-up. `exposures` says how many times as long as
    a typical one each pixel was watched.
    """
    method = load_method("lidar", method)
    histograms, pulse = at_working_resolution(histograms, pulse)
    shape = histograms.shape
    hot = cache(lambda: hot_pixel_counts(histograms) if hot_counts is None else hot_counts)
    watched = np.ones(histograms.pixel_count) if exposures is None else exposures
    labels = cache(
        lambda: knn.classify(histograms, pulse, hot() == 0, classifier, neighbours, watched).reshape(shape)
    )
    returned = method(
        {"counts": lambda: count_cube(histograms), "pulse": lambda: centred_taps(pulse)},
        {
            "usable": lambda: hot().reshape(shape) == 0,
            "hot_counts": lambda: hot().reshape(shape).copy(),
            "armed_pulses": lambda: None if armed_pulses is None else armed_pulses.reshape(shape).copy(),
            "exposures": lambda: watched.reshape(shape).copy(),
            "labels": labels,
            "surfaces": lambda: surfaces,
            "progress": lambda: progress,
            "histograms": lambda: histograms,
            "response": lambda: pulse,
        },
    )
    found = returned if isinstance(returned, Surfaces) else surfaces_from(method, returned, histograms, pulse)
    return replace(found, labels=labels()) if method.takes("labels") else found


def train_classifier(
    reference: Histograms,
    pulse: Pulse,
    label_image: NDArray[Any] | None = None,
    neighbours: int | None = None,
) -> knn.Classifier:
    """Learn from a reference capture on the same time axis as the data, as `knn.train` describes."""
    reference, pulse = at_working_resolution(reference, pulse)
    return knn.train(reference, pulse, hot_pixel_counts(reference) == 0, label_image, neighbours)


def warm_up(method: str | Method) -> None:
    """Compile, or load from the cache, every kernel of ours that `method` needs."""
    method = load_method("lidar", method)
    cube = np.ones((3, 3, 32), np.float32)
    cube[:, :, 16] = 100
    # Somebody else's function may expect their own camera's shape, or keep what it has seen.
    stand_in = lambda counts, *, usable: counts.argmax(axis=2)  # noqa: E731
    reconstruct(full_histograms(cube), gaussian_pulse(3.0), method if method.is_built_in else stand_in)
