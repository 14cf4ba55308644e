"""Bench time for the scanned LiDAR to get a share of the surface right, scanning uniformly and adaptively.

It runs real sessions of a daemon, so the time includes the start, the mirrors' turns, their rests between
passes and the wait for results. The truth only scores the results, here.
"""

import argparse
import math

from scotopic.daemon.processes.background import background_daemon
from scotopic.pipelines.lidar.scoring import score_depth

LIMIT_S = 120
# Each is so dim that the median pixel gets about a third of an echo photon in a pass.
SCENES = {
    "tank": {"scene.seed": 11, "scene.attenuation_per_m": 1.0, "scene.brightness": 0.02},
    "clear": {"scene.seed": 12, "scene.attenuation_per_m": 0.2, "scene.brightness": 0.0008},
    "murky": {"scene.seed": 13, "scene.attenuation_per_m": 1.3, "scene.brightness": 0.08},
    "sunlit": {"scene.seed": 14, "scene.ambient_hz": 5e5, "scene.brightness": 0.003},
    "zoomed": {
        "scene.seed": 15,
        "mirrors.width_deg": 4.0,
        "mirrors.height_deg": 4.0,
        "scene.brightness": 0.003,
    },
}


def seconds_to_share(client, share, within_mm, how):
    """Until the end of the first pass whose map has that share right, and the open water given a depth."""
    began_s = truth_m = None
    taken_s, invented = math.inf, math.nan
    with client.subscribe("result/pooled/depth_m", "truth/depth_m", "event") as subscriber:
        # A goal that is out of reach, so that the truth decides when to stop.
        goal = f"99.99999% within {within_mm:g} mm{how}"
        for message in subscriber.session(client.start(until=goal, duration_s=LIMIT_S, record=False)):
            header = message.header
            if message.topic == "event":
                began_s = header["time_s"] if header["type"] == "start" else began_s
            elif message.topic == "truth/depth_m":
                truth_m = message.array
            elif header["final"]:
                missed, invented, *_ = score_depth(message.array, truth_m, within_mm / 1000)
                if 1 - missed >= share:
                    taken_s = header["time_s"] - began_s
                    break
    client.stop()
    client.wait()
    return taken_s, invented


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SCENES)
    parser.add_argument("--share", type=float, default=0.97)
    parser.add_argument(
        "--within-mm", type=float, default=15.0, help="three quarters of the response's width"
    )
    options = parser.parse_args()
    print("scene    uniform s (invented)  adaptive s (invented)  ratio")
    for name in options.scenes:
        with background_daemon(
            "sim-lidar-scanned", SCENES[name] | {"pooled.pixel_histograms_s": 0}
        ) as daemon:
            uniform, adaptive = (
                seconds_to_share(daemon.client, options.share, options.within_mm, how)
                for how in ("", ", adaptive")
            )
        figures = "".join(
            f"{taken_s:10.1f} ({invented:5.1%})    " for taken_s, invented in (uniform, adaptive)
        )
        print(f"{name:8}{figures}{adaptive[0] / uniform[0]:6.2f}", flush=True)


if __name__ == "__main__":
    main()
