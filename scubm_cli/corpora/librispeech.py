"""LibriSpeech (OpenSLR 12), as downloaded: SUBSET/READER/CHAPTER/*.flac and SPEAKERS.TXT."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from scubm_cli.corpora.corpus import Corpus, build_corpus_with_trials, walk_files
from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.text import parse_gender, parse_lines

# In order of preference.
_BACKGROUND_SUBSETS = "train-clean-100", "train-clean-360", "train-other-500"
_EVALUATION_SUBSETS = "test-clean", "dev-clean", "test-other", "dev-other"
_MAX_ENROLL_UTTERANCES = 8
_MAX_UTTERANCES_PER_CHAPTER = 20  # More would add run time, but no new speaker or channel.
_Chapter = list[Utterance]


def _read_genders(path: Path) -> dict[str, str]:
    """Read the `reader | gender | ...` lines of SPEAKERS.TXT."""
    genders = {}

    def parse_line(line_number: int, line: str) -> None:
        if not line.startswith(";"):
            reader, _, other_fields = line.partition("|")
            genders[reader.strip()] = parse_gender(other_fields.partition("|")[0].strip())

    parse_lines(path, parse_line)
    return genders


def _list_chapters_by_reader(root: Path, subsets: Sequence[str], genders: Mapping[str, str]) -> list[list[_Chapter]]:
    """Return each reader's chapters in the first of `subsets` that exists under `root`."""
    subset_directory = next((root / name for name in subsets if (root / name).is_dir()), None)
    if subset_directory is None:
        raise InputError(f"{root} has none of {', '.join(subsets)}. Unpack one of them there.")
    chapters_by_reader: dict[str, dict[str, _Chapter]] = defaultdict(lambda: defaultdict(list))
    for path in walk_files(subset_directory):
        if path.suffix == ".flac":
            reader = path.parent.parent.name
            chapter = chapters_by_reader[reader][path.parent.name]
            if len(chapter) < _MAX_UTTERANCES_PER_CHAPTER:
                chapter.append(Utterance(path.stem, reader, genders.get(reader, ""), str(path)))
    return [list(chapters.values()) for chapters in chapters_by_reader.values()]


def read_librispeech(directory: Path, rng: np.random.Generator, needs_background: bool = True) -> Corpus:
    """Read LibriSpeech from `directory`. Each target is enrolled on one random chapter, and tested on the others.

    Without `needs_background`, no training subset is read.
    """
    root = directory / "LibriSpeech" if (directory / "LibriSpeech").is_dir() else directory
    genders = _read_genders(root / "SPEAKERS.TXT")
    background: list[Utterance] = []
    if needs_background:
        for chapters in _list_chapters_by_reader(root, _BACKGROUND_SUBSETS, genders):
            background += chain.from_iterable(chapters)
    enroll: list[Utterance] = []
    test: list[Utterance] = []
    for chapters in _list_chapters_by_reader(root, _EVALUATION_SUBSETS, genders):
        enroll_chapter = chapters.pop(rng.integers(len(chapters)))
        enroll += enroll_chapter[:_MAX_ENROLL_UTTERANCES]
        test += chain.from_iterable(chapters)
    return build_corpus_with_trials(background, enroll, test, rng)
