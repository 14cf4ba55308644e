"""An operator's day in headless Chromium.

One page stays open on one console while daemons come and go on its port, so each test is a reconnection too.
"""

import os
import re
import shutil
import time
from zipfile import ZipFile

import numpy as np
import psutil
import pytest
import xarray
from playwright.sync_api import expect, sync_playwright

from scotopic.client import RefusedError
from scotopic.config.data_folder import data_folder
from scotopic.config.frames import Output
from scotopic.config.rig_file import load_rig
from scotopic.daemon.processes.background import background_daemon, free_port
from scotopic.daemon.storage.calibrations import CalibrationStore
from scotopic.simulators import make_emulator, simulated_hardware

WAIT_MS = 180_000
NOTES = "<img src=x onerror=alert(1)></script>`${alert(2)}` {{7*7}}"
LIDAR = {
    "pipelines": {"depth": {"pipeline": "lidar", "method": "xcorr", "pixel_histograms_s": 0.2}},
    "devices.spad.frame_time_us": 200.0,
    "sequence.frames_per_cycle": 1000,
    "scene.sensor_flaws": False,
}
SINGLE_PIXEL = {"pipelines": {"tv": {"pipeline": "single-pixel", "method": "tv"}}}
INTEGRAL = {
    "pipelines": {"plain": {"pipeline": "integral", "method": "vcr", "depths_mm": [450, 610]}},
    "scene.width_px": 129,
    "sequence.rows": 2,
    "sequence.columns": 3,
}

