"""The recordings in the data folder, which are the only files that a page can name."""

from dataclasses import dataclass, replace
from pathlib import Path

from scotopic.client.library import Listing
from scotopic.client.recording import Recording
from scotopic.client.recording_format import RAW_PREFIX, later_parts
from scotopic.config.data_folder import data_folder
from scotopic.config.errors import InputError, ScotopicError
from scotopic.daemon.console.outcome import loss_text, outcome
from scotopic.daemon.console.widgets import Tone
from scotopic.daemon.console.wording import duration_text
from scotopic.daemon.exports.from_recording import result_suffixes
from scotopic.daemon.library.thumbnails import thumbnail


@dataclass(frozen=True)
class PastSession:
    """A listing, with what only the few on a page are read for."""

    listing: Listing
    outcome: tuple[str, Tone]
    counts: tuple[str, ...] = ()
    has_frames: bool = False
    result_suffixes: tuple[str, ...] = ()
    thumbnail: bytes = b""


def recording_path(name: str) -> Path:
    path = data_folder("recordings") / name
    is_own = path.name == name and path.suffix.lower() == ".mcap" and _is_plain_file(path)
    if not (is_own and all(map(_is_plain_file, later_parts(path).values()))):
        raise InputError(f"the data folder has no recording {name!r}; reload the list")
    return path


def past_session(listing: Listing) -> PastSession:
    known = PastSession(listing, (listing.outcome, "plain" if listing.outcome == "completed" else "bad"))
    if listing.time_s is None:
        return known
    try:
        with Recording(recording_path(listing.name)) as recording:
            known = replace(
                known,
                has_frames=any(topic.startswith(RAW_PREFIX) for topic in recording.topics),
                result_suffixes=tuple(result_suffixes(recording)),
                thumbnail=thumbnail(recording.path),
            )
            end = recording.end or {}
        if "raw" not in end:  # It was cut short, or holds results that were made afterwards.
            return known
        frames, results = (sum(each["frames"] for each in end[kind].values()) for kind in ("raw", "results"))
        counts = (
            duration_text(end["duration_s"]),
            f"{frames:,} frames, {loss_text(end)}",
            f"{results:,} results",
        )
        return replace(known, outcome=outcome(end), counts=counts)
    except (ScotopicError, OSError, LookupError, TypeError, ValueError, AttributeError) as error:
        return PastSession(replace(listing, problem=str(error)), ("unreadable", "bad"))


def _is_plain_file(path: Path) -> bool:
    """A link may lead anywhere."""
    return path.is_file() and not path.is_symlink()
