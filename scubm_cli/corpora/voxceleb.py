"""VoxCeleb: `idNNNNN/VIDEO/NNNNN.wav` or `.m4a` at any depth, an official trial list, and the speakers' metadata."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scubm_cli.corpora.corpus import Corpus, walk_files
from scubm_cli.corpora.pairs import build_pair_corpus
from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.dialect import normalize_column_name
from scubm_cli.io.table import EncodedColumn, TableReader
from scubm_cli.io.text import parse_gender
from scubm_cli.io.trials import read_trials

_AUDIO_SUFFIXES = ".wav", ".flac", ".m4a"  # In order of preference, for an utterance that was converted.
_SPEAKER_PATTERN = re.compile(r"id\d+")
_TRIAL_LIST_NAMES = "veri_test2.txt", "voxceleb1_test_v2.txt", "veri_test.txt"  # VoxCeleb1-O, in order of preference.
_METADATA_NAMES = "vox1_meta.csv", "vox2_meta.csv"
_LABEL_PARSERS: dict[str, Callable[[str], str]] = {"gender": parse_gender, "nationality": str}


@dataclass(frozen=True)
class VoxCelebConfig:
    """The options of prepare-data for VoxCeleb."""

    trials: Path | None = None  # None searches the corpus for the list of VoxCeleb1-O.


def _is_metadata_header(fields: Sequence[str]) -> bool:
    return "gender" in map(normalize_column_name, fields)


def _read_metadata(paths: Sequence[Path]) -> dict[str, dict[str, str]]:
    """Return {label name: {speaker: label}} from the tables at `paths`, whose first column is the speaker."""
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        reader = TableReader(path, _is_metadata_header, "speaker face gender")
        if not reader.dialect.header:
            raise InputError(f"{path} has no header with a Gender column. Download it again, or move it away.")
        speakers: list[str] = []
        columns = [EncodedColumn(reader.build_row_error) for _ in reader.dialect.header]
        for block in reader.iter_column_blocks():
            speakers += block[0]
            for column, tokens in zip(columns, block, strict=True):
                column.extend(tokens)
        for name, column in zip(map(normalize_column_name, reader.dialect.header), columns, strict=True):
            if name in _LABEL_PARSERS:
                values = column.parse_values(_LABEL_PARSERS[name]).tolist()
                labels[name] |= {speaker: value for speaker, value in zip(speakers, values, strict=True) if value}
    return labels


def read_voxceleb(directory: Path, config: VoxCelebConfig) -> Corpus:
    """Read the VoxCeleb tree under `directory`. The speakers that no trial names are the background."""
    audio_paths = defaultdict(list)  # By "speaker/video/stem".
    list_paths: dict[str, Path] = {}  # By file name.
    for path in walk_files(directory):
        if path.suffix.lower() in _AUDIO_SUFFIXES and _SPEAKER_PATTERN.fullmatch(path.parent.parent.name):
            audio_paths["/".join([*path.parts[-3:-1], path.stem])].append(path)
        else:
            list_paths.setdefault(path.name, path)
    if not audio_paths:
        raise InputError(f"{directory} has no audio named idNNNNN/VIDEO/NNNNN.wav or .m4a. Unpack VoxCeleb there.")
    trials_path = config.trials or next(filter(None, map(list_paths.get, _TRIAL_LIST_NAMES)), None)
    if trials_path is None:
        raise InputError(f"There is no {_TRIAL_LIST_NAMES[0]} under {directory}. Name the trial list with --trials.")

    labels = _read_metadata([list_paths[name] for name in _METADATA_NAMES if name in list_paths])
    genders = labels.pop("gender", {})
    utterances = []
    for name, paths in audio_paths.items():
        speaker = name.partition("/")[0]
        path = min(paths, key=lambda path: _AUDIO_SUFFIXES.index(path.suffix.lower()))
        # The official lists name every utterance *.wav, whatever its format.
        utterances.append(Utterance(f"{name}.wav", speaker, genders.get(speaker, ""), str(path)))
    return build_pair_corpus(None, utterances, utterances, read_trials(trials_path), trials_path, labels)
