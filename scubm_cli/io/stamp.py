"""The stamp file of `validate`: a digest of the audio that passed, and the overlap between sets that was allowed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from scubm_cli.io.outputs import write_output

EXPERIMENT_STAMP_NAME = ".validated"  # recipes/driver.sh passes this to --stamp.


@dataclass(frozen=True)
class Stamp:
    """The result of a successful validation. The field names are the keys of the JSON file."""

    state: str  # A digest of the data directories, the options and scubm's version.
    shared_speakers: list[str]  # One message for each pair of sets that overlap.
    shared_recordings: list[str]  # Likewise.


def read_stamp(path: Path) -> Stamp | None:
    """Return the stamp at `path`, or None if there is none in the current format."""
    try:
        return Stamp(**json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def write_stamp(path: Path, stamp: Stamp) -> None:
    """Write `stamp` to `path` as JSON, under the overwrite rule."""
    write_output(path, "stamp", json.dumps(asdict(stamp)).encode())
