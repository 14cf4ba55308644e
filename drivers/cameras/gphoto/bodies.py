"""What each make calls its settings, and what is known of its sensor. Another make is another table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Words = Mapping[str, tuple[str, ...]]
"""For each setting, its wanted values in order of preference."""


@dataclass(frozen=True)
class Body:
    make: str
    """A word of the model's name."""
    shutter: str
    format: str
    formats: Words
    """The values of `format` for `raw` and for `jpeg`. Small JPEGs have about the size of a raw view."""
    manual: Words
    """Set first, where the body offers them."""
    jpeg_size: Words = field(default_factory=dict)
    lag_s: float = 0.0
    """How long the body may take to show a new value."""
    unlisted_steps: Mapping[str, str] = field(default_factory=dict)
    """Values to choose from, for a setting of which some bodies list few or none."""
    white_levels: tuple[float, float] | None = None
    """How far above black the sensor saturates at 12 and at 14 bits, whatever a file says."""
    image_areas_px: tuple[tuple[int, int], ...] = ()
    """The sizes of a view, without the margins of a raw file."""
    pixel_pitch_mm: float = 0.0
    """Of a view's pixel, which is 2 x 2 photosites."""


BODIES = {
    "d850": Body(
        make="Nikon",
        shutter="shutterspeed2",
        format="imagequality",
        formats={"raw": ("NEF (Raw)",), "jpeg": ("JPEG Fine",)},
        manual={
            # The first two are kept on the host, where any other program may have changed them.
            "capturetarget": ("Internal RAM",),
            "autofocus": ("Off",),
            "expprogram": ("M",),
            "autoiso": ("Off",),
            "longexpnr": ("Off",),
        },
        jpeg_size={"imagesize": ("4128x2752",)},
        white_levels=(3780.0, 15120.0),
        # FX, 1.2x, DX, 5:4 and 1:1.
        image_areas_px=((2752, 4128), (2292, 3440), (1800, 2704), (2752, 3440), (2752, 2752)),
        pixel_pitch_mm=35.9 / 4128,
    ),
    "canon-eos": Body(
        make="Canon",
        shutter="shutterspeed",
        format="imageformat",
        # libgphoto2 has had the short names since 2.5.32.
        formats={"raw": ("RAW",), "jpeg": ("S1", "Small Fine JPEG", "L", "Large Fine JPEG")},
        manual={
            "capturetarget": ("Internal RAM",),
            "autoexposuremode": ("Manual",),
            "drivemode": ("Single",),
            "focusmode": ("Manual",),
        },
        lag_s=3.0,
    ),
    "sony-alpha": Body(
        make="Sony",
        shutter="shutterspeed",
        format="imagequality",
        formats={"raw": ("RAW",), "jpeg": ("Extra Fine", "Fine")},
        # Never `autofocus`, which here half-presses the shutter.
        manual={
            "capturetarget": ("sdram",),
            "expprogram": ("M",),
            "capturemode": ("Single Shot",),
            "focusmode": ("Manual",),
        },
        jpeg_size={"imagesize": ("Small",)},
        lag_s=3.0,
        unlisted_steps={
            "shutterspeed": "30 25 20 15 13 10 8 6 5 4 32/10 25/10 2 16/10 13/10 1 8/10 6/10 5/10 4/10 1/3 "
            "1/4 1/5 1/6 1/8 1/10 1/13 1/15 1/20 1/25 1/30 1/40 1/50 1/60 1/80 1/100 1/125 1/160 1/200 "
            "1/250 1/320 1/400 1/500 1/640 1/800 1/1000 1/1250 1/1600 1/2000 1/2500 1/3200 1/4000",
            "iso": "50 64 80 100 125 160 200 250 320 400 500 640 800 1000 1250 1600 2000 2500 3200 4000 5000 "
            "6400 8000 10000 12800 16000 20000 25600 32000 40000 51200 64000 80000 102400 204800 409600",
        },
    ),
}
"""By the name of the driver."""
