"""Exercises of a pulsed laser, a delayer, a photon source, a time tagger and scan mirrors."""

import math
import time
from typing import Any

import numpy as np

from scotopic.config.errors import DeviceError
from scotopic.config.frames import PhotonList
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP
from scotopic.config.rig import Rig
from scotopic.daemon.doctor.finding import Measurements
from scotopic.drivers.kinds.delayer import Delayer
from scotopic.drivers.kinds.laser import PulsedLaser
from scotopic.drivers.kinds.mirrors import Mirrors
from scotopic.drivers.kinds.photon_source import PhotonSource, Timer
from scotopic.drivers.kinds.tagger import Tagger

_METER_S = 1.5
"""A source's rate meter may lag by this much."""
_DARK_S = 1.0
_WANTED_FRAMES = 1000
_SCAN_S = 1.5
_MARKERS = {"line start": LINE_START, "line stop": LINE_STOP, "frame": FRAME}


def set_while_locked(rig: Rig, laser: PulsedLaser[Any]) -> Measurements:
    settings, before = laser.settings, laser.readback()["intensity_percent"]
    ceiling = settings.max_intensity_percent
    asked = ceiling * (0.25 if before > ceiling / 2 else 0.75)
    yield "taking another intensity"
    try:
        laser.configure(settings.model_copy(update={"intensity_percent": asked}))
        after = laser.readback()["intensity_percent"]
    finally:
        laser.configure(settings)
    verdict = "yes" if after != before else "no" if asked != before else "unknown"
    yield (
        "takes settings while locked",
        f"{verdict}; asked for {asked:g} %, it went from {before:g} to {after:g}",
    )


def step_delay(rig: Rig, delayer: Delayer[Any]) -> Measurements:
    settings = delayer.settings
    asked_ps = settings.delays_ps[len(settings.delays_ps) // 3]
    yield "taking another delay"
    try:
        delayer.configure(settings.model_copy(update={"delay_ps": asked_ps}))
        started_s = time.perf_counter()
        delayer.check()
        yield "time for a check", f"{(time.perf_counter() - started_s) * 1e3:.0f} ms"
        yield "delay", f"{delayer.readback()['delay_ps']} ps for {asked_ps} asked"
    finally:
        delayer.configure(settings)


def _awaited_sync_hz(timer: Timer[Any]) -> float | None:
    deadline_s = time.monotonic() + _METER_S
    while (sync_hz := timer.sync_hz()) == 0 and time.monotonic() < deadline_s:
        time.sleep(0.1)
    return sync_hz


def count_dark_photons(rig: Rig, tagger: Tagger[Any], *delayers: Delayer[Any]) -> Measurements:
    yield "measuring the sync"
    sync_hz = _awaited_sync_hz(tagger)
    yield "sync while the laser is locked", f"{sync_hz:,.0f} Hz"
    if not sync_hz:
        yield "dark counts", "unknown, as photons are timed only against a sync"
        return
    yield "counting dark photons"
    tagger.start()
    photons, started_s = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - started_s) < _DARK_S:
        tags = tagger.read()
        photons += len(tags.photons) + tags.out_of_range
    yield "dark counts", f"{photons / elapsed_s:,.0f} Hz"
    if not photons:
        raise DeviceError("no photon came", f"Even a capped detector counts: {tagger.blank_advice}.")


def scan_in_the_dark(rig: Rig, mirrors: Mirrors[Any], *helpers: Any) -> Measurements:
    tagger, plan = next(one for one in helpers if isinstance(one, Tagger)), plan_pass(mirrors.settings)
    yield "pass", f"{plan.duration_s:.3g} s, reaching {plan.path.reach_deg():.3g} degrees"
    yield "scanning"
    has_sync, started_s = _awaited_sync_hz(tagger), time.perf_counter()
    mirrors.load("")
    tagger.start()
    mirrors.run()
    yield "rest at a change of pass", f"{(time.perf_counter() - started_s) * 1e3:.0f} ms"
    masks, deadline_s = [], time.perf_counter() + _SCAN_S
    while time.perf_counter() < deadline_s:
        masks += tagger.read().markers.tolist()
    mirrors.check()
    mirrors.make_safe()
    if not has_sync:
        yield "markers", "unknown, as the locked laser gives no sync to time them"
        return
    counts = {name: sum(bool(mask & bit) for mask in masks) for name, bit in _MARKERS.items()}
    found = ", ".join(f"{count} {name}" for name, count in counts.items())
    # The scan is cut off at some point of a line, and of a pass.
    starts, stops, frames = counts.values()
    is_whole = 0 <= starts - stops <= 1 and frames == math.ceil(starts / len(plan.lines))
    if not (starts and is_whole) or masks[0] & LINE_STOP:
        raise DeviceError(
            f"the markers do not match the scan: {found}",
            "Check that the card's three lines reach the tagger's markers 1, 2 and 3 in that order.",
        )
    yield "markers", found


def take_dark_frames(rig: Rig, source: PhotonSource[Any], *delayers: Delayer[Any]) -> Measurements:
    """A delayer is open only so that it passes the sync on."""
    yield "measuring the sync"
    if (sync_hz := _awaited_sync_hz(source)) is not None:
        duty = source.sync_duty() if sync_hz else None
        high = "" if duty is None else f", high for {duty:.0%} of the time"
        yield "sync while the laser is locked", f"{sync_hz:,.0f} Hz{high}"
    frame_time_us = source.readback()["frame_time_us"]
    yield "frame time", f"{frame_time_us:.6g} us for {source.settings.frame_time_us:g} asked"

    yield "taking dark frames"
    pixel_count = source.settings.capabilities.pixel_count
    hits, received, exposed = np.zeros(pixel_count), 0, 0
    source.start()
    started_s = time.perf_counter()
    while (elapsed_s := time.perf_counter() - started_s) < _DARK_S:
        for run in source.read(_WANTED_FRAMES):
            if isinstance(run.frames, PhotonList):
                hits += np.bincount(run.frames.events >> 16, minlength=pixel_count)
            else:
                hits += np.count_nonzero(run.frames, axis=0).ravel()
            received, exposed = received + run.frames.shape[0], run.stop_frame
    if not received:
        raise DeviceError(f"no frame came in {elapsed_s:.1f} s", "Check its cable and its inputs.")
    lost = f"{exposed - received:,} lost" if source.loss_detectable else "losses cannot be detected"
    yield "frames", f"{received / elapsed_s:,.0f} a second of {1e6 / frame_time_us:,.0f}, {lost}"
    if sync_hz == 0 and source.readback()["mode"] == "tcspc":
        yield "frames without sync", f"{hits.mean() / received:.1%} of their values are not zero"
    else:
        rates_hz = hits / (received * frame_time_us * 1e-6)
        yield "dark counts", f"median {np.median(rates_hz):,.0f} Hz a pixel, highest {rates_hz.max():,.0f} Hz"
        if not hits.any():
            raise DeviceError("every frame is zero", f"Even a capped source counts: {source.blank_advice}.")
    if sync_hz is not None:
        yield "measuring the sync while it streams"
        started_s, sync_hz = time.perf_counter(), source.sync_hz()
        yield (
            "sync while streaming",
            f"{sync_hz:,.0f} Hz, told in {(time.perf_counter() - started_s) * 1e3:.0f} ms",
        )
