"""What the emulators of cameras share."""

from scotopic.config.integral.devices import CameraSettings
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.positioners.carriage import scene_settings


class CameraEmulator(Emulator):
    """It photographs `IntegralScene(world).reflectance()`, and tells the scene what the truth looks like."""

    monochrome = False
    """Whether its pictures are the mean of the scene's three colours."""

    def white(self) -> float:
        """What a white surface gives a pixel now, in the unit of the views. By default, its electrons."""
        exposure_s = self.world.rig.device(self.name, CameraSettings).exposure_s
        return scene_settings(self.world).white_electrons(exposure_s)
