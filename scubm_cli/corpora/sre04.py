"""The core condition of NIST SRE 2004, with SRE 2002 and Switchboard-1 as background."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scubm_cli.corpora.corpus import Corpus
from scubm_cli.corpora.discs import (
    LdcFileIndex,
    find_subdirectory,
    list_trial_ids,
    map_rows_by_id,
    parse_directory_gender,
    parse_segment_name,
    read_rows,
)
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.trials import build_trials

log = logging.getLogger(__name__)

_EXPECTED_COUNTS = 616, 1174, 26_224  # Models, segments and trials.
# Zero-based columns of the two keys. A PIN identifies a person.
_SEGMENT_PIN_COLUMN = 5
_SEGMENT_LABEL_COLUMNS = {"language": 1, "microphone": 9, "phone": 10}
_MODEL_PIN_COLUMN = 1
_MODEL_DIALECT_COLUMN = 2
_CSV_SEPARATOR_PATTERN = "[,;\t]"  # A spreadsheet may have saved Switchboard's tables with any of these.
_RowsById = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Sre04Config:
    """The options of prepare-data for SRE 2004. A path that is None is searched for in the corpus."""

    sre02: Path | None = None  # The directory of SRE 2002.
    switchboard: Path | None = None  # The directory of Switchboard-1.
    index: Path | None = None  # Lines of model, gender and segment.
    key: Path | None = None  # The segment key.
    model_key: Path | None = None


def _read_switchboard(directory: Path) -> list[Utterance]:
    """Return one utterance for each side of a call whose caller has a known gender."""
    files = LdcFileIndex(directory)

    def read_csv_table(name: str, min_field_count: int) -> list[list[str]]:
        paths = files.find_files(name, "Add Switchboard's tables there.")
        return read_rows(paths[:1], min_field_count, _CSV_SEPARATOR_PATTERN)

    gender_codes = {"MALE": "m", "FEMALE": "f"}
    genders = {row[0]: gender_codes.get(row[3].upper(), "") for row in read_csv_table("caller_tab.csv", 4)}
    utterances_by_id = {}
    for call, side, caller, *_ in read_csv_table("call_con_tab.csv", 3):
        side = side.upper()
        if side not in ("A", "B"):
            raise InputError(f"call_con_tab.csv gives call {call} the side {side!r}, where A or B is expected.")
        recording_id = f"sw{call:0>5}"
        if paths := files.paths_by_name.get(f"{recording_id}.sph"):  # The table also lists unreleased calls.
            utterance_id = f"{recording_id}-{side}"
            utterances_by_id[utterance_id] = Utterance(
                utterance_id, f"swb-{caller}", genders.get(caller, ""), str(paths[0]), channel="AB".index(side)
            )
    utterances = [utterance for utterance in utterances_by_id.values() if utterance.gender]
    if not utterances:
        raise InputError(f"No call under {directory} has a caller with a gender in the tables. Copy the tables again.")
    side_count = 2 * sum(name.endswith(".sph") for name in files.paths_by_name)
    if skipped_count := side_count - len(utterances):
        count = format_count(skipped_count, "Switchboard side")
        log.warning("Skipping %s for which the tables give no caller or no gender.", count)
    return utterances


def _read_background(sre02_directory: Path | None, switchboard_directory: Path | None) -> list[Utterance]:
    if not (sre02_directory or switchboard_directory):
        raise InputError("No background speech was found. Name its directories with --sre02 and --switchboard.")
    if not (sre02_directory and switchboard_directory):
        missing_option = "--switchboard" if sre02_directory else "--sre02"
        log.warning("The paper's background also has %s, which was not found.", missing_option)
    utterances = []
    if sre02_directory:
        utterances += LdcFileIndex(sre02_directory).list_gendered_utterances("sre02-")
    if switchboard_directory:
        utterances += _read_switchboard(switchboard_directory)
    return utterances


def _read_training_lists(files: LdcFileIndex, models: Sequence[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return the gender and the enrolment segment ids of each of `models`."""
    rows = [
        [model, parse_directory_gender(path), *segment_fields]
        for path in files.find_files("1side.trn", "Copy every disc.")
        for model, *segment_fields in read_rows([path], 2)
    ]
    rows_by_model = map_rows_by_id(rows, models, "1side.trn")
    genders = {}
    segments_by_model = {}
    for model in models:
        _, gender, *segment_fields = rows_by_model[model]
        genders[model] = gender
        segments_by_model[model] = [parse_segment_name(field) for field in segment_fields if field]
    return genders, segments_by_model


