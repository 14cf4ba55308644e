"""Steps the laser's intensity and measures at each step. Run `scotopic serve sim-lidar` first.

Usage: python scan.py [PORT]
"""

import sys

from scotopic.client import Client

client = Client(int(sys.argv[1]) if len(sys.argv) > 1 else 5550)
for percent in (20, 40, 60):
    client.set({"laser.intensity_percent": percent})
    results = client.acquire(cycles=3)  # A real laser stays locked unless you add arm=True.
    photons = results["result/pooled/intensity"].array.sum()
    print(f"{percent} %: {photons:.0f} echo photons")
