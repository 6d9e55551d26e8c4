"""Corpora on LDC discs: case-insensitive file lookup, and parsers for their lists."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scubm_cli.corpora.corpus import walk_files
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.text import parse_gender, parse_lines, quote_text

log = logging.getLogger(__name__)


class LdcFileIndex:
    """The files under `root`, except those in `excluded_directories`, by lower-case file name."""

    def __init__(self, root: Path, excluded_directories: Sequence[Path] = ()) -> None:
        self.root = root
        self.paths_by_name: dict[str, list[Path]] = defaultdict(list)
        excluded_prefixes = tuple(f"{directory.absolute()}/" for directory in excluded_directories)
        for path in walk_files(root):
            if not str(path).startswith(excluded_prefixes):
                self.paths_by_name[path.name.lower()].append(path)

    def find_files(self, name: str, remedy: str) -> list[Path]:
        """Return the files with the lower-case `name`. If there are none, raise an InputError that ends in `remedy`."""
        if name not in self.paths_by_name:
            raise InputError(f"There is no {name} under {self.root}. {remedy}")
        return self.paths_by_name[name]

    def find_audio_paths(self, segment_ids: Sequence[str]) -> dict[str, str]:
        """Return the path of each segment's SPHERE file. Raise InputError if any is missing."""
        if missing_ids := sorted({name for name in segment_ids if f"{name}.sph" not in self.paths_by_name}):
            count = format_count(len(missing_ids), "listed .sph file")
            raise InputError(f"{self.root} lacks {count}: {format_examples(missing_ids)}. Copy every disc.")
        return {name: str(self.paths_by_name[f"{name}.sph"][0]) for name in segment_ids}

    def list_gendered_utterances(self, id_prefix: str) -> list[Utterance]:
        """Return an utterance with its own speaker for each SPHERE file under a directory named male or female."""
        utterances = []
        for name, (path, *_) in self.paths_by_name.items():
            if name.endswith(".sph") and (gender := parse_directory_gender(path)):
                utterance_id = id_prefix + parse_segment_name(path.name)
                utterances.append(Utterance(utterance_id, utterance_id, gender, str(path)))
        if not utterances:
            raise InputError(f"{self.root} has no .sph files in directories named male and female.")
        if len({utterance.gender for utterance in utterances}) == 1:
            present, absent = ("male", "female") if utterances[0].gender == "m" else ("female", "male")
            log.warning("%s has only %s speech: no .sph file is in a directory named %s.", self.root, present, absent)
        return utterances


def find_subdirectory(root: Path, pattern: str) -> Path | None:
    """Return the first directory at most two levels below `root` whose name matches the regex `pattern` in any case."""
    for directory in [*sorted(root.glob("*/")), *sorted(root.glob("*/*/"))]:
        if directory.is_dir() and re.fullmatch(pattern, directory.name, re.IGNORECASE):
            return directory
    return None


def parse_directory_gender(path: Path) -> str:
    """Return "m" or "f" if one of the last three components of `path` is male(s) or female(s), and otherwise ""."""
    for name in reversed(path.parts[-3:]):
        if (singular := name.lower().removesuffix("s")) in ("male", "female"):
            return parse_gender(singular)
    return ""


def parse_segment_name(field: str) -> str:
    """Return the segment id in a list's `field`, such as "xaaa" for "DIR/XAAA.sph:A"."""
    file_name = field.lower().rpartition("/")[2]
    return re.sub(r"(\.sph)?(:[ab])?$", "", file_name, count=1)


def read_rows(paths: Sequence[Path], min_field_count: int, separator: str = r"[\s,]+") -> list[list[str]]:
    """Return the unquoted fields of each line in `paths`, split at the regex `separator`. Comments are skipped."""
    rows = []

    def parse_line(line_number: int, line: str) -> None:
        fields = [field.strip(' \t"') for field in re.split(separator, line)]
        if not any(fields) or line.startswith(("#", ";")):
            return
        if len(fields) < min_field_count or not all(fields[:2]):
            raise InputError(f"expected at least {min_field_count} fields, found {quote_text(line)}")
        rows.append(fields)

    for path in paths:
        parse_lines(path, parse_line)
    return rows


def map_rows_by_id(
    rows: Sequence[Sequence[str]], required_ids: Sequence[str], source: object
) -> dict[str, Sequence[str]]:
    """Return `rows` by the id in their first field.

    Raise an InputError that names `source` if two rows conflict, or if one of `required_ids` is missing.
    """
    rows_by_id: dict[str, Sequence[str]] = {}
    for row in rows:
        first_row = rows_by_id.setdefault(parse_segment_name(row[0]), row)
        if first_row[1:] != row[1:]:
            raise InputError(f"{source} has two different lines for {row[0]}. Remove one.")
    if missing_ids := sorted(set(required_ids) - rows_by_id.keys()):
        count = format_count(len(missing_ids), "id")
        raise InputError(f"{source} has no line for {count} in the index: {format_examples(missing_ids)}.")
    return rows_by_id


def list_trial_ids(
    pairs: Sequence[tuple[str, str]], condition: str, expected_counts: tuple[int, int, int]
) -> tuple[list[str], list[str]]:
    """Return the sorted model ids and segment ids of the (model, segment) `pairs`.

    Warn if the counts of models, segments and trials differ from the `expected_counts` of the named `condition`.
    """
    models = sorted({model for model, _ in pairs})
    segments = sorted({segment for _, segment in pairs})
    counts = len(models), len(segments), len(pairs)
    if counts != expected_counts:
        log.warning(
            "Found %s models, segments and trials, where %s should have %s.", counts, condition, expected_counts
        )
    return models, segments
