"""What a scan keeps of one point: its results, what their headers say, and scores against any truth."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.stream import message_output
from scotopic.client.wire import Message
from scotopic.config.frames import Output
from scotopic.daemon.console.wording import label_and_unit
from scotopic.daemon.exports.pictures import is_labels, is_map, is_picture
from scotopic.pipelines.metrics import best_gain, ncc, psnr_db

_NOT_FIGURES = ("settings_revision", "time_s")


def point_values(messages: Iterable[Message], facts: Mapping[str, Any]) -> dict[str, Output]:
    """By the variables' names, from the last message of each result and truth topic."""
    senders: dict[str, dict[str, Message]] = {}
    for message in messages:
        sender, name = message.topic.split("/")[-2:]
        senders.setdefault(f"{sender}." if message.topic.startswith("result/") else "", {})[name] = message
    truths = senders.pop("", {})
    values = {name: _fact(name, value) for name, value in facts.items()}
    values |= {f"truth.{name}": message_output(truth) for name, truth in truths.items()}
    for prefix, results in senders.items():
        whole = max(results.values(), key=lambda one: len(one.header["outputs"]))
        for name, result in results.items():
            # An output that comes in instalments, such as histograms, would pass for the point's own.
            if _frames(result) != _frames(whole):
                continue
            output = values[prefix + name] = message_output(result)
            for field, value in output.meta.items():
                if isinstance(value, int | float) and field not in _NOT_FIGURES:
                    values.setdefault(prefix + field, _fact(field, value))
            if name in truths:
                for score, value, unit in _scores(name, output, truths[name].array):
                    values[f"{prefix}{name}.{score}"] = Output(np.array(value), unit)
    return values


def _fact(name: str, value: Any) -> Output:
    return Output(np.array(value, object if isinstance(value, str) else float), label_and_unit(name)[1])


def _frames(message: Message) -> tuple[int, int]:
    return message.header["first_frame"], message.header["stop_frame"]


def _scores(name: str, output: Output, truth: NDArray[Any]) -> Iterator[tuple[str, float, str]]:
    found = output.data.astype(np.float64)
    if is_labels(name) or not is_picture(truth.shape) or found.ndim != truth.ndim or not found.size:
        return
    if is_map(name):
        if found.shape == truth.shape and (errors := np.abs(found - truth)[np.isfinite(truth)]).size:
            yield "found_share", float(np.isfinite(errors).mean()), ""
            if (errors := errors[np.isfinite(errors)]).size:
                yield "median_error", float(np.median(errors)), output.unit
                yield "rmse", float(np.sqrt(np.mean(errors**2))), output.unit
    elif truth.max() > 0:
        from skimage.transform import resize

        image = resize(np.nan_to_num(found), truth.shape, order=3, mode="edge")
        # Water and detector set the brightness, which the truth leaves out.
        yield "psnr_db", psnr_db(image * best_gain(image, truth), truth, float(truth.max())), "dB"
        yield "ncc", ncc(image, truth), ""
