"""Turns one page's figures into a message for static/figures.js: only those that changed, at screen size.

A message is a little-endian uint32, that many bytes of JSON, and the arrays that the JSON points at.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray

from scotopic.daemon.console.figures import Cells, Cloud, Figure, Labels, Line, Note, Picture, Plot, Rows
from scotopic.daemon.exports.pictures import MAP_COLOURS, display_range

Limits = tuple[float, float]
Size = tuple[int, int]
"""Width and height in screen pixels."""

CLASS_COLOURS = [(90, 90, 90), *map(tuple, colormaps["Set2"](range(7), bytes=True)[:, :3].tolist())]

_DOUBTFUL = 0.5
_BARE_SHARE = 0.03
_SIZE_BEFORE_LAYOUT = (256, 256)
_SLACK = 0.15
_GAMMA = 2.2
_CLOUD_POINTS_ACROSS = 96


class Painter:
    def __init__(self) -> None:
        self._layout: object = None
        # Holding a figure keeps its arrays' addresses from being used again.
        self._sent: dict[str, tuple[object, Figure]] = {}
        self._limits: dict[str, Limits] = {}

    def paint(self, rows: Rows, sizes: Mapping[str, Size]) -> bytes | None:
        """None if the page shows all of this already."""
        layout = [[(figure.key, figure.span) for figure in row] for row in rows]
        changed: dict[str, object] = {}
        sent: dict[str, tuple[object, Figure]] = {}
        for figure in (figure for row in rows for figure in row):
            size = sizes.get(figure.key, _SIZE_BEFORE_LAYOUT)
            state = _fingerprint(figure), size, self._limits.get(getattr(figure, "scale_of", None) or "")
            if state != self._sent.get(figure.key, (None,))[0]:
                about = {"kind": type(figure).__name__, "title": figure.title, "caption": figure.caption}
                changed[figure.key] = about | {"tone": figure.tone} | self._encode(figure, size)
            sent[figure.key] = state, figure
        is_news = changed or layout != self._layout
        self._layout, self._sent = layout, sent
        return _pack({"layout": layout, "figures": changed}) if is_news else None

    def _encode(self, figure: Figure, size: Size) -> dict[str, Any]:
        match figure:
            case Picture():
                return self._picture(figure, size)
            case Plot():
                return self._plot(figure, size[0])
            case Cloud():
                step = math.ceil(max(figure.depth.shape[-2:]) / _CLOUD_POINTS_ACROSS)
                depth = figure.depth[..., ::step, ::step].astype(np.float32)
                scale = {"limits": self._limits[figure.scale_of], "palette": _palette(MAP_COLOURS)}
                return {"depth": depth, "shape": depth.shape[-2:], "unit": figure.unit, **scale}
            case Labels():
                return _labels(figure)
            case Cells():
                return {"filled": (figure.filled != 0).astype(np.uint8), "shape": figure.filled.shape}
            case Note():
                return {"text": figure.text}
        raise TypeError(f"the console cannot draw a {type(figure).__name__}")

    def _picture(self, picture: Picture, size: Size) -> dict[str, Any]:
        as_map = picture.as_map
        data = _shrunk(picture.data, size, average=not as_map)
        if picture.confidence is not None:
            data[_shrunk(picture.confidence, size, average=not as_map) < _DOUBTFUL] = np.nan
        if picture.white_balance and data.ndim == 3:
            data = data * np.array(picture.white_balance, np.float32)
        # A few stray pixels, as when the laser is off, would shrink the scale to nothing.
        is_bare = np.isfinite(data).mean() < _BARE_SHARE
        limits = self._limits.get(picture.scale_of or (picture.key if is_bare else ""))
        low, high = limits or self._steady(picture.key, _needed_limits(data, as_map=as_map))
        scaled = np.clip(np.nan_to_num((data - low) / (high - low)), 0, 1)
        fields = {"shape": data.shape[:2], "full_shape": picture.data.shape[:2], "marker": picture.marker}
        if data.ndim == 3:
            rgba = np.full((*data.shape[:2], 4), 255, np.uint8)
            rgba[..., :3] = scaled[..., :3] ** (1 / _GAMMA) * 255 + 0.5
            return {**fields, "rgba": rgba}
        palette = _palette(MAP_COLOURS if as_map else "gray")
        rgba = palette[(scaled * 255 + 0.5).astype(np.uint8)]
        rgba[np.isnan(data), :3] = 0
        return {**fields, "rgba": rgba, "palette": palette, "limits": (low, high), "unit": picture.unit}

    def _plot(self, plot: Plot, width: int) -> dict[str, Any]:
        x, y = _thinned(plot.line, width)
        finite = y[np.isfinite(y)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        low = min(low, 0.0) if plot.from_zero else low
        margin = 2 * _SLACK * (high - low) or 1.0
        limits = self._steady(plot.key, (low if low == 0 else low - margin, high + margin))
        fields = {"x": x, "y": y, "limits": limits, "x_label": plot.x_label, "y_label": plot.y_label}
        shading = _thinned(plot.shading, width) if plot.shading else None
        notes = {"band": plot.band, "marks": plot.marks, "headline": plot.headline}
        return {**fields, "shading": shading, **notes}

    def _steady(self, key: str, needed: Limits) -> Limits:
        """A scale that followed every result would flicker, and hide a change in the signal."""
        held = self._limits.setdefault(key, needed)
        if max(abs(needed[0] - held[0]), abs(needed[1] - held[1])) > _SLACK * (held[1] - held[0]):
            self._limits[key] = needed
        return self._limits[key]


def _needed_limits(data: NDArray[Any], *, as_map: bool) -> Limits:
    low, high = display_range("depth" if as_map else "light", data)
    has_sign = not as_map and data.ndim == 2 and np.any(data < -_SLACK * high)
    return (-display_range("light", -data)[1] if has_sign else low), high


def _labels(figure: Labels) -> dict[str, Any]:
    shape, light = figure.labels.shape, np.ones(figure.labels.shape)
    if figure.backdrop is not None:
        high = _needed_limits(figure.backdrop, as_map=False)[1]
        light = np.clip(np.nan_to_num(figure.backdrop / high), 0, 1) ** (1 / _GAMMA)
    colours = np.array(CLASS_COLOURS)[figure.labels % len(CLASS_COLOURS)]
    rgba = np.full((*shape, 4), 255, np.uint8)
    rgba[..., :3] = colours * (0.45 + 0.55 * light[..., None])
    return {"rgba": rgba, "shape": shape, "full_shape": shape}


def _shrunk(data: NDArray[Any], size: Size, *, average: bool) -> NDArray[np.float32]:
    """By the largest whole factor that still leaves a value for each screen pixel."""
    step = max(1, min(max(data.shape[1] // size[0], data.shape[0] // size[1]), *data.shape[:2]))
    if step == 1 or not average:
        return data[step // 2 :: step, step // 2 :: step].astype(np.float32)
    height, width = data.shape[0] // step, data.shape[1] // step
    strips = data[: height * step].reshape(height, step, *data.shape[1:]).mean(axis=1, dtype=np.float32)
    blocks: NDArray[np.float32] = strips[:, : width * step].reshape(height, width, step, *data.shape[2:])
    return np.asarray(blocks.mean(axis=2))


def _thinned(line: Line, width: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """At most the lowest and highest value of each screen column, so that no peak goes missing."""
    values = line.values.astype(np.float32)
    at = np.arange(0, len(values), math.ceil(len(values) / width) if len(values) > 2 * width else 1)
    if len(at) < len(values):
        values = np.stack([np.fmin.reduceat(values, at), np.fmax.reduceat(values, at)], axis=1).ravel()
        at = at.repeat(2)
    x = line.x[0] + line.x[1] * at if isinstance(line.x, tuple) else line.x[at]
    return x.astype(np.float32), values


@cache
def _palette(name: str) -> NDArray[np.uint8]:
    return np.asarray(colormaps[name](np.arange(256), bytes=True), np.uint8)


def _fingerprint(value: object) -> object:
    """Nobody writes to a published array, so where it lies says what it holds."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data, value.shape, value.strides
    if isinstance(value, Figure | Line):
        return tuple(map(_fingerprint, vars(value).values()))
    return value


def _pack(document: Mapping[str, Any]) -> bytes:
    arrays = bytearray()

    def stow(array: NDArray[Any]) -> dict[str, Any]:
        pointer = {"dtype": array.dtype.name, "offset": len(arrays), "length": array.size}
        arrays.extend(array.tobytes() + bytes(-array.nbytes % 4))
        return pointer

    text = json.dumps(document, default=stow, allow_nan=False).encode()
    text += b" " * (-len(text) % 4)
    return len(text).to_bytes(4, "little") + text + arrays
