"""Draws the truth beside each method's image."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import NDArray
from skimage.transform import resize

from scotopic.client.wire import Message
from scotopic.pipelines.metrics import best_gain, mse, psnr_db, region_visibility, ssim


def draw_comparison(truth: NDArray[Any], images: Iterable[Message], path: Path) -> list[str]:
    """Returns a line of scores for each image, under the name of the method that really made it."""
    panels, lines = {"truth": truth}, []
    for message in images:
        name = message.header["method"]
        image = resize(message.array, truth.shape, order=3, mode="edge")
        # Water and detector set the brightness, which the truth leaves out.
        image = image * best_gain(image, truth)
        score = psnr_db(image, truth)
        contrast = region_visibility(image, truth)
        panels[f"{name}, {score:.1f} dB"] = image
        lines.append(
            f"{name}: PSNR {score:.1f} dB, SSIM {ssim(image, truth):.2f}, MSE {mse(image, truth):.4f}, "
            f"visibility {contrast:.2f}"
        )
    figure = Figure(figsize=(2.6 * len(panels), 2.9), layout="constrained")
    for place, (title, image) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, parse_math=False)
        axes.set_axis_off()
    figure.savefig(path, dpi=110)
    return lines
