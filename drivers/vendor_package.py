"""Imports a package that only some devices need, so that its absence stops only those."""

import importlib
from typing import Any

from scotopic.config.errors import DeviceError


def import_vendor_package(module: str, requirement: str, remark: str = "") -> Any:
    """`requirement` is what pip calls it."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise DeviceError(
            f"cannot load the package {requirement} ({error})",
            f'Run `pip install "{requirement}"`. {remark}'.strip(),
        ) from error
