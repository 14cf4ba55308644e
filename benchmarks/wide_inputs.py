"""The cases of wide.py. Each family starts with its usual input."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers.scenes import photon_scan

from scotopic.client.recording import Recording
from scotopic.config.integral import pipeline as integral
from scotopic.config.methods import MethodOf
from scotopic.config.single_pixel import pipeline as single_pixel
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.daemon.cli.scan import scan
from scotopic.daemon.exports.from_recording import Selection, export_recording
from scotopic.daemon.processes.background import free_port
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.scan import Scan
from scotopic.pipelines.lidar import from_cube, from_photons, gaussian_pulse, reconstruct
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.preparation.forward import noisy_readings
from scotopic.simulators.integral.light_field import render_light_field
from scotopic.simulators.single_pixel.targets import target_image

SCOTOPIC = (sys.executable, "-m", "scotopic.daemon")
FWHM_BINS = 4.0


class Case(NamedTuple):
    method: str
    input: str
    job: float
    """Its size over the usual input's."""
    function: Callable[[], object]
    arguments: list
    fills_disk: bool = False


def reconstruct_arguments(bench: str, array: np.ndarray, folder: Path) -> list:
    np.save(folder / "input.npy", array)
    return ["reconstruct", bench, folder / "input.npy", "-o", folder / "output.npz"]


def lidar_cases(title: str, job: float, array: np.ndarray, take_in: Callable, folder: Path) -> Iterator[Case]:
    def work(method: str) -> object:
        return reconstruct(take_in(), gaussian_pulse(FWHM_BINS), method)

    arguments = [
        *reconstruct_arguments("lidar", array, folder),
        "--bin-width-ps=1",
        f"--pulse-fwhm-ps={FWHM_BINS}",
    ]
    for method in MethodOf("lidar").names():
        yield Case(method, title, job, partial(work, method), [*arguments, f"--method={method}"])


def cubes(folder: Path) -> Iterator[Case]:
    for side in (64, 256):
        cube = photon_scan((side, side), 400, FWHM_BINS, signal=10, background=40).cube()
        yield from lidar_cases(f"{side}x{side}x400", (side / 64) ** 2, cube, partial(from_cube, cube), folder)


def photon_lists(folder: Path) -> Iterator[Case]:
    """A longer time axis with the same photons is no larger a job."""
    shape = (96, 96)
    for ticks in (4000, 4_000_000):
        photons = photon_scan(shape, ticks, FWHM_BINS, signal=5, background=5)
        table = np.column_stack([*np.divmod(photons.pixels, shape[1]), photons.ticks])
        take_in = partial(from_photons, photons.pixels, photons.ticks, shape)
        yield from lidar_cases(f"96x96 over {ticks:,} ticks", 1, table, take_in, folder)


def sweeps(name: str, sizes: tuple[int, int], methods: tuple[str, ...], folder: Path) -> Iterator[Case]:
    def work(size: int, readings: np.ndarray, method: str) -> object:
        settings = single_pixel.SinglePixelPipelineSettings(method=method)
        return Reconstructor(PatternSet.named(name, size, len(readings)), settings)(readings)

    for size in sizes:
        pixels = (size / 32) ** 2
        masks = PatternSet.named(name, size, round(300 * pixels)).masks()
        readings = noisy_readings(masks, target_image("cameraman", size), 25.0, np.random.default_rng(0))
        arguments = [
            *reconstruct_arguments("single-pixel", readings, folder),
            f"--patterns={name}",
            f"--size={size}",
        ]
        # Random patterns have no fast transform, so their job is the whole matrix.
        job = pixels**2 if name == "random" else pixels
        # The shipped CS-SRCNN weights are for one pattern set.
        for method in methods if (name, size) == ("random", 32) else [m for m in methods if m != "cs-srcnn"]:
            function = partial(work, size, readings, method)
            yield Case(
                method, f"{len(masks)} of {size}x{size}", job, function, [*arguments, f"--method={method}"]
            )


def light_fields(folder: Path) -> Iterator[Case]:
    def work(views: np.ndarray, method: str) -> object:
        return Scan(Views.from_array(views)).reconstruct(integral.MethodSettings(method=method))

    def fields() -> Iterator[np.ndarray]:
        wide = render_light_field(seed=100, rows=11, columns=11).views
        yield from (wide[3:8, 3:8].copy(), wide)
        yield render_light_field(seed=100, rows=3, columns=7, width_px=1782).views

    for views in fields():
        arguments = reconstruct_arguments("integral", views, folder)
        title, job = "x".join(map(str, views.shape)), views.size / (25 * 344 * 516 * 3)
        for method in MethodOf("integral").names():
            yield Case(method, title, job, partial(work, views, method), [*arguments, f"--method={method}"])


def recorded(rig: str, cycles: int, folder: Path, *options: str) -> Path:
    path = folder / f"{rig}-{cycles}.mcap"
    session = ["run", rig, f"--frames={cycles}", f"--port={free_port()}", "--record", path]
    subprocess.run([*SCOTOPIC, *session, *options], check=True, capture_output=True)
    return path


def exports(folder: Path) -> Iterator[Case]:
    def work(path: Path, output: Path) -> None:
        with Recording(path) as recording:
            export_recording(recording, output, Selection())

    for cycles in (3, 30):
        path = recorded("sim-lidar-max", cycles, folder)
        for suffix in (".h5", ".npz", ".mat", ".tiff", ".ptu", ".mp4", ".ply", ".png"):
            output, title = folder / f"export{suffix}", f"{cycles} cycles of sim-lidar-max"
            arguments = ["export", path, "-o", output]
            if suffix in (".ply", ".png"):  # The last picture is the same job, however long the recording.
                yield Case(suffix, title, 1, partial(work, path, output), arguments)
            else:
                yield Case(suffix, title, cycles / 3, partial(work, path, output), arguments, fills_disk=True)


def stretches(folder: Path) -> Iterator[Case]:
    def work(path: Path) -> object:
        with Recording(path) as recording:
            return recording.calibrated()

    for rig, usual in {"lidar": 10, "lidar-scanned": 1, "single-pixel-video": 30, "integral": 1}.items():
        for job in (1, 10):
            path = recorded(
                f"sim-{rig}", job * usual, folder, *["--set=sequence.rows=1"] * (rig == "integral")
            )
            arguments = ["export", path, "--calibrated", "-o", folder / "calibrated.h5"]
            yield Case(rig, f"{job * usual} cycles", job, partial(work, path), arguments, fills_disk=True)
            path.unlink()


def scans(folder: Path) -> Iterator[Case]:
    """Of a recording, so that no bench sets the pace."""

    def work(axis: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            scan([axis], Path(scratch, "scan.h5"), recording=str(path))

    path = recorded("sim-lidar", 1, folder)
    for points in (5, 50):
        axis = f"pooled.refractive_index=1:1.5:{points}"
        arguments = ["scan", axis, "--recording", path, "-o", folder / f"{points}.h5"]
        yield Case("scan", f"{points} points", points / 5, partial(work, axis), arguments)


FAMILIES = {
    "cubes": cubes,
    "photon-lists": photon_lists,
    "hadamard": partial(sweeps, "hadamard-zigzag", (32, 128), MethodOf("single-pixel").names()),
    "random": partial(sweeps, "random", (32, 64), MethodOf("single-pixel").names()),
    "light-fields": light_fields,
    "exports": exports,
    "calibrated": stretches,
    "scans": scans,
}
