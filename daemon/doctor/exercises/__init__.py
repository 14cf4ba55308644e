"""The first-day test of each kind of device. None lets a laser emit."""

from collections.abc import Callable
from dataclasses import dataclass

from scotopic.daemon.doctor.exercises import patterns, photons, views
from scotopic.daemon.doctor.finding import Measurements


@dataclass(frozen=True)
class Exercise:
    request: str
    """What will happen and what the operator must do first."""
    run: Callable[..., Measurements]
    """Takes the rig, the open device, and those of the kinds in `needs` that the rig has."""
    needs: tuple[str, ...] = ()


EXERCISES = {
    "laser": Exercise(
        "Its intensity is changed and put back while it stays locked.", photons.set_while_locked
    ),
    "delayer": Exercise("Its delay is changed and put back.", photons.step_delay),
    "photon source": Exercise(
        "It takes dark frames. Cap its lens, and switch off any laser that Scotopic does not control.",
        photons.take_dark_frames,
        needs=("delayer",),
    ),
    "time tagger": Exercise(
        "It counts in the dark. Cap the detector, and switch off any laser that Scotopic does not control.",
        photons.count_dark_photons,
        needs=("delayer",),
    ),
    "scanner": Exercise(
        "THE MIRRORS WILL MOVE over the rig's region, and the tagger counts their markers. Switch off or "
        "block any laser that Scotopic does not control.",
        photons.scan_in_the_dark,
        needs=("time tagger", "delayer"),
    ),
    "digitiser": Exercise("It samples the dark detector. Cover the detector.", patterns.sample_darkness),
    "projector": Exercise(
        "It shows patterns, and the digitiser reads the marker. Uncover the detector, and light the scene.",
        patterns.show_patterns,
        needs=("digitiser",),
    ),
    "camera": Exercise("It takes two dark pictures. Cap its lens.", views.take_dark_pictures),
    "positioner": Exercise(
        "IT WILL MOVE: to its home switches unless it is homed, into its travel, and then by "
        f"{views.STEP_MM:g} mm along each axis. Clear its way.",
        views.make_small_moves,
    ),
}
"""By kind of device, in the order in which they run."""
