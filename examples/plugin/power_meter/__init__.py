"""A made-up power meter. The line `W532` sets its wavelength and is answered `532`; `P` reads nanowatts."""

import itertools
import time
from typing import Annotated

import numpy as np
from pydantic import Field

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Output, RawBlock, Result
from scotopic.config.settings import LIVE, DeviceSettings
from scotopic.drivers import Device, Sequence
from scotopic.drivers.serial_port import SerialPort
from scotopic.pipelines import Pipeline
from scotopic.simulators import SerialEmulator


class MeterSettings(DeviceSettings):
    port: str
    wavelength_nm: Annotated[int, LIVE] = Field(532, ge=400, le=1100)


class Meter(Device[MeterSettings]):
    port = None

    def open(self):
        self.port = SerialPort(self.link or self.settings.port, 9600, timeout_s=1.0)
        self.configure(self.settings)

    def close(self):
        if self.port:
            self.port.close()

    def configure(self, settings):
        self.wavelength_nm, self.settings = self.ask(f"W{settings.wavelength_nm}"), settings

    def identity(self):
        return {"model": "power meter"}

    def readback(self):
        return {"wavelength_nm": self.wavelength_nm}

    def check(self):
        self.ask("P")

    def ask(self, command):
        self.port.write(f"{command}\n".encode())
        reply = self.port.read_until(b"\n")
        if not (reply.endswith(b"\n") and reply.strip().isdigit()):
            raise DeviceError(f"the meter answered {command} with {reply!r}", "Check its cable.")
        return int(reply)


class MeterEmulator(SerialEmulator):
    unfinished, wavelength_nm = b"", 532

    def receive(self, data):
        *lines, self.unfinished = (self.unfinished + data).split(b"\n")
        return b"".join(b"%d\n" % self.answer(line) for line in lines)

    def answer(self, line):
        self.wavelength_nm = int(line[1:] or self.wavelength_nm)
        return 532_000 // self.wavelength_nm if line == b"P" else self.wavelength_nm


class PowerSequence(Sequence):
    def acquire(self, session):
        for index in itertools.count():
            session.wait(0.1)
            session.apply_changes()
            session.expect("meter", "reading", within_s=10.0)
            power = np.array([self.devices["meter"].ask("P")])
            yield RawBlock("meter", "power", power, index, time.time(), "nW", cycle=index, ends_cycle=True)


class Mean(Pipeline):
    def reset(self):
        self.sum_nw = self.count = 0

    def accumulate(self, block):
        self.sum_nw, self.count = self.sum_nw + block.data.sum(), self.count + block.frame_count
        self.stop_frame = block.first_frame + block.frame_count
        return block.ends_cycle

    def reconstruct(self):
        return Result({"power_nw": Output(np.array([self.sum_nw / self.count]), "nW")}, 0, self.stop_frame)
