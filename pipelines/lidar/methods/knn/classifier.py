"""The paper's classification of pixels: four features of each histogram, and their K nearest neighbours."""

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.lidar.kernel import Doubles, Flags, first_maximum, kernel, total
from scotopic.pipelines.lidar.methods.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.preparation.histograms import Histograms, bin_of, count_between
from scotopic.pipelines.lidar.preparation.pulse import FWHM_PER_SIGMA, Pulse

if TYPE_CHECKING:
    from scipy.spatial import KDTree

DEFAULT_NEIGHBOURS = 5
MAX_CLASSES = 256
_FOLDS = 5
_MAX_VALIDATION_SAMPLES = 5000
_MAX_OWN_SAMPLES = 2000
_CLASS_CELL_SIGMAS = 3.0
_MIN_CLASS_SHARE = 0.004


class Classifier:
    def __init__(self, features: Doubles, labels: NDArray[np.uint8], neighbours: int) -> None:
        self.neighbours = neighbours
        self._tree, self._labels = _tree_of(features), labels

    def vote(self, features: Doubles) -> NDArray[np.uint8]:
        """The commonest label among each row's nearest samples. A tie goes to the label of the nearest."""
        if not len(self._labels):
            return np.zeros(len(features), np.uint8)
        ranks = np.arange(min(self.neighbours, len(self._labels))) + 1
        order = _tree_of(features).indices  # Like rows in turn find their part of the tree in the cache.
        nearest = np.empty((len(ranks), len(features)), np.uint8)
        nearest[:, order] = self._labels[self._tree.query(features[order], ranks)[1].T]
        votes = np.array([(nearest == candidate).sum(axis=0, dtype=np.uint8) for candidate in nearest])
        winners: NDArray[np.uint8] = nearest[votes.argmax(axis=0), np.arange(len(features))]
        return winners


def _tree_of(features: Doubles) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(features, leafsize=32, balanced_tree=False)


def peak_reach(pulse: Pulse) -> int:
    return math.ceil(pulse.sigma_bins * FWHM_PER_SIGMA / 2)


def histogram_features(histograms: Histograms, pulse: Pulse) -> Doubles:
    """Peak count, peak position, counts within half a pulse of the peak and total count, as (pixel, 4)."""
    features = np.zeros((histograms.pixel_count, 4))
    _fill_features(histograms, peak_reach(pulse), features)
    features[:, 1] += histograms.origin / histograms.step
    return features


@kernel
def _fill_features(histograms: Histograms, reach: int, features: Doubles) -> None:
    for pixel in range(len(features)):
        start = histograms.starts[pixel]
        counts = histograms.counts[start : histograms.starts[pixel + 1]]
        if len(counts):
            index = first_maximum(counts)
            peak = bin_of(histograms, pixel, start + index)
            features[pixel, 0] = counts[index]
            features[pixel, 1] = peak
            features[pixel, 2] = count_between(histograms, pixel, peak - reach, peak + reach + 1)
            features[pixel, 3] = total(counts)


def train(
    reference: Histograms,
    pulse: Pulse,
    usable: Flags,
    label_image: NDArray[Any] | None = None,
    neighbours: int | None = None,
) -> Classifier:
    """Learn from a reference capture, with one value or colour for each class in `label_image`.

    Without an image the classes are the depths found in the reference. Without `neighbours`, K is
    cross-validated.
    """
    features = histogram_features(reference, pulse)
    if label_image is None:
        features, labels = _own_samples(reference, pulse, usable, features)
    else:
        features, labels = features[usable], _class_numbers(label_image, reference.shape)[usable]
    return Classifier(features, labels, neighbours or _choose_neighbours(features, labels))


def classify(
    histograms: Histograms,
    pulse: Pulse,
    usable: Flags,
    classifier: Classifier | None = None,
    neighbours: int | None = None,
    exposures: Doubles | float = 1.0,
) -> NDArray[np.uint8]:
    """Each pixel's class, row by row. Without a classifier, 0 is background and the rest run near to far."""
    features = histogram_features(histograms, pulse)
    features[:, [0, 2, 3]] /= np.reshape(exposures, (-1, 1))
    if classifier is None:
        samples = _own_samples(histograms, pulse, usable, features)
        classifier = Classifier(*samples, neighbours or DEFAULT_NEIGHBOURS)
    labels = classifier.vote(features)
    described = usable & (features[:, 3] > 0)
    _label_from_neighbours(labels.reshape(histograms.shape), described.reshape(histograms.shape))
    return labels


