"""The freely licensed photographs that networks are trained on. They come with our dependencies."""

from functools import cache

import numpy as np
from matplotlib.cbook import get_sample_data
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image


@cache
def training_photographs() -> list[NDArray[np.uint8]]:
    """(H, W, 3) in sRGB. The two most varied come twice."""
    portrait = np.asarray(Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))))
    varied = [load_sample_image("china.jpg"), portrait]
    return [*varied, *varied, load_sample_image("flower.jpg"), data.rocket(), data.immunohistochemistry()]
