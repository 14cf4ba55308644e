"""Finds drivers, emulators, pipelines and the rest through entry points."""

from functools import cache
from importlib.metadata import EntryPoints, distributions
from typing import Any

from scotopic.config.errors import RigError


@cache
def installed_entry_points() -> EntryPoints:
    return EntryPoints(
        point
        for package in distributions()
        for point in package.entry_points
        if point.group.startswith("scotopic.")
    )


def plugin_names(group: str) -> list[str]:
    """Names registered under `scotopic.<group>`."""
    return sorted(installed_entry_points().select(group=f"scotopic.{group}").names)


def load_plugin(group: str, name: str) -> Any:
    """Import the object registered as `name` under `scotopic.<group>`."""
    for point in installed_entry_points().select(group=f"scotopic.{group}", name=name):
        try:
            return point.load()
        except ModuleNotFoundError as error:
            raise RigError(
                f"{name} cannot import {error.name}; `scotopic doctor` says what to install"
            ) from error
    raise RigError(f"{name!r} is not installed; choose from {', '.join(plugin_names(group))}")
