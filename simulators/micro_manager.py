"""What the emulators of Micro-Manager's devices share: the real core, running its own demo adapter."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from scotopic.config.integral.micro_manager import MicroManagerSettings
from scotopic.drivers.micro_manager import Installation, import_core_class
from scotopic.drivers.vendor_package import import_vendor_package
from scotopic.simulators.emulator import Emulator


class DemoCore:
    """Passes calls on to a real core. A subclass ties the demo device to the simulated bench."""

    demo_device: str

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self.settings = emulator.world.rig.device(emulator.name, MicroManagerSettings)
        self.core = import_core_class()()
        self._foreign_properties: dict[str, str] = {}

    @classmethod
    def installation(cls, emulator: Emulator) -> Installation:
        adapters = import_vendor_package("mm_test_adapters", "scotopic[micro-manager]").device_adapter_path()
        settings = emulator.world.rig.device(emulator.name, MicroManagerSettings)
        devices = dict.fromkeys(settings.also_load, "DWheel") | {settings.label: cls.demo_device}
        lines = [f"Device,{label},DemoCamera,{device}" for label, device in devices.items()]
        config_file = emulator.world.folder / f"{emulator.name}.cfg"
        config_file.write_text("\n".join([*lines, "Property,Core,Initialize,1"]), encoding="utf-8")
        return Installation(partial(cls, emulator), Path(adapters), config_file)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        """A subclass's `on_get_image`, for example, stands in for the core's `getImage`."""
        own = getattr(type(self), f"on_{to_snake(method)}", None)
        function = partial(own, self) if own else getattr(self.core, method)

        def call(*arguments: Any) -> Any:
            self.emulator.hang_if_told()
            if method != "enableStderrLog" and self.emulator.has_fault("unplugged"):
                raise RuntimeError(f'Error in device "{self.settings.label}": Serial command failed (14)')
            return function(*arguments)

        return call

    # A rig for a real device names properties that the demo device lacks. They are kept, and do nothing.

    def on_is_property_read_only(self, label: str, name: str) -> bool:
        return bool(self.core.hasProperty(label, name) and self.core.isPropertyReadOnly(label, name))

    def on_set_property(self, label: str, name: str, value: str) -> None:
        if self.core.hasProperty(label, name):
            self.core.setProperty(label, name, value)
        else:
            self._foreign_properties[name] = value

    def on_get_property(self, label: str, name: str) -> str:
        return str(self._foreign_properties.get(name) or self.core.getProperty(label, name))