def validation_accuracy(features: Doubles, labels: NDArray[np.uint8], choices: Iterable[int]) -> Doubles:
    """Stratified five-fold accuracy for each K."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return np.array(
            [
                cross_val_score(
                    KNeighborsClassifier(k, algorithm="kd_tree"), features, labels, cv=folds
                ).mean()
                for k in choices
            ]
        )


def _choose_neighbours(features: Doubles, labels: NDArray[np.uint8]) -> int:
    """The paper's rule: the smallest odd K from 3 that no larger one beats by a point of accuracy."""
    stride = 1 + len(labels) // _MAX_VALIDATION_SAMPLES
    choices = (3, 5, 7, 9)
    if np.bincount(labels[::stride], minlength=1).max() < _FOLDS * choices[-1]:
        return choices[0]
    accuracy = validation_accuracy(features[::stride], labels[::stride], choices)
    return choices[int(np.argmax(accuracy >= accuracy.max() - 0.01))]


def _class_numbers(image: NDArray[Any], shape: tuple[int, int]) -> NDArray[np.uint8]:
    if image.shape[:2] != shape or image.ndim > 3 or image.dtype.kind not in "buif":
        raise InputError(f"the label image is {image.shape}, but the reference capture has {shape} pixels")
    if not np.isfinite(image).all():
        raise InputError("the label image holds NaN; give the background a number of its own")
    classes, numbers = np.unique(image.reshape(shape[0] * shape[1], -1), axis=0, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the label image has {len(classes)} values; use {MAX_CLASSES} flat colours at most")
    if image.ndim == 2 and np.isin(classes, np.arange(MAX_CLASSES)).all():
        numbers = image
    return numbers.reshape(-1).astype(np.uint8)


def _own_samples(
    histograms: Histograms, pulse: Pulse, usable: Flags, features: Doubles
) -> tuple[Doubles, NDArray[np.uint8]]:
    """Label a grid of pixels by the depth of their 3 x 3 sums: each crowded range of depths is a class."""
    stride = max(2, math.ceil(math.sqrt(histograms.pixel_count / _MAX_OWN_SAMPLES)))
    grid = np.arange(histograms.pixel_count, dtype=np.int64).reshape(histograms.shape)[::stride, ::stride]
    pixels = grid[usable[grid]]
    one_class = np.zeros(histograms.pixel_count, np.uint8)
    position, _, confidence = strongest_peaks(histograms, pulse, usable, one_class, pixels)
    own_position, _, own_confidence = strongest_peaks(histograms, pulse, usable, None, pixels)
    # A sum blurs edges, so a pixel that is sure of its own peak keeps it.
    position = np.where(own_confidence > 0.99, own_position, position)
    sure = np.maximum(confidence, own_confidence * (own_confidence > 0.99)) > 0.5
    cells, cell_of, sizes = np.unique(
        position[sure] // (_CLASS_CELL_SIGMAS * pulse.sigma_bins), return_inverse=True, return_counts=True
    )
    crowded = sizes >= max(2, _MIN_CLASS_SHARE * len(pixels))
    classes = np.zeros(len(cells), np.uint8)
    classes[crowded] = np.cumsum(np.diff(cells[crowded], prepend=-2) > 1)
    labels = np.zeros(len(pixels), np.uint8)
    labels[sure] = classes[cell_of]
    return features[pixels], labels


@kernel
def _label_from_neighbours(labels: NDArray[np.uint8], usable: Flags) -> None:
    """A masked or empty pixel's features mean nothing, so it takes its neighbours' commonest class."""
    rows, columns = labels.shape
    for row in range(rows):
        for column in range(columns):
            if usable[row, column]:
                continue
            top, left = max(row - 1, 0), max(column - 1, 0)
            near, counted = labels[top : row + 2, left : column + 2], usable[top : row + 2, left : column + 2]
            most = 0
            for y, x in np.ndindex(near.shape):
                votes = 0
                for other in np.ndindex(near.shape):
                    votes += bool(counted[y, x] and counted[other] and near[other] == near[y, x])
                if votes > most:
                    most, labels[row, column] = votes, near[y, x]
