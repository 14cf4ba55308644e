"""Any NI-DAQmx card, sampling the projector's marker together with a photodiode or a photon counter."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.single_pixel.devices import NiCounterSettings, NiDigitiserSettings, NiPhotodiodeSettings
from scotopic.config.single_pixel.kinds import DigitiserCapabilities
from scotopic.drivers.kinds.digitiser import Digitiser
from scotopic.drivers.ni_daqmx.card import Card, list_cards
from scotopic.drivers.ni_daqmx.errors import daq_errors
from scotopic.drivers.traffic import traced, traffic

SettingsT = TypeVar("SettingsT", bound=NiDigitiserSettings)

READ_MARGIN_S = 2.0
_BUFFER_S = 30
"""The default is as little as one second, which a busy machine overruns."""
_MOST_BUFFERED_SAMPLES = 2**23
_MARKER_RANGE_V = 10.0


class NiDigitiser(Digitiser[SettingsT]):
    """A continuous analog task, whose clock any other task borrows. `link` is a gRPC server's address."""

    def __init__(self, settings: SettingsT, link: Any = None) -> None:
        super().__init__(settings, link)
        self._rate_hz, self._capabilities = settings.rate_hz, settings.capabilities
        self._card: Card | None = None
        self._tasks: list[Any] = []
        """The analog task comes first."""
        self._voltage_reader: Any = None
        self._is_running = False

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        return list_cards(link)

    def open(self) -> None:
        try:
            with daq_errors("open the DAQ"):
                self._card = card = Card(self.settings, self.link)
                from nidaqmx.stream_readers import AnalogMultiChannelReader

                self._tasks = [task := card.task()]
                self._add_detector(card)
                self._add_input(card, self.settings.marker_input, _MARKER_RANGE_V, "marker_input")
                self._voltage_reader = _unchecked(AnalogMultiChannelReader(task.in_stream))
                highest_hz = task.timing.samp_clk_max_rate
                self._capabilities = replace(self._capabilities, highest_rate_hz=highest_hz)
                traffic.debug("-> %r", self._capabilities)
                self._set_rate(self.settings.rate_hz)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        card, self._card, self._is_running = self._card, None, False
        if card:
            card.close()

    def configure(self, settings: SettingsT) -> None:
        if settings.rate_hz != self.settings.rate_hz:
            self.make_safe()
            with daq_errors("set the sample rate"):
                self._set_rate(settings.rate_hz)
        self.settings = settings

    def identity(self) -> Meta:
        return self._opened.identity

    @property
    def rate_hz(self) -> float:
        return self._rate_hz

    @property
    def capabilities(self) -> DigitiserCapabilities:
        return self._capabilities

    def check(self) -> None:
        with daq_errors("find the DAQ"):
            self._opened.identify()
        if not self._is_running:
            self.start()
            try:
                self.read(2)
            finally:
                self.make_safe()

    def make_safe(self) -> None:
        if self._is_running:
            self._is_running = False
            with daq_errors("stop sampling"):
                for task in self._tasks:
                    traced(task.stop)()

    def start(self) -> None:
        self.make_safe()
        self._is_running = True
        try:
            with daq_errors("start sampling"):
                # A task that borrows the clock must be ready for its first tick.
                for task in reversed(self._tasks):
                    traced(task.start)()
        except DeviceError:
            self.make_safe()
            raise

    @abstractmethod
    def _add_detector(self, card: Card) -> None: ...

    def _add_input(self, card: Card, number: int, range_v: float, key: str) -> Any:
        from nidaqmx.constants import TerminalConfiguration

        inputs = card.device.ai_physical_chans
        name = card.require(f"ai{number}", inputs.channel_names, f"daq.{key}")
        # Cards that sample all inputs at once have only differential ones.
        is_single_ended = TerminalConfiguration.RSE in inputs[f"ai{number}"].ai_term_cfgs
        terminals = TerminalConfiguration.RSE if is_single_ended else TerminalConfiguration.DIFF
        range_v = min(range_v, max(card.device.ai_voltage_rngs))
        return traced(self._tasks[0].ai_channels.add_ai_voltage_chan)(
            name, terminal_config=terminals, min_val=-range_v, max_val=range_v
        )

    def _read_volts(self, channels: int, count: int) -> NDArray[np.float64]:
        volts = np.full((channels, count), np.nan)
        self._read_into(self._voltage_reader.read_many_sample, volts)
        if not np.all(np.abs(volts) < 1.2 * _MARKER_RANGE_V):
            raise DeviceError("the DAQ sent samples that are no voltages", "Unplug it and plug it in again.")
        return volts

    def _read_into(self, read: Any, samples: NDArray[Any]) -> None:
        count = samples.shape[-1]
        with daq_errors("read samples"):
            traced(read)(samples, count, timeout=count / self.rate_hz + READ_MARGIN_S)

    def _set_rate(self, rate_hz: float) -> None:
        from nidaqmx.constants import AcquisitionType

        if rate_hz > (highest_hz := self._capabilities.highest_rate_hz):
            raise DeviceError(
                f"the {self.identity()['model']} cannot take {rate_hz:,.0f} samples a second on each input",
                f"Set daq.rate_hz to {highest_hz:.10g} or less.",
            )
        buffer_samples, source = min(round(rate_hz * _BUFFER_S), _MOST_BUFFERED_SAMPLES), ""
        for task in self._tasks:
            traced(task.timing.cfg_samp_clk_timing)(
                rate_hz, source, sample_mode=AcquisitionType.CONTINUOUS, samps_per_chan=buffer_samples
            )
            task.in_stream.input_buf_size = buffer_samples
            source = f"/{self._opened.name}/ai/SampleClock"
        self._rate_hz = self._tasks[0].timing.samp_clk_rate
        traffic.debug("-> samp_clk_rate = %r, with input_buf_size = %r", self.rate_hz, buffer_samples)

    @property
    def _opened(self) -> Card:
        if self._card is None:
            raise DeviceError("the DAQ is not open", "Open it first.")
        return self._card


