"""How the camera sits on the stage."""

from typing import Literal

Direction = Literal["+x", "-x", "+y", "-y"]
Point = tuple[float, float]

UNIT_VECTORS: dict[Direction, Point] = {"+x": (1, 0), "-x": (-1, 0), "+y": (0, 1), "-y": (0, -1)}


def check_perpendicular(camera_right: Direction, camera_down: Direction) -> None:
    if camera_right[1] == camera_down[1]:
        raise ValueError(f"camera_right and camera_down are both along {camera_down[1]}; use x and y once")


def distance_along(direction: Direction, point_mm: Point, origin_mm: Point) -> float:
    x, y = UNIT_VECTORS[direction]
    return x * (point_mm[0] - origin_mm[0]) + y * (point_mm[1] - origin_mm[1])
