"""NIST SRE 2001 as the SD+SI paper uses it, with the development speakers as background."""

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
from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.trials import build_trials

_EXPECTED_COUNTS = 174, 2038, 22_418  # Models, segments and trials.


@dataclass(frozen=True)
class Sre01Config:
    """The options of prepare-data for SRE 2001. `development` and `index` are searched for if they are None."""

    development: Path | None = None  # The directory of development speakers.
    index: Path | None = None  # Lines of a segment and its models.
    key: Path | None = None  # Required. Lines that start with a segment.
    key_column: int | None = None  # Required. The 1-based column of `key` that has the true speaker.


def read_sre01(directory: Path, config: Sre01Config, needs_background: bool = True) -> Corpus:
    """Read the SRE 2001 discs under `directory`. Without `needs_background`, the development speakers are not read."""
    if not (config.key and config.key_column):
        raise InputError(
            "SRE 2001 needs --key FILE, and --key-column N to say which column has each segment's true speaker."
        )
    development_directory = config.development or find_subdirectory(directory, "dev.*")
    if needs_background and not development_directory:
        raise InputError(f"{directory} has no directory of development speakers. Name it with --development.")
    files = LdcFileIndex(directory, [development_directory] if development_directory else [])

    index_remedy = "Name the trial index with --index."
    index_paths = [config.index] if config.index else files.find_files("detect1.ndx", index_remedy)
    index_rows = read_rows(index_paths, 2)
    if not index_rows:
        raise InputError(f"The trial index {index_paths[0]} is empty. Copy it again.")
    pairs = sorted(
        {(parse_segment_name(model), parse_segment_name(row[0])) for row in index_rows for model in row[1:] if model}
    )
    models, segments = list_trial_ids(pairs, "SRE 2001", _EXPECTED_COUNTS)

    key_rows = map_rows_by_id(read_rows([config.key], config.key_column), segments, config.key)
    audio_paths = files.find_audio_paths(models + segments)
    people = {model: model for model in models}
    people |= {segment: parse_segment_name(key_rows[segment][config.key_column - 1]) for segment in segments}
    if not any(people[segment] == model for model, segment in pairs):
        raise InputError(f"Column {config.key_column} of {config.key} names none of the models. Check --key-column.")

    def build_utterance(name: str) -> Utterance:
        return Utterance(name, name, parse_directory_gender(Path(audio_paths[name])), audio_paths[name])

    background: list[Utterance] = []
    if needs_background and development_directory:
        background_directory = find_subdirectory(development_directory, "train") or development_directory
        background = LdcFileIndex(background_directory).list_gendered_utterances("dev-")
    return Corpus(
        background=background,
        enroll=[build_utterance(model) for model in models],
        test=[build_utterance(segment) for segment in segments],
        trials=build_trials([(model, segment, people[segment] == model) for model, segment in pairs]),
        people=people,
    )
