"""Steps the laser's intensity and measures at each step. Run `scotopic serve sim-lidar` first.

Usage: python scan.py [PORT [OUT.h5]]
"""

import sys
import tempfile

import h5py

from scotopic.client import Client

client = Client(int(sys.argv[1]) if len(sys.argv) > 1 else 5550)
with tempfile.TemporaryDirectory() as folder:
    output = sys.argv[2] if len(sys.argv) > 2 else f"{folder}/scan.h5"
    # A real laser stays locked unless you add arm=True.
    client.scan({"laser.intensity_percent": [20, 40, 60]}, output, cycles=3)
    with h5py.File(output) as scan:
        for percent, image in zip(scan["laser.intensity_percent"], scan["pooled.intensity"], strict=True):
            print(f"{percent} %: {image.sum():.0f} echo photons")
