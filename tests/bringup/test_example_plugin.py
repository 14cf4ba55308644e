import re
import subprocess
import sys

from scotopic.daemon.cli.init import init


def test_it_has_under_a_hundred_lines(example_plugin):
    sources = [*example_plugin.glob("*.py"), *example_plugin.glob("power_meter/**/*.py")]
    assert 0 < sum(len(path.read_text().splitlines()) for path in sources) < 100


def test_it_passes_the_contract_suite(example_plugin, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", "pyproject.toml"]
    done = subprocess.run(command, cwd=example_plugin, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout
    assert re.search(r"^\d\d passed in", done.stdout, re.MULTILINE), "none may be skipped"


def test_its_own_template_runs_in_the_daemon(example_plugin, simulated_bench, tmp_path):
    rig = tmp_path / "rig.toml"
    init("power", rig)
    assert rig.read_text() == (example_plugin / "power_meter" / "templates" / "power.toml").read_text()
    client = simulated_bench(rig).client
    for wavelength_nm, power_nw in ((532, 1000), (1064, 500)):
        client.set({"meter.wavelength_nm": wavelength_nm})
        result = client.acquire(2)["result/mean/power_nw"]
        assert (result.array.tolist(), result.header["stop_frame"]) == ([power_nw], 2)
