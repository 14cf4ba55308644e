"""The true scene of the simulated single-pixel bench."""

from collections.abc import Mapping

from scotopic.config.frames import Output
from scotopic.config.rig import Rig
from scotopic.config.single_pixel.scene import ORBIT_S
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.simulators.emulator import Scene
from scotopic.simulators.single_pixel.projection import now_s, projection_of, scene_settings
from scotopic.simulators.single_pixel.targets import target_image
from scotopic.simulators.world import World

FINENESS = 3
"""Scene pixels along the side of a pattern pixel."""


def scene_shape(rig: Rig) -> tuple[int, int]:
    assert isinstance(rig.sequence, SinglePixelSequenceSettings)
    _, height, width = rig.sequence.dimensions()
    return FINENESS * height, FINENESS * width


class SinglePixelScene(Scene):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._dmd = projection_of(world)

    def truth(self) -> Mapping[str, Output]:
        """The target's transmittance, without water or beam, half-way through the last pass."""
        scene, dmd = scene_settings(self.world), self._dmd
        run, pass_s = dmd.last_run, float(dmd.entry_starts_us()[-1] * 1e-6 * dmd.slowness)
        is_loop = pass_s and not run["total"]
        rounds = (min(now_s(), run["stop_s"]) - run["start_s"]) / pass_s if is_loop else 0
        # A pass's last sample comes a little before the end of its pause.
        time_s = run["start_s"] - dmd.sequencer["powered_s"] + (max(int(rounds + 0.1), 1) - 0.5) * pass_s
        image = target_image(
            scene.target, scene_shape(self.world.rig), float(time_s * ORBIT_S / scene.orbit_s)
        )
        return {"image": Output(image, meta={"target": scene.target, "turbidity_ntu": scene.turbidity_ntu})}
