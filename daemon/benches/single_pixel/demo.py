"""The single-pixel part of `scotopic demo`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from scotopic.daemon.demo_spec import Demo

if TYPE_CHECKING:
    from scotopic.client.wire import Message


def _draw(messages: Mapping[str, Message], path: Path) -> list[str]:
    from matplotlib.figure import Figure
    from skimage.transform import resize

    from scotopic.pipelines.metrics import best_gain, mse, psnr_db, ssim, visibility

    truth = messages["truth/image"].array
    panels, lines = {"truth": truth}, []
    for topic, message in sorted(messages.items()):
        if topic.startswith("result/") and topic.endswith("/image"):
            name = topic.split("/")[1]
            image = resize(message.array, truth.shape, order=3, mode="edge")
            # Water and detector set the brightness, which the truth leaves out.
            image = image * best_gain(image, truth)
            score = psnr_db(image, truth)
            contrast = visibility([image[truth > 0.5].mean(), image[truth <= 0.5].mean()])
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


DEMO = Demo(
    rig="sim-single-pixel",
    cycles=3,
    draw=_draw,
    changes={"pipelines.srcnn.pipeline": "single-pixel", "pipelines.srcnn.method": "srcnn"},
)