def _collect_labels(
    segments_by_model: Mapping[str, Sequence[str]], segment_rows: _RowsById, model_rows: _RowsById
) -> dict[str, dict[str, str]]:
    """Return {label name: {model: value}}, from the key rows of each model and of its first enrolment segment."""
    labels: dict[str, dict[str, str]] = {}
    for model, segments in segments_by_model.items():
        if len(model_rows[model]) > _MODEL_DIALECT_COLUMN:
            labels.setdefault("dialect", {})[model] = model_rows[model][_MODEL_DIALECT_COLUMN]
        segment_row = segment_rows.get(segments[0], [])
        for name, column in _SEGMENT_LABEL_COLUMNS.items():
            if len(segment_row) > column and segment_row[column]:
                labels.setdefault(name, {})[model] = segment_row[column]
    return labels


def read_sre04(directory: Path, config: Sre04Config, needs_background: bool = True) -> Corpus:
    """Read the SRE 2004 discs under `directory`. A trial is a target if its model and segment have the same PIN.

    Without `needs_background`, SRE 2002 and Switchboard are not read.
    """
    sre02_directory = config.sre02 or find_subdirectory(directory, r"(sre|nist)[-_]?(20)?02.*|LDC2004S04")
    switchboard_directory = config.switchboard or find_subdirectory(directory, r"sw(itch)?b.*|LDC97S62")
    files = LdcFileIndex(directory, [path for path in (sre02_directory, switchboard_directory) if path])

    index_remedy = "Name the trial index with --index."
    index_paths = [config.index] if config.index else files.find_files("1side-1side.ndx", index_remedy)
    pairs = sorted({(row[0].lower(), parse_segment_name(row[2])) for row in read_rows(index_paths, 3)})
    models, test_segments = list_trial_ids(pairs, "the core condition", _EXPECTED_COUNTS)
    model_genders, segments_by_model = _read_training_lists(files, models)

    key_remedy = "Get it from OpenSLR 10 and name it with"
    key_path = config.key or files.find_files("sre04_key-v2.txt", f"{key_remedy} --key.")[0]
    model_key_path = config.model_key or files.find_files("model_speaker-map-v2.txt", f"{key_remedy} --model-key.")[0]
    segment_rows = map_rows_by_id(read_rows([key_path], _SEGMENT_PIN_COLUMN + 1), test_segments, key_path)
    model_rows = map_rows_by_id(read_rows([model_key_path], _MODEL_PIN_COLUMN + 1), models, model_key_path)

    enroll_pairs = [(model, segment) for model in models for segment in segments_by_model[model]]
    audio_paths = files.find_audio_paths(test_segments + [segment for _, segment in enroll_pairs])
    enroll = [
        Utterance(f"{model}-{segment}", model, model_genders[model], audio_paths[segment])
        for model, segment in enroll_pairs
    ]
    test_genders = {segment: model_genders[model] for model, segment in pairs}
    test = [Utterance(segment, segment, test_genders[segment], audio_paths[segment]) for segment in test_segments]

    people = {model: model_rows[model][_MODEL_PIN_COLUMN] for model in models}
    people |= {segment: segment_rows[segment][_SEGMENT_PIN_COLUMN] for segment in test_segments}
    labels = _collect_labels(segments_by_model, segment_rows, model_rows)
    trials = build_trials([(model, segment, people[model] == people[segment]) for model, segment in pairs])
    background = _read_background(sre02_directory, switchboard_directory) if needs_background else []
    return Corpus(background, enroll, test, trials, people, labels)
