import numpy as np
import pytest

from scotopic.drivers.sequences.single_pixel.marker import RejectedSweepError, Timing, split_readings

LEVELS_V = np.linspace(1, 2, 20)
TIMING = Timing(patterns=20, exposure=10, period=14, settling=2)


def pulse_train(marker_low_v=0.0, marker_high_v=3.3):
    """Edge samples are far off, so that using one shows."""
    photodiode = np.concatenate(
        [[0.1] * 4, *([5, 5] + [level] * 7 + [5, 5, 5, 0.1, 0.1] for level in LEVELS_V)]
    )
    marker = np.where([0] * 4 + ([1] * 10 + [0] * 4) * 20, marker_high_v, marker_low_v)
    return np.array([photodiode, marker])


@pytest.mark.parametrize("logic_v", [(0, 1.8), (0.4, 5)])
def test_only_settled_samples_are_averaged_at_any_logic_level(logic_v):
    readings = split_readings(pulse_train(*logic_v), TIMING, "advice")
    assert readings.levels == pytest.approx(LEVELS_V)
    assert readings.dark == pytest.approx(0.1)
    assert readings.variances == pytest.approx(0)


def test_a_lost_pulse_and_a_stray_one_do_not_cancel():
    samples = pulse_train()
    samples[1, 46:56] = samples[1, 149] = 0
    with pytest.raises(RejectedSweepError, match="timing"):
        split_readings(samples, TIMING, "advice")


def test_noise_on_an_open_marker_input_is_no_pulse():
    with pytest.raises(RejectedSweepError, match="saw 0 marker pulses for 20"):
        split_readings(pulse_train(1.3, 1.5), TIMING, "advice")