class NiPhotodiode(NiDigitiser[NiPhotodiodeSettings]):
    def read(self, count: int) -> NDArray[np.float64]:
        return self._read_volts(2, count)

    def _add_detector(self, card: Card) -> None:
        settings = self.settings
        channel = self._add_input(card, settings.photodiode_input, settings.range_v, "photodiode_input")
        range_v = channel.ai_rng_high
        self._capabilities = replace(
            settings.capabilities,
            full_scale=min(range_v, settings.range_v),
            step=2 * range_v / 2**channel.ai_resolution,
        )


class NiCounter(NiDigitiser[NiCounterSettings]):
    """The counter stores its running total at each sample of the marker."""

    saturation_advice = "Dim the light at once, since too much of it can ruin such a detector."
    _count_reader: Any = None
    _total: NDArray[np.uint32] | None = None

    def start(self) -> None:
        self._total = None
        super().start()

    def read(self, count: int) -> NDArray[np.float64]:
        marker_v, totals = self._read_volts(1, count)[0], np.zeros(count, np.uint32)
        self._read_into(self._count_reader.read_many_sample_uint32, totals)
        # The first total holds all since the counter's start. Unsigned differences survive a wrap.
        counts = np.diff(totals, prepend=totals[:1] if self._total is None else self._total)
        self._total = totals[-1:]
        if counts.max() >= 2**31:
            raise DeviceError("the DAQ sent totals that are no counts", "Unplug it and plug it in again.")
        return np.array([counts, marker_v])

    def _add_detector(self, card: Card) -> None:
        from nidaqmx.stream_readers import CounterReader

        settings, device = self.settings, card.device
        name = card.require(f"ctr{settings.counter}", device.ci_physical_chans.channel_names, "daq.counter")
        if not device.ci_samp_clk_supported:
            raise DeviceError(
                f"the counter of the {card.identity['model']} cannot follow a sample clock",
                "Count photons with an X Series or M Series card, or use a photodiode.",
            )
        pin = card.require(f"PFI{settings.detector_pfi}", device.terminals, "daq.detector_pfi")
        self._tasks.append(task := card.task("counter"))
        traced(task.ci_channels.add_ci_count_edges_chan)(name).ci_count_edges_term = pin
        self._count_reader = _unchecked(CounterReader(task.in_stream))


def _unchecked(reader: Any) -> Any:
    """Checking an array's shape would cost a call to the server for each read."""
    reader.verify_array_shape = False
    return reader
