"""Draws the truth beside each method's image, the depths and the focal planes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scotopic.client.wire import Message
from scotopic.daemon.exports import to_picture
from scotopic.pipelines.metrics import best_gain, psnr_db, ssim


def draw_comparison(messages: Mapping[str, Message], methods: Mapping[str, str], path: Path) -> list[str]:
    """`methods` are captions by the name of the pipeline. Returns a line of scores for each."""
    truth = messages["truth/all_in_focus"].array
    white = float(truth.max())
    figure = Figure(figsize=(15, 8.4), layout="constrained")
    panels = figure.subplots(3, 4).flat

    def show(image: np.ndarray, title: str) -> None:
        # A column of white gives every panel the same scale.
        with_white = np.pad(np.minimum(image, white), ((0, 0), (0, 8), (0, 0)), constant_values=white)
        panel = next(panels)
        panel.imshow(to_picture("image", with_white)[:, :-8])
        panel.set(title=title, xticks=[], yticks=[])

    show(messages["result/best/central_view"].array, "One of the 25 views, brightened")
    show(truth, "Truth")
    depth, confidence = (messages[f"result/best/{name}"].array for name in ("depth_mm", "confidence"))
    for values, title, limits in ((depth, "Depth, mm", (400, 680)), (confidence, "Confidence", (0, 1))):
        panel = next(panels)
        shown = np.where(confidence > 0.5, values, np.nan) if values is depth else values
        figure.colorbar(panel.imshow(shown, vmin=limits[0], vmax=limits[1]), shrink=0.8)
        panel.set(title=title, xticks=[], yticks=[])
    lines = []
    for pipeline, name in methods.items():
        image = messages[f"result/{pipeline}/all_in_focus"].array
        image = image * best_gain(image, truth)
        scores = f"{psnr_db(image, truth, white):.1f} dB, SSIM {ssim(image, truth, white):.2f}"
        show(image, f"{name}\n{scores}")
        lines.append(f"{name}: {scores}")
    planes = messages["result/best/planes"]
    for plane, depth_mm in zip(planes.array, planes.header["depth_mm"], strict=True):
        show(plane, f"sweep-denoise, focused at {depth_mm:g} mm")
    for panel in panels:
        panel.set_axis_off()
    labels, true_depth = (messages[f"truth/{name}"].array for name in ("labels", "depth_mm"))
    found = [
        f"{np.nanmedian(depth[labels == label]):.0f} for {np.median(true_depth[labels == label]):.0f}"
        for label in np.unique(labels[labels > 0])
    ]
    figure.savefig(path, dpi=100)
    return [*lines, f"depths in mm: {', '.join(found)}"]