# Notes when the header stops, and starts, showing the word "locked".
WATCH_LOCK = """() => {
  window.lockShown = [];
  const note = () => {
    const shown = document.querySelector(".safety").innerText.includes("locked");
    if (shown !== lockShown.at(-1)?.[0]) lockShown.push([shown, Date.now() / 1000]);
  };
  const changes = { subtree: true, childList: true, attributes: true, characterData: true };
  new MutationObserver(note).observe(document.documentElement, changes);
}"""
# What sticks out of the window, or out of what holds it, or is too narrow to read.
MISFITS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.offsetParent);
  const box = (one) => one.getBoundingClientRect();
  const parts = all(".identity > *, nav a, .standing > *, .safety > *, .laser > .q-btn");
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  return [
    ...all("header *, main .q-btn, figure").filter((one) => box(one).left < 0 || box(one).right > innerWidth),
    ...all("main, .toolbar, scotopic-figures, aside").filter((one) => one.scrollWidth > one.clientWidth + 1),
    ...all("figure").filter((one) => box(one).width < 140),
    ...parts.filter((one) => parts.some((other) => other !== one && meet(box(one), box(other)))),
  ].map((one) => one.outerHTML.slice(0, 80));
}"""
FONT_PX = "text => parseFloat(getComputedStyle(text).fontSize)"

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH; install it to test the web console")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
    tab.set_default_timeout(WAIT_MS)
    tab.mishaps = []
    tab.on("pageerror", lambda error: tab.mishaps.append(str(error)))
    tab.on("dialog", lambda dialog: (tab.mishaps.append("a script was injected"), dialog.dismiss()))
    own = ("http://127.0.0.1:", "data:")
    tab.on("request", lambda request: request.url.startswith(own) or tab.mishaps.append(request.url))
    return tab


@pytest.fixture(scope="class")
def standalone_console(tab, port, console_process, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCOTOPIC_HOME", str(tmp_path_factory.mktemp("console-home")))
        with console_process(port):
            tab.goto(f"http://127.0.0.1:{port + 3}/")
            yield


@pytest.fixture
def page(tab):
    yield tab
    assert not tab.mishaps


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def go_to(page, name):
    page.get_by_role("link", name=name).click()


def figure(page, key):
    return page.locator(f"figure[data-key='{key}']:not([data-kind=Note])")


def wait_until(page, condition):
    deadline_s = time.monotonic() + WAIT_MS / 1000
    while not condition():
        assert time.monotonic() < deadline_s
        page.wait_for_timeout(100)


def pixels(page, key):
    return figure(page, key).locator("canvas").evaluate("canvas => canvas.toDataURL()")


def see_it_change(page, key):
    # The first may be from before the canvas had its size.
    seen = set()
    wait_until(page, lambda: seen.add(pixels(page, key)) or len(seen) > 2)


def enter(page, label, value):
    field = page.get_by_label(label, exact=True)
    field.fill(str(value))
    field.press("Enter")


def open_settings(page, table):
    click(page, "Settings")
    page.locator(".tables").get_by_role("button", name=table, exact=True).click()


def start_recording(page, rig):
    expect(page.locator(".rig")).to_have_text(rig)
    expect(page.locator("header").get_by_text("SIMULATED")).to_be_visible()
    go_to(page, "Live")
    # The switch moves only once the server has answered, which `set_checked` does not wait for.
    record = page.get_by_role("switch", name="Record")
    if not record.is_checked():
        record.click()
    expect(record).to_be_checked()
    page.get_by_label("Notes").fill(NOTES)
    click(page, "Start")
    expect(page.locator(".recording")).to_contain_text("REC")


def start_aligning(page):
    go_to(page, "Align")
    click(page, "Start aligning")
    expect(page.locator(".recording")).to_have_text("not recording")


def stop(page):
    click(page, "Stop")
    expect(page.locator(".state")).to_have_text("Idle")


def replay_newest(page, rig, key, ending="finished"):
    go_to(page, "Sessions")
    newest = page.locator(".card.session").first
    expect(newest).to_contain_text(rig)
    expect(newest.locator(".outcome")).to_contain_text("stopped")
    expect(newest.locator(".notes")).to_have_text(NOTES)
    click(page, "Replay")
    expect(page.locator(".replay-bar")).to_contain_text("REPLAY")
    expect(figure(page, key)).to_be_visible()
    assert_laser_off_is_on_top(page)
    expect(page.locator(".replay-state")).to_have_text(ending)


def assert_laser_off_is_on_top(page):
    page.get_by_role("button", name="LASER OFF").click(trial=True)


def assert_whole_at_every_width(page, *buttons):
    for width in (768, 1024, 1366):
        page.set_viewport_size({"width": width, "height": 768})
        assert page.evaluate(MISFITS) == []
        off = page.get_by_role("button", name="LASER OFF").bounding_box()
        assert (off["x"] + off["width"], off["y"]) == (width - 12, 8)
        for name in buttons:
            expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)


def release(page):
    click(page, "Release…")
    click(page, "Release")
    expect(page.locator(".latch")).to_be_hidden()


def export(page, choice):
    click(page, "Export")
    with page.expect_download() as download:
        page.get_by_text(choice).click()
    return download.value


def choose_procedure(page, name):
    entry = page.locator(".procedure", has_text=f"{name}:")
    entry.click()
    expect(page.locator(".detail .title")).to_have_text(entry.locator(".title").inner_text())
    return entry


@pytest.mark.usefixtures("standalone_console")
class TestConsoleByItself:
    @pytest.fixture(autouse=True)
    def _never_safe_without_a_daemon(self, page):
        expect(page.locator(".banner")).to_contain_text("The daemon does not answer")
        expect(page.locator(".safety")).to_contain_text("UNKNOWN")

    def test_lidar(self, page, port, tmp_path):
        with (
            simulated_hardware(load_rig("sim-lidar", LIDAR), tmp_path) as world,
            background_daemon("sim-lidar", LIDAR, [f"--emulators={tmp_path}"], port) as daemon,
        ):
            self.lidar_session(page, daemon.client, world)
            self.replay_and_export(page)
            self.painted_knn_reference(page, daemon.client)
            self.laser_off_ends_a_calibration(page, daemon.client)
            self.laser_off_ends_an_alignment(page, daemon.client)
            self.lost_laser(page, world)

    def laser_off_ends_an_alignment(self, page, client):
        before = client.rig()
        start_aligning(page)
        expect(figure(page, "Count rate")).to_contain_text(re.compile(r"% of best .*\d [kM]Hz"))
        expect(figure(page, "Pile-up")).to_contain_text("%")
        see_it_change(page, "curve")
        assert figure(page, "Count rate").locator("p").evaluate(FONT_PX) > 90
        assert_whole_at_every_width(page, "End aligning")
        click(page, "Delay +10")
        expect(
            page.get_by_text(f"Delay {before['devices']['delayer']['delay_ps'] + 1000} ps")
        ).to_be_visible()

        worker = psutil.Process(
            next(pid for name, pid in client.status()["processes"].items() if "depth" in name)
        )
        worker.suspend()
        try:
            expect(figure(page, "Count rate")).to_contain_text(re.compile(r"no reading for \d+ s---"))
        finally:
            worker.resume()
        expect(figure(page, "Count rate")).to_contain_text("best")
        click(page, "LASER OFF")
        expect(page.locator(".align .warning")).to_contain_text("an alignment was cancelled")
        expect(figure(page, "Count rate")).to_be_hidden()
        assert client.rig() == before
        release(page)
        go_to(page, "Live")

    def lidar_session(self, page, client, world):
        start_recording(page, "sim-lidar")
        see_it_change(page, "depth_m")
        for key in ("truth/depth_m", "intensity", "count-rate", "cloud"):
            expect(figure(page, key)).to_be_visible()
        figure(page, "depth_m").locator("canvas").click(position={"x": 60, "y": 90})
        expect(figure(page, "pixel")).not_to_contain_text("(16, 16)")
        self.latch_and_arm(page, client)
        self.locked_goes_before_the_beam_comes(page, client, world)

        open_settings(page, "laser")
        assert_whole_at_every_width(page, "Stop")
        expect(page.get_by_label("Max intensity")).not_to_be_editable()
        enter(page, "Intensity", 99)
        expect(page.get_by_text("Not changed")).to_contain_text("above the ceiling of 80")
        intensity = page.get_by_label("Intensity", exact=True)
        expect(intensity).to_have_value("60")
        intensity.click()
        page.mouse.wheel(0, -100)
        page.evaluate("() => new Promise(requestAnimationFrame)")
        assert intensity.input_value() == "60"
        enter(page, "Intensity", 70)
        wait_until(page, lambda: client.rig()["devices"]["laser"]["intensity_percent"] == 70)

        expect(figure(page, "histogram")).to_contain_text("stop 31.00 ns")
        client.set({"devices.delayer.delay_ps": 15_000, "pipelines.depth.pixel_histograms_s": 0})
        expect(figure(page, "histogram")).to_contain_text("stop 33.00 ns")
        expect(page.locator("figure[data-key=pixel]")).to_contain_text("are off")
        client.set({"scene.brightness": 30.0})
        expect(page.locator(".warning")).to_contain_text("Pile-up")
        world.inject("spad", "dropped-frames")
        wait_until(page, lambda: client.status()["session"]["raw"]["spad"]["lost"])
        world.repair()
        stop(page)
        expect(page.locator(".age")).to_contain_text("Not live")
        client.set({"scene.brightness": 1.0})

    def latch_and_arm(self, page, client):
        def laser():
            return client.status()["devices"]["laser"]["safety"]

        click(page, "LASER OFF")
        expect(page.locator(".safety")).to_contain_text("locked")
        expect(page.locator(".latch")).to_contain_text("until it is released")
        expect(page.get_by_role("button", name="Arm…")).to_be_hidden()
        with pytest.raises(RefusedError):
            client.arm()
        release(page)
        click(page, "Arm…")
        expect(page.get_by_text("eye protection")).to_be_visible()
        assert_laser_off_is_on_top(page)
        assert_whole_at_every_width(page, "Emit", "Cancel")
        assert laser() == "safe"
        click(page, "Emit")
        expect(page.locator(".safety")).to_contain_text("EMITTING")
        assert laser() == "emitting"

    def locked_goes_before_the_beam_comes(self, page, client, world):
        """Another client arms, so the page has no warning of its own."""
        page.evaluate(WATCH_LOCK)
        for _ in range(3):
            client.disarm(latch=False)
            expect(page.locator(".safety").get_by_text("locked")).to_be_visible()
            asked_s, asked_clock_s = time.perf_counter(), time.time()
            client.arm()
            beam_s = make_emulator(world, "laser").state.at(asked_s)[1]
            shown, since_s = page.evaluate("lockShown.at(-1)")
            assert not shown
            assert since_s - asked_clock_s < beam_s - asked_s < 60

    def replay_and_export(self, page):
        (recording,) = data_folder("recordings").glob("*.mcap")
        os.utime(recording, (1e9, 1e9))
        replay_newest(page, "sim-lidar", "depth_m", re.compile(r"finished, with [\d,]+ frames missing"))
        go_to(page, "Sessions")
        expect(page.locator(".card.session")).to_be_visible()
        expect(page.locator(".card.session .title")).not_to_contain_text("2001-")
        cloud = export(page, "Last point cloud")
        assert cloud.suggested_filename.endswith(".ply")
        assert cloud.path().read_bytes().startswith(b"ply\n")

        whole = recording.read_bytes()
        cut = recording.with_name("cut.mcap")
        cut.write_bytes(whole[: len(whole) * 3 // 4])
        click(page, "Reload")
        page.locator(".card.session", has_text="cut.mcap").get_by_role("button", name="Export").click()
        with page.expect_download() as download:
            page.get_by_text("Results as TIFF").click()
        with ZipFile(download.value.path()) as archive:
            assert len(archive.namelist()) > 1
        expect(page.get_by_text("is not whole")).to_contain_text("cut short")
        click(page, "Close")
        self.search_and_compare(page)

    def search_and_compare(self, page):
        cards = page.locator(".card.session")
        expect(cards.locator(".thumbnail img")).to_have_count(2)
        cards.filter(has_text="cut.mcap").get_by_role("button", name="Details").click()
        expect(page.locator(".sheet")).to_contain_text("devices.delayer.delay_ps")
        assert_laser_off_is_on_top(page)
        page.locator(".sheet textarea").fill("a Torn copy")
        click(page, "Save notes")
        expect(cards.filter(has_text="cut.mcap").locator(".notes")).to_have_text("a Torn copy")
        for terms, count in {"torn rig=sim-lidar": 1, "delay_ps=0:5": 0, "date=yesterday:today": 2}.items():
            page.get_by_label("Search").fill(terms)
            expect(cards).to_have_count(count)
        for choice in cards.get_by_role("checkbox").all():
            choice.click()
        click(page, "Compare")
        expect(page.locator(".sheet")).to_contain_text("the same settings")
        click(page, "Close")

    def painted_knn_reference(self, page, client):
        store = CalibrationStore("sim-lidar", simulated=True)
        store.save("skew_ps", Output(np.zeros((32, 32)), "ps"))
        damaged = store.save("dark_rate_hz", Output(np.zeros((32, 32)), "Hz"))
        damaged.write_bytes(b"damaged")
        go_to(page, "Calibrate")
        expect(page.locator(".procedure", has_text="damaged")).to_have_text([re.compile("dark:")])
        damaged.unlink()

        entry = choose_procedure(page, "knn-reference")
        expect(entry).to_contain_text("not calibrated")
        page.get_by_label("Duration").fill("6000")
        click(page, "Measure")
        expect(page.locator(".q-notification")).to_contain_text("duration_s")
        click(page, "Close")
        expect(page.get_by_label("Duration")).to_have_value("6000")
        enter(page, "Duration", 0.5)
        click(page, "Measure")
        canvas = figure(page, "labels").locator("canvas")
        click(page, "7")
        expect(page.locator(".swatches [aria-pressed=true]")).to_have_text("7")
        expect(canvas).to_be_visible()
        before, area = pixels(page, "labels"), canvas.bounding_box()
        page.mouse.move(area["x"] + 1, area["y"] + area["height"] / 2)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] - 1, area["y"] + area["height"] / 2)
        page.mouse.up()
        wait_until(page, lambda: pixels(page, "labels") != before)
        self.measure_another(page)
        expect(entry).to_contain_text("measured, not saved")

        choose_procedure(page, "knn-reference")
        assert "knn_labels" not in store.load()
        click(page, "Save")
        expect(entry).to_contain_text("revision 1")
        labels = store.load()["knn_labels"]
        assert (labels.meta["source"], set(labels.data[16])) == ("painted", {7})
        click(page, "Done")

    def measure_another(self, page):
        choose_procedure(page, "dark")
        enter(page, "Duration", 500)
        click(page, "Measure")
        expect(page.locator(".state")).to_contain_text("Running")
        expect(page.locator("aside")).to_contain_text("calibration dark")
        expect(page.get_by_role("button", name="Arm…")).to_be_disabled()
        click(page, "Cancel")
        expect(page.locator(".detail")).to_contain_text("cancelled; nothing was saved")

    def laser_off_ends_a_calibration(self, page, client):
        enter(page, "Duration", 500)
        click(page, "Measure")
        expect(page.locator(".safety")).to_contain_text("EMITTING")
        click(page, "LASER OFF")
        expect(page.locator(".detail")).to_contain_text("cancelled; nothing was saved")
        assert client.status()["session"] is None
        release(page)

    def lost_laser(self, page, world):
        click(page, "Start")
        expect(page.locator(".safety")).to_contain_text("EMITTING")
        world.inject("laser", "unplugged")
        expect(page.locator(".banner")).to_contain_text("laser MAY STILL BE ON")
        expect(page.locator(".safety")).to_contain_text("UNKNOWN")
        click(page, "LASER OFF")
        expect(page.get_by_text("NOT CONFIRMED")).to_be_visible()
        click(page, "Close")
        world.repair()
        expect(page.locator(".safety")).to_contain_text("locked")

    def test_single_pixel(self, page, port):
        with background_daemon("sim-single-pixel", SINGLE_PIXEL, port=port) as daemon:
            start_recording(page, "sim-single-pixel")
            see_it_change(page, "tv/image")
            for key in ("truth/image", "sweep", "close-up"):
                expect(figure(page, key)).to_be_visible()
            open_settings(page, "scene")
            enter(page, "Turbidity", 5)
            wait_until(page, lambda: daemon.client.rig()["scene"]["turbidity_ntu"] == 5)
            expect(page.locator(".safety")).to_contain_text("not controlled")
            assert_whole_at_every_width(page, "Stop")
            stop(page)
            replay_newest(page, "sim-single-pixel", "tv/image")
            go_to(page, "Sessions")
            click(page, "Export")
            expect(page.get_by_text("Last picture")).to_be_visible()
            expect(page.get_by_text("Last point cloud")).to_be_hidden()
            page.keyboard.press("Escape")

    def test_a_scan_and_a_goal(self, page, port):
        with background_daemon("sim-single-pixel", {"scene.turbidity_ntu": 40.0}, port=port) as daemon:
            expect(page.locator(".state")).to_have_text("Idle")
            self.scan(page, daemon.client)
            enter(page, "Until", "99.99% right")
            enter(page, "Cycles to run", 6)
            click(page, "Start")
            expect(figure(page, "goal")).to_contain_text("99.99% right")
            expect(page.locator(".counts")).to_contain_text("at its limit of cycles")
            expect(page.locator(".outlook")).to_contain_text("not met")
            assert_whole_at_every_width(page, "Start")
            enter(page, "Until", "")
            enter(page, "Cycles to run", "")

    def scan(self, page, client):
        go_to(page, "Scan")
        axes = page.get_by_label("Settings to scan")
        axes.fill("tv.method=tv,own.py:method")
        enter(page, "Name", "water")
        click(page, "Run scan")
        expect(page.locator(".scan-problem")).to_contain_text("a function in a file is given in the rig file")
        axes.fill("scene.turbidity_ntu=0,20\nsequence.count=100:300:3")
        enter(page, "Cycles at each point", 3)
        click(page, "Run scan")
        expect(page.locator(".scan-progress")).to_contain_text("left")
        click(page, "Stop")
        expect(page.locator(".scan-problem")).to_contain_text("Resume goes on")
        assert client.rig()["scene"]["turbidity_ntu"] == 40
        click(page, "Resume")
        expect(page.locator(".scan-count")).to_have_text("6 of 6 points saved")
        expect(page.locator(".scan-progress")).to_be_hidden()
        expect(page.locator(".scan-table .cell")).to_have_text([re.compile(r"^\d\d")] * 6)
        assert_whole_at_every_width(page, "Download")
        with page.expect_download() as download:
            click(page, "Download")
        scan = xarray.load_dataset(download.value.path(), engine="h5netcdf")
        assert scan["tv.image"].shape == (2, 3, 32, 32)

    def test_integral(self, page, port):
        with background_daemon("sim-integral", INTEGRAL, port=port) as daemon:
            start_recording(page, "sim-integral")
            see_it_change(page, "planes")
            expect(figure(page, "grid")).to_contain_text(re.compile(r"\d of 6"))
            expect(figure(page, "depth_mm")).to_be_visible()
            self.last_value_wins(page, daemon.client)
            assert_whole_at_every_width(page, "Stop")
            stop(page)
            self.refocus(page)
            moved_mm, other_mm = daemon.client.rig()["pipelines"]["plain"]["depths_mm"]
            assert other_mm == 610
            expect(figure(page, "planes")).to_contain_text(f"Focused at {moved_mm:.0f} mm")
            replay_newest(page, "sim-integral", "depth_mm")
            self.refocus(page)
            self.jog(page, daemon.client)

    def jog(self, page, client):
        start_aligning(page)
        expect(figure(page, "view")).to_be_visible()
        expect(figure(page, "Sharpness")).to_contain_text("best")
        click(page, "Stage y -10")
        expect(page.get_by_text("Stage y -5 mm")).to_be_visible()
        assert_whole_at_every_width(page, "End aligning")
        click(page, "End aligning")
        expect(page.get_by_role("button", name="Start aligning")).to_be_enabled()
        assert client.rig()["sequence"]["jog_mm"] == [0, 0]

    def last_value_wins(self, page, client):
        client.set({"sequence.settle_s": 1.0})
        open_settings(page, "sequence")
        expect(page.get_by_label("Settle")).to_have_value("1")
        expect(page.locator(".pending")).to_be_empty()
        enter(page, "Pitch", 20)
        expect(page.locator(".pending")).to_have_text("sequence.pitch_mm = 20")
        enter(page, "Pitch", 2)
        expect(page.locator(".pending")).not_to_contain_text("= 20")
        wait_until(page, lambda: not client.status()["pending"])
        assert client.rig()["sequence"]["pitch_mm"] == 2
        expect(page.get_by_label("Pitch")).to_have_value("2")

    def refocus(self, page):
        slider = page.get_by_role("slider")
        expect(figure(page, "planes")).to_contain_text("Focused at 450 mm")
        reach = [slider.get_attribute(f"aria-value{end}") for end in ("min", "max")]
        slider.click()
        expect(figure(page, "planes")).not_to_contain_text("450 mm")
        expect(page.get_by_label("Plane")).not_to_contain_text("450 mm")
        assert [slider.get_attribute(f"aria-value{end}") for end in ("min", "max")] == reach


def test_a_late_page_and_a_restart_of_serve_on_real_hardware(page, tmp_path):
    port = free_port()
    with background_daemon("sim-lidar", LIDAR, ["--console"], port) as daemon:
        daemon.client.acquire(1)
        wait_until(page, lambda: "console: http" in daemon.log.read_text())
        page.goto(f"http://127.0.0.1:{port + 3}/")
        expect(page.locator(".safety")).to_contain_text("locked")
        expect(figure(page, "depth_m")).to_be_visible()
    expect(page.locator("html")).to_have_class(re.compile("stale"))
    expect(page.locator(".safety")).to_be_hidden()
    assert_laser_off_is_on_top(page)
    real = {**LIDAR, "pipelines": {}, "name": NOTES, "simulated": False, "devices.delayer.port": "emulated"}
    with (
        simulated_hardware(load_rig("sim-lidar", LIDAR), tmp_path),
        background_daemon("sim-lidar", real, ["--console", f"--emulators={tmp_path}"], port) as daemon,
    ):
        expect(page.locator(".rig")).to_have_text(NOTES)
        expect(page.get_by_role("switch", name="Record")).to_be_checked()
        click(page, "Start")
        expect(page.locator(".state")).to_contain_text("Running")
        expect(page.locator(".recording")).to_contain_text("REC")
        assert daemon.client.status()["devices"]["laser"]["safety"] == "safe"
        assert_whole_at_every_width(page, "Stop")
        stop(page)

        go_to(page, "Calibrate")
        choose_procedure(page, "timing")
        expect(page.get_by_role("button", name="Measure", exact=True)).to_be_disabled()
        click(page, "Arm…")
        expect(page.get_by_text("A session will start with the laser on")).to_be_visible()
        click(page, "Emit")
        expect(page.locator(".safety")).to_contain_text("EMITTING")
