import runpy
from pathlib import Path

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_rig_reference.py"))


def test_the_reference_is_current():
    is_current = SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["reference"]()
    assert is_current, f"docs/rig-reference.md is stale; run `{SCRIPT['COMMAND']}`"


def test_a_row_gives_type_default_limits_and_whether_it_is_live():
    text = SCRIPT["reference"]()
    assert "| `delay_ps` | integer | `0` | ≥ 0, ≤ 50000, in steps of 10 | live | Delay of " in text
    assert "| `max_intensity_percent` | number | **required** | ≥ 0, ≤ 100 | fixed | Ceiling " in text
    assert "| `firmware` | path | unset |  | fixed |" in text
