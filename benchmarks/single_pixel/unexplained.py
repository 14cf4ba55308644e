"""How often spoilt readings are caught, and how often sound ones are blamed."""

import numpy as np
from scenes import fine_detail, glyphs, photographs
from trials import SIZE, Trial, prepared

from scotopic.config.single_pixel.hadamard import ordered_rows
from scotopic.pipelines.single_pixel.inputs.orders import Order
from scotopic.pipelines.single_pixel.preparation.evidence import DECISIVE_NATS, weigh
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep, centred_readings

MISTAKEN_ORDERS = (
    ("hadamard-zigzag", "hadamard-radial", 300),
    ("hadamard-zigzag", "hadamard", 1024),
    ("hadamard-sequency", "hadamard", 1024),
)


def print_row(trial: Trial, label: str, scenes) -> None:
    sensing = prepared(trial.patterns, trial.count)[2]
    faults = {"inverted": np.negative, "late": lambda y: np.roll(y, 1), "early": lambda y: np.roll(y, -1)}
    blamed, alone, by_rival = [], [], []
    for readings in (each for scene in scenes for each in trial.readings(scene)):
        sound = weigh(analyse_sweep(sensing, readings))
        spoilt = [weigh(analyse_sweep(sensing, spoil(readings))) for spoil in faults.values()]
        blamed.append(bool(sound.problem) or any(each.beats(sound) for each in spoilt))
        alone.append([bool(each.problem) for each in spoilt])
        by_rival.append([bool(each.problem) or sound.beats(each) for each in spoilt])
    shares = zip(faults, np.mean(alone, axis=0), np.mean(by_rival, axis=0), strict=True)
    caught = ", ".join(f"{name} {live:.0%} / {in_file:.0%}" for name, live, in_file in shares)
    print(f"{trial.count} {trial.patterns}, {trial.snr_db:g} dB, {label}: {np.mean(blamed):.0%}; {caught}")


def print_order_row(trial: Trial, given: str, label: str, scenes) -> None:
    blamed, caught = [], []
    for readings in (each for scene in scenes for each in trial.readings(scene)):
        true, wrong = (
            Order(ordered_rows(name, SIZE)[: trial.count], (SIZE, SIZE), centred_readings(readings))
            for name in (trial.patterns, given)
        )
        blamed.append(wrong.lead_nats(true) > DECISIVE_NATS)
        caught.append(bool(wrong.evidence.problem) or true.lead_nats(wrong) > DECISIVE_NATS)
    print(
        f"{trial.count} {trial.patterns} given as {given}, {trial.snr_db:g} dB, {label}: "
        f"{np.mean(blamed):.0%}; {np.mean(caught):.0%} in a file"
    )


def main() -> None:
    print(
        "The share of sound sweeps blamed, then of spoilt ones caught: live / in a file, which tries rivals"
    )
    ordinary = photographs() + [scene for scenes in glyphs().values() for scene in scenes]
    fine = [scene for scenes in fine_detail().values() for scene in scenes]
    for name, count in (("hadamard-radial", 300), ("random", 300), ("hadamard", 1024)):
        for snr_db in (10, 25):
            print_row(Trial(name, count, 0.0, snr_db), "photographs and glyphs", ordinary)
            print_row(Trial(name, count, 0.0, snr_db), "fine detail", fine)
    for name, given, count in MISTAKEN_ORDERS:
        for label, scenes in {"photographs and glyphs": ordinary, **fine_detail()}.items():
            print_order_row(Trial(name, count, 0.0, 25), given, label, scenes)


if __name__ == "__main__":
    main()
