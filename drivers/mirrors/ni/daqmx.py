"""Galvanometers on an NI-DAQmx card's analog outputs, with markers on its clocked digital lines."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.lidar.mirrors import NiMirrorSettings
from scotopic.config.lidar.scan import Pass, plan_glide, plan_pass
from scotopic.drivers.kinds.mirrors import Mirrors
from scotopic.drivers.ni_daqmx.card import Card, list_cards
from scotopic.drivers.ni_daqmx.errors import daq_errors
from scotopic.drivers.traffic import traced, traffic

_SAMPLES_PER_WRITE = 200_000
"""A gRPC message takes 4 MiB."""
_MAX_REST_S = 0.6
_PROGRESS_WITHIN_S = 0.05
_GLIDE_MARGIN_S = 1.0
_READ_BACK = {"rows", "columns", "centre_x_deg", "centre_y_deg", "width_deg", "height_deg", "dwell_us"}


class NiMirrors(Mirrors[NiMirrorSettings]):
    """The card repeats a whole pass from its buffer, so a busy computer cannot stall the beam."""

    def __init__(self, settings: NiMirrorSettings, link: Any = None) -> None:
        super().__init__(settings, link)
        self._card: Card | None = None
        self._volts_per_deg = np.array([[settings.x_volts_per_deg], [settings.y_volts_per_deg]])
        self._at_deg = np.zeros(2)
        self._loop_deg: NDArray[np.float64] | None = None
        """The pass that is loaded, as (axis, tick)."""
        self._is_running, self._tick_s = False, 0.0
        self._progress = 0, 0.0
        """The count of samples that the card last reported, and since when."""

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        return list_cards(link)

    def open(self) -> None:
        with daq_errors("open the mirrors' card"):
            self._card = card = Card(self.settings, self.link)
            self._outputs = self._output_task(card)
            self._markers = self._marker_task(card)
            self._highest_rate_hz = min(card.device.ao_max_rate, card.device.do_max_rate)
        self.configure(self.settings)

    def close(self) -> None:
        if self._card:
            try:
                self.make_safe()
            finally:
                self._card.close()
                self._card = None

    def configure(self, settings: NiMirrorSettings) -> None:
        if (rate_hz := 1 / plan_pass(settings).path.tick_s) > self._highest_rate_hz:
            raise DeviceError(
                f"the scan needs {rate_hz:,.0f} samples/s, over the card's {self._highest_rate_hz:,.0f}",
                "Lengthen mirrors.dwell_us.",
            )
        self.settings = settings

    def identity(self) -> Meta:
        assert self._card
        return self._card.identity

    def readback(self) -> Meta:
        return self.settings.model_dump(include=_READ_BACK)

    def check(self) -> None:
        assert self._card
        (samples, since_s), now_s = self._progress, time.monotonic()
        with daq_errors("ask after the mirrors"):
            if not self._is_running:
                self._card.identify()
            elif not self._outputs.is_task_done() and (newest := self._samples_sent()) != samples:
                self._progress = newest, time.monotonic()
                return
        patience_s = _PROGRESS_WITHIN_S + 2 * self._tick_s if self._is_running else _MAX_REST_S
        if self._loop_deg is not None and now_s - since_s > patience_s:
            raise DeviceError(
                "the mirrors have stopped", "Check the card's cable and the machine's load, and start again."
            )

    def load(self, revisit: str) -> float:
        plan = plan_pass(self.settings, revisit)
        loop_deg = plan.path.sampled_deg()
        with daq_errors("load the scan"):
            self._stop()
            self._glide(loop_deg[:, 0])
            self._tick_s = 1 / self._write(loop_deg, plan.path.tick_s, is_repeated=True)
            self._write_markers(plan)
        self._loop_deg, self._progress = loop_deg, (0, time.monotonic())
        return self._tick_s

    def run(self) -> None:
        self._is_running = True
        with daq_errors("start the mirrors"):
            # The markers borrow the outputs' clock, and would miss its first ticks.
            traced(self._markers.start)()
            traced(self._outputs.start)()
        self._progress = 0, time.monotonic()

    def make_safe(self) -> None:
        with daq_errors("stop the mirrors"):
            self._stop()
            if self._at_deg.any():
                self._glide(np.zeros(2))

    def _output_task(self, card: Card) -> Any:
        settings, offered = self.settings, card.device.ao_physical_chans.channel_names
        limit_v, highest_v = (
            settings.limit_deg * np.abs(self._volts_per_deg).max(),
            max(card.device.ao_voltage_rngs),
        )
        if limit_v > highest_v:
            raise DeviceError(
                f"limit_deg takes {limit_v:g} V, and the card gives {highest_v:g} V",
                "Lower mirrors.limit_deg, or correct the volts for each degree.",
            )
        task = card.task("mirrors")
        for axis, number in (("x", settings.x_output), ("y", settings.y_output)):
            # The card itself then refuses any sample past the limit.
            name = card.require(f"ao{number}", offered, f"mirrors.{axis}_output")
            traced(task.ao_channels.add_ao_voltage_chan)(name, min_val=-limit_v, max_val=limit_v)
        return task

    def _marker_task(self, card: Card) -> Any:
        from nidaqmx.constants import LineGrouping

        first, offered = self.settings.first_marker_line, card.device.do_lines.channel_names
        card.require("ao/SampleClock", card.device.terminals, "mirrors.device_name")
        lines = [
            card.require(f"port0/line{first + bit}", offered, "mirrors.first_marker_line") for bit in range(3)
        ]
        task = card.task("markers")
        traced(task.do_channels.add_do_chan)(",".join(lines), line_grouping=LineGrouping.CHAN_FOR_ALL_LINES)
        return task

    def _samples_sent(self) -> int:
        samples: int = self._outputs.out_stream.total_samp_per_chan_generated
        traffic.debug("-> total_samp_per_chan_generated = %r", samples)
        return samples

    def _stop(self) -> None:
        """The outputs hold their last sample."""
        if self._is_running:
            traced(self._outputs.stop)()
            traced(self._markers.stop)()
            if self._loop_deg is not None:
                self._at_deg = self._loop_deg[:, max(self._samples_sent() - 1, 0) % self._loop_deg.shape[1]]
        self._is_running, self._loop_deg = False, None

    def _glide(self, target_deg: NDArray[np.float64]) -> None:
        path = plan_glide(self.settings, self._at_deg, target_deg)
        glide_deg = np.column_stack([path.sampled_deg(), target_deg])
        self._write(glide_deg, path.tick_s, is_repeated=False)
        traced(self._outputs.start)()
        try:
            traced(self._outputs.wait_until_done)(glide_deg.shape[1] * path.tick_s + _GLIDE_MARGIN_S)
        finally:
            traced(self._outputs.stop)()
        self._at_deg = target_deg

    def _write(self, angles_deg: NDArray[np.float64], tick_s: float, *, is_repeated: bool) -> float:
        """Returns the rate that the card has made of `tick_s`."""
        from nidaqmx.stream_writers import AnalogMultiChannelWriter

        limit_deg = self.settings.limit_deg
        writer = AnalogMultiChannelWriter(self._outputs.out_stream, auto_start=False)
        volts = angles_deg.clip(-limit_deg, limit_deg) * self._volts_per_deg
        _fill(self._outputs, writer.write_many_sample, volts, 1 / tick_s, "", is_repeated=is_repeated)
        rate_hz: float = self._outputs.timing.samp_clk_rate
        return rate_hz

    def _write_markers(self, plan: Pass) -> None:
        from nidaqmx.stream_writers import DigitalSingleChannelWriter

        writer = DigitalSingleChannelWriter(self._markers.out_stream, auto_start=False)
        bits = plan.markers().astype(np.uint32) << np.uint32(self.settings.first_marker_line)
        clock = f"/{self.settings.device_name}/ao/SampleClock"
        _fill(
            self._markers,
            writer.write_many_sample_port_uint32,
            bits,
            1 / self._tick_s,
            clock,
            is_repeated=True,
        )


def _fill(
    task: Any, write: Any, samples: NDArray[Any], rate_hz: float, clock: str, *, is_repeated: bool
) -> None:
    from nidaqmx.constants import AcquisitionType

    count, mode = samples.shape[-1], AcquisitionType.CONTINUOUS if is_repeated else AcquisitionType.FINITE
    traced(task.timing.cfg_samp_clk_timing)(rate_hz, source=clock, sample_mode=mode, samps_per_chan=count)
    task.out_stream.output_buf_size = count
    for first in range(0, count, _SAMPLES_PER_WRITE):
        traced(write)(np.ascontiguousarray(samples[..., first : first + _SAMPLES_PER_WRITE]))
