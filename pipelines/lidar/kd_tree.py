"""A kd-tree over four features, and the vote of the nearest samples in it.

It gives the neighbours that scikit-learn's tree does, without that package's import and call costs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.lidar.kernel import Doubles, Integers, kernel, subroutine

FEATURE_COUNT = 4
_LEAF_SIZE = 12


class KdTree(NamedTuple):
    """Node `n` has the children `2n + 1` and `2n + 2`, and splits its samples in the middle."""

    samples: Doubles
    """(sample, feature), with the label in one more column."""
    ranges: Integers
    """Each node's (first, stop) in `samples`."""
    boxes: Doubles
    """Each node's (lowest, highest) value of each feature."""


def build_tree(features: Doubles, labels: NDArray[np.uint8]) -> KdTree:
    node_count = 2 ** (1 + (len(labels) // _LEAF_SIZE).bit_length()) - 1
    tree = KdTree(
        np.ascontiguousarray(np.column_stack([features, labels]), np.float64),
        np.zeros((node_count, 2), np.int64),
        np.zeros((node_count, 2, FEATURE_COUNT)),
    )
    _split_nodes(tree)
    return tree


def vote(tree: KdTree, features: Doubles, neighbours: int) -> NDArray[np.uint8]:
    """The commonest label among each row's nearest samples. A tie goes to the label of the nearest."""
    labels = np.zeros(len(features), np.uint8)
    nearest = np.zeros((min(neighbours, len(tree.samples)), 2))
    _vote(tree, np.ascontiguousarray(features, np.float64), nearest, np.zeros((128, 2)), labels)
    return labels


@kernel
def _split_nodes(tree: KdTree) -> None:
    tree.ranges[0, 1] = len(tree.samples)
    for node in range(len(tree.ranges)):
        first, stop = tree.ranges[node, 0], tree.ranges[node, 1]
        widest, width = 0, -1.0
        for feature in range(FEATURE_COUNT):
            low, high = np.inf, -np.inf
            for sample in range(first, stop):
                low, high = min(low, tree.samples[sample, feature]), max(high, tree.samples[sample, feature])
            tree.boxes[node, 0, feature], tree.boxes[node, 1, feature] = low, high
            if high - low > width:
                widest, width = feature, high - low
        if 2 * node + 1 < len(tree.ranges):
            middle = (first + stop) // 2
            _partition(tree.samples, widest, first, stop - 1, middle)
            tree.ranges[2 * node + 1, 0], tree.ranges[2 * node + 1, 1] = first, middle
            tree.ranges[2 * node + 2, 0], tree.ranges[2 * node + 2, 1] = middle, stop


@subroutine
def _partition(samples: Doubles, feature: int, left: int, right: int, middle: int) -> None:
    """Hoare's selection: no sample before `middle` is left with a higher value than one after it."""
    while left < right:
        pivot = samples[middle, feature]
        low, high = left, right
        while low <= high:
            while samples[low, feature] < pivot:
                low += 1
            while samples[high, feature] > pivot:
                high -= 1
            if low <= high:
                for column in range(FEATURE_COUNT + 1):
                    samples[low, column], samples[high, column] = samples[high, column], samples[low, column]
                low += 1
                high -= 1
        if high < middle:
            left = low
        if middle < low:
            right = high


@subroutine
def _distance_to_box(tree: KdTree, node: int, point: Doubles) -> float:
    distance = 0.0
    for feature in range(FEATURE_COUNT):
        below, above = (
            tree.boxes[node, 0, feature] - point[feature],
            point[feature] - tree.boxes[node, 1, feature],
        )
        distance += max(below, above, 0.0) ** 2
    return distance


@subroutine
def _search(tree: KdTree, point: Doubles, nearest: Doubles, stack: Doubles) -> None:
    """Fill `nearest` with (squared distance, label), closest first."""
    last = len(nearest) - 1
    for rank in range(last + 1):
        nearest[rank, 0] = np.inf
    stack[0, 0], stack[0, 1] = 0.0, 0.0
    depth = 1
    while depth:
        depth -= 1
        node = int(stack[depth, 0])
        if stack[depth, 1] >= nearest[last, 0]:
            continue
        if 2 * node + 1 < len(tree.ranges):
            left, right = (
                _distance_to_box(tree, 2 * node + 1, point),
                _distance_to_box(tree, 2 * node + 2, point),
            )
            closer = int(right < left)
            stack[depth, 0], stack[depth, 1] = 2 * node + 2 - closer, max(left, right)
            stack[depth + 1, 0], stack[depth + 1, 1] = 2 * node + 1 + closer, min(left, right)
            depth += 2
            continue
        leaf = tree.samples[tree.ranges[node, 0] : tree.ranges[node, 1]]
        for sample in range(len(leaf)):
            distance = 0.0
            for feature in range(FEATURE_COUNT):
                distance += (leaf[sample, feature] - point[feature]) ** 2
            if distance < nearest[last, 0]:
                rank = last
                while rank and nearest[rank - 1, 0] > distance:
                    nearest[rank, 0], nearest[rank, 1] = nearest[rank - 1, 0], nearest[rank - 1, 1]
                    rank -= 1
                nearest[rank, 0], nearest[rank, 1] = distance, leaf[sample, FEATURE_COUNT]


@kernel
def _vote(tree: KdTree, points: Doubles, nearest: Doubles, stack: Doubles, labels: NDArray[np.uint8]) -> None:
    for index in range(len(points)):
        _search(tree, points[index], nearest, stack)
        most = 0
        for rank in range(len(nearest)):
            votes = 0
            for other in range(rank, len(nearest)):
                votes += nearest[other, 1] == nearest[rank, 1]
            if votes > most:
                most, labels[index] = votes, nearest[rank, 1]
