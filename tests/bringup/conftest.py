import os
import tomllib
from pathlib import Path

import pytest

from scotopic.config import plugins

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"


@pytest.fixture
def add_to_path(monkeypatch):
    """Makes a folder's modules and entry points visible, here and in child processes."""

    def add(folder):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        plugins.installed_entry_points.cache_clear()

    yield add
    plugins.installed_entry_points.cache_clear()


@pytest.fixture
def example_plugin(tmp_path, add_to_path):
    """The example's folder, with the metadata that installing it would write."""
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    info = tmp_path / "site" / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
            for group, points in project["entry-points"].items()
        )
    )
    add_to_path(PLUGIN)
    add_to_path(info.parent)
    return PLUGIN
