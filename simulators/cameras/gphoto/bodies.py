"""The menus of three bodies, after libgphoto2's dumps of a Nikon D850, a Canon EOS R5 and a Sony A7 IV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

Entries = Mapping[str, tuple[Sequence[str], str]]
"""For each setting, its choices and the value that a photographer left."""


@dataclass(frozen=True)
class Body:
    model: str
    menu: Entries
    shutter: str
    format: str
    raw_word: str
    """The formats that hold a raw file have this word."""
    raw_suffix: str
    mode: tuple[str, str]
    """The exposure mode's setting, and its manual value."""
    read_only: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()
    """Settings that take their values, but list none."""
    stated_white_level: int | None = None
    """What its raw files state, if that is not where the sensor saturates."""
    lag_s: float = 0.0
    """How long a new shutter time or ISO takes to show."""


_ISOS = (
    "32 40 50 64 80 100 125 160 200 250 320 400 500 640 800 1000 1250 1600 2000 2500 3200 4000 5000 6400 "
    "8000 10000 12800 16000 20000 25600 32000 40000 51200"
)
_SHORT_TIMES = (
    "1/4 1/5 1/6 1/8 1/10 1/13 1/15 1/20 1/25 1/30 1/40 1/50 1/60 1/80 1/100 1/125 1/160 1/200 1/250 1/320 "
    "1/400 1/500 1/640 1/800 1/1000 1/1250 1/1600 1/2000 1/2500 1/3200 1/4000 1/5000 1/6400 1/8000"
)
_NIKON_TIMES = f"30 25 20 15 13 10 8 6 5 4 3 25/10 2 16/10 13/10 1 10/13 10/16 1/2 10/25 1/3 {_SHORT_TIMES}"
_CANON_TIMES = f"30 25 20 15 13 10.3 8 6.3 5 4 3.2 2.5 2 1.6 1.3 1 0.8 0.6 0.5 0.4 0.3 {_SHORT_TIMES}"
_SONY_TIMES = (
    f"30 25 20 15 13 10 8 6 5 4 32/10 25/10 2 16/10 13/10 1 8/10 6/10 5/10 4/10 1/3 {_SHORT_TIMES} Bulb"
)
_NIKON_FORMATS = [
    f"{kind}{grade}{star}"
    for kind in ("JPEG ", "NEF+")
    for grade in ("Basic", "Normal", "Fine")
    for star in ("", "*")
]


def _canon_formats(large: str, small: str) -> tuple[list[str], str]:
    return [large, small, f"RAW + {large}", f"cRAW + {large}", "cRAW", "RAW"], f"RAW + {large}"


_NIKON = Body(
    model="Nikon DSC D850",
    menu={
        "iso": (_ISOS.split(), "100"),
        "shutterspeed2": ([*reversed(_NIKON_TIMES.split()), "Bulb", "Time", "x 200"], "1/60"),
        "imagequality": (["TIFF", "NEF (Raw)", *_NIKON_FORMATS], "NEF+Fine"),
        "imagesize": (["8256x5504", "6192x4128", "4128x2752"], "8256x5504"),
        "expprogram": (["M", "P", "A", "S"], "M"),
        "autoiso": (["On", "Off"], "On"),
        "longexpnr": (["On", "Off"], "On"),
        "capturetarget": (["Internal RAM", "Memory card"], "Memory card"),
        "autofocus": (["On", "Off"], "On"),
        "focusmode": (["Manual", "AF-S", "AF-C"], "Manual"),
        "capturemode": (["Single Shot", "Burst", "Timer"], "Single Shot"),
        "batterylevel": (["60%"], "60%"),
    },
    shutter="shutterspeed2",
    format="imagequality",
    raw_word="NEF",
    raw_suffix="nef",
    mode=("expprogram", "M"),
    read_only=("focusmode", "capturemode", "batterylevel"),
    stated_white_level=2**14 - 1,
)
_CANON = Body(
    model="Canon EOS R5",
    menu={
        "iso": (["Auto", *(str(100 << stops) for stops in range(10))], "Auto"),
        "shutterspeed": (_CANON_TIMES.split(), "1/30"),
        "imageformat": _canon_formats("L", "S1"),
        "autoexposuremode": (["P", "TV", "AV", "Manual", "Bulb"], "P"),
        "drivemode": (["Single", "Continuous high speed", "Timer 2 sec"], "Continuous high speed"),
        "focusmode": (["One Shot", "AI Servo"], "One Shot"),
        "capturetarget": (["Internal RAM", "Memory card"], "Memory card"),
        "batterylevel": (["50%"], "50%"),
    },
    shutter="shutterspeed",
    format="imageformat",
    raw_word="RAW",
    raw_suffix="cr3",
    mode=("autoexposuremode", "Manual"),
)
_SONY = Body(
    model="Sony Alpha-A7 IV (PC Control)",
    menu={
        "iso": (["Auto ISO", *_ISOS.split()[2:]], "Auto ISO"),
        "shutterspeed": (_SONY_TIMES.split(), "4/10"),
        "imagequality": (["RAW", "RAW+JPEG (Fine)", "Unknown value 0011", "Fine"], "RAW+JPEG (Fine)"),
        "imagesize": (["Large", "Medium", "Small"], "Large"),
        "expprogram": (["M", "P", "A", "S"], "A"),
        "capturemode": (["Single Shot", "Burst", "Selftimer 2s"], "Burst"),
        "focusmode": (["Undefined", "Manual", "Automatic", "AF-C", "DMF"], "AF-C"),
        # A toggle that half-presses the shutter, and takes no text.
        "autofocus": (["2"], "2"),
        "capturetarget": (["sdram", "card+sdram", "card"], "card"),
    },
    shutter="shutterspeed",
    format="imagequality",
    raw_word="RAW",
    raw_suffix="arw",
    mode=("expprogram", "M"),
    unlisted=("iso", "autofocus"),
    lag_s=0.15,
)

BODIES = {
    "d850": {"": _NIKON},
    "canon-eos": {
        "": _CANON,
        "long-format-names": replace(
            _CANON, menu={**_CANON.menu, "imageformat": _canon_formats("Large Fine JPEG", "Small Fine JPEG")}
        ),
        "mechanical-dial": replace(_CANON, read_only=("autoexposuremode",)),
    },
    "sony-alpha": {
        "": _SONY,
        "older-body": replace(
            _SONY,
            menu={name: entry for name, entry in _SONY.menu.items() if name != "capturetarget"},
            unlisted=(*_SONY.unlisted, "shutterspeed"),
            lag_s=0.7,
        ),
        "mtp-mode": replace(_SONY, model="Sony Alpha-A7 IV (MTP mode)"),
    },
}
"""By driver, the usual body and the variants that take its place while their name is injected."""
