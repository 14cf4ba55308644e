"""The terms by which recordings are found."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from difflib import get_close_matches
from typing import Any

from scotopic.config.errors import InputError
from scotopic.config.overrides import parse_value

Facts = Mapping[str, Any]
_Test = Callable[[Any], bool]

_SEARCHED_TEXTS = ("notes", "name", "rig")


def matching(recordings: Sequence[Facts], terms: Iterable[str]) -> list[int]:
    """The places of the recordings that match every term."""
    known = set[str]().union(*recordings)
    tests = [_term(term, known) for term in terms if recordings]
    return [
        place
        for place, facts in enumerate(recordings)
        if all(any(key in facts and test(facts[key]) for key in keys) for keys, test in tests)
    ]


def _term(term: str, known: set[str]) -> tuple[Sequence[str], _Test]:
    """The keys that a term is about, and the test that one of their values must pass."""
    key, equals, wanted = (part.strip() for part in term.partition("="))
    if not equals or key == "notes":
        words = (wanted if equals else key).casefold()
        return [key] if equals else _SEARCHED_TEXTS, lambda text: words in text.casefold()
    # The end of a key is enough, as in `delay_ps` for `devices.delayer.delay_ps`.
    keys = [key] if key in known else [full for full in known if full.endswith(f".{key}")]
    if not keys:
        close = get_close_matches(key.rpartition(".")[2], {full.rpartition(".")[2] for full in known}, n=1)
        advice = f"did you mean {close[0]}?" if close else "`scotopic inspect` lists those of a recording"
        raise InputError(f"{key:.80}: no recording has such a setting; {advice}")
    return keys, _date_test(wanted) if key == "date" else _value_test(wanted)


def _value_test(text: str) -> _Test:
    low_text, colon, high_text = text.partition(":")
    try:
        low, high = float(low_text or "-inf"), float(high_text or "inf" if colon else low_text)
    except ValueError:
        wanted = parse_value(text)
        choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
        words = [word.strip() for word in (text.casefold(), *text.casefold().split(","))]
        return lambda value: value in choices or str(value).casefold() in words
    return lambda value: low <= value <= high if isinstance(value, int | float) else value == text


def _date_test(text: str) -> _Test:
    low, colon, high = text.partition(":")
    low, high = _day(low), _day(high if colon else low)
    return lambda started: bool(started) and started >= low and started[: len(high)] <= high


def _day(text: str) -> str:
    """A year, a month or a day, as the start of a date's text."""
    if (days_ago := {"today": 0, "yesterday": 1}.get(text.lower())) is not None:
        return str(date.today() - timedelta(days_ago))
    try:
        numbers = [int(part) for part in text.split("-")] if text else []
        return "-".join(date(*(numbers + [1] * (3 - len(numbers)))).isoformat().split("-")[: len(numbers)])
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"{text!r:.80} is not a date; write it like 2026-03-14, 2026-03, today or 2026-03-01:2026-03-14"
        ) from None
