import numpy as np
import pytest
from scipy.signal import correlate

from scotopic.pipelines.convolution import Convolution, blank_map


@pytest.mark.parametrize(
    ("shape", "inputs", "outputs"), [((16, 16), 32, 32), ((1, 1), 4, 3), ((5, 7), 17, 48), ((23, 42), 3, 20)]
)
def test_convolution_matches_the_definition_and_leaves_the_border_blank(shape, inputs, outputs):
    rng = np.random.default_rng(0)
    weight, bias = rng.standard_normal((outputs, inputs, 3, 3), "f4"), rng.standard_normal(outputs, "f4")
    source, target, expected = (
        blank_map(*shape, inputs),
        blank_map(*shape, outputs),
        blank_map(*shape, outputs),
    )
    inner = np.s_[1 : shape[0] + 1, 1 : shape[1] + 1]
    source[inner][..., :inputs] = rng.standard_normal((*shape, inputs))
    padded = source[: shape[0] + 2, : shape[1] + 2, :inputs]
    for output, kernel in enumerate(weight):
        summed = correlate(padded, kernel.transpose(1, 2, 0), "valid")[..., 0]
        expected[inner][..., output] = summed + bias[output]

    convolution = Convolution.from_torch_layout(weight, bias)
    convolution(source, target, shape)
    np.testing.assert_allclose(target, expected, atol=1e-3)
    convolution(source, target, shape, add=True, rectify=True)
    np.testing.assert_allclose(target, expected + expected.clip(0), atol=2e-3)
