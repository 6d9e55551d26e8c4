"""Writes a corpus to the output directory of `prepare-data`, under the overwrite rule of `io/outputs.py`."""

import filecmp
import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from scubm_cli.corpora.corpus import LABEL_FILE_PATTERNS, SETS, Corpus
from scubm_cli.errors import InputError, format_examples
from scubm_cli.io.atomic import write_text
from scubm_cli.io.data_directory import LIST_NAMES, build_data_tables
from scubm_cli.io.outputs import MANIFEST_NAME, check_files_replaceable, create_output, record_outputs, remove_outputs
from scubm_cli.io.text import format_table
from scubm_cli.io.trials import iter_trial_text

log = logging.getLogger(__name__)

PAIR_MARKER_NAME = "utterance-pairs"
_MARKER_NAME = ".prepared"
# Each of these is either written or deleted. The other, optional lists (labels and `skipped`) affect no result,
# so the user's own can stay unless the corpus has one of the same name.
_STANDARD_LIST_NAMES = (
    *(f"{set_name}/{list_name}" for set_name in SETS for list_name in LIST_NAMES),
    "pairs",
    "trials",
    "people",
    "true_scales",
    PAIR_MARKER_NAME,
)
_ADAPT_LIST_NAMES = tuple(f"adapt/{list_name}" for list_name in LIST_NAMES)


def reserve_directory(directory: Path) -> None:
    """Mark a new or empty `directory` as the output of prepare-data, or check the lists of an earlier run.

    Raise InputError if it has another origin, or if a standard list in it was edited or added.
    """
    marker_path = directory / _MARKER_NAME
    if not marker_path.exists():
        if directory.exists() and any(not path.name.startswith(".") for path in directory.iterdir()):
            raise InputError(f"{directory} is not empty, and prepare-data did not make it. Name a new directory.")
        write_text(marker_path, "")
    if _has_recorded_lists(directory):
        _check_lists_replaceable(directory / name for name in _STANDARD_LIST_NAMES)


def write_corpus(directory: Path, corpus: Corpus) -> None:
    """Write the lists of `corpus` to `directory`, which `reserve_directory` has accepted.

    Unchanged lists keep their modification time. Obsolete lists are deleted, and the user's label files are kept.
    """
    contents = _format_lists(corpus)
    optional_names = sorted(contents.keys() - _STANDARD_LIST_NAMES)
    if _has_recorded_lists(directory):
        _check_lists_replaceable(directory / name for name in optional_names)
        _replace_lists(directory, contents)
    else:
        with _adopt_unrecorded_lists(directory, [*_STANDARD_LIST_NAMES, *optional_names]):
            _replace_lists(directory, contents)


def _has_recorded_lists(directory: Path) -> bool:
    """Return whether every list directory has a manifest. Release 0.3.0 wrote none."""
    return all((directory / name / MANIFEST_NAME).exists() for name in (".", *SETS))


def _check_lists_replaceable(paths: Iterable[Path]) -> None:
    try:
        check_files_replaceable(paths, "data list")
    except InputError as error:
        raise InputError(
            f"{error}\nTo use edited lists, copy {', '.join(SETS)}, trials and people to another directory, "
            "and pass that as the --corpus of the custom layout or recipe."
        ) from None


def _format_lists(corpus: Corpus) -> dict[str, Iterable[str]]:
    """Return the text of each list, in chunks, by its path relative to the output directory."""
    tables: dict[str, Mapping[str, str]] = {}
    for set_name, utterances in zip(SETS, (corpus.background, corpus.enroll, corpus.test), strict=True):
        tables |= {f"{set_name}/{name}": table for name, table in build_data_tables(utterances).items()}
    if corpus.adapt:
        tables |= {f"adapt/{name}": table for name, table in build_data_tables(corpus.adapt).items()}
    tables |= corpus.label_files
    tables |= {f"enroll/spk2{name}": table for name, table in corpus.labels.items()}
    if corpus.people:
        tables["people"] = corpus.people
    if corpus.true_scales:
        tables["true_scales"] = corpus.true_scales

    contents: dict[str, Iterable[str]] = {name: [format_table(table)] for name, table in tables.items()}
    # Scoring reads `pairs`, so that no label can reach it.
    contents["pairs"] = iter_trial_text(replace(corpus.trials, values=None))
    if corpus.trials.values is not None:
        contents["trials"] = iter_trial_text(corpus.trials)
    if corpus.is_utterance_pairs:
        contents[PAIR_MARKER_NAME] = ["The models are utterances of the test audio, so nothing may adapt to enroll.\n"]
    if corpus.skipped:
        skipped = sorted(corpus.skipped.items())
        contents["skipped"] = [_escape_unprintable(f"{path}: {reason}") + "\n" for path, reason in skipped]
    return contents


def _escape_unprintable(text: str) -> str:
    """Escape the line breaks and the non-UTF-8 bytes that a file name can contain."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _replace_lists(directory: Path, contents: Mapping[str, Iterable[str]]) -> None:
    for name, chunks in contents.items():
        with (
            create_output(directory / name, "data list", keep_same=True) as partial_path,
            partial_path.open("w", encoding="utf-8") as file,
        ):
            file.writelines(chunks)
    label_paths = [path for pattern in ("enroll/spk2*", *LABEL_FILE_PATTERNS) for path in directory.glob(pattern)]
    label_names = [str(path.relative_to(directory)) for path in label_paths if not path.is_symlink()]
    obsolete_names = {*_STANDARD_LIST_NAMES, *_ADAPT_LIST_NAMES, "skipped", *label_names} - contents.keys()
    remove_outputs([directory / name for name in obsolete_names], "data list")


@contextmanager
def _adopt_unrecorded_lists(directory: Path, names: Sequence[str]) -> Iterator[None]:
    """Record the lists `names` of release 0.3.0 as scubm's, and keep a backup of each that the block changes.

    Without digests, an edited list cannot be distinguished from an outdated one.
    """
    existing_names = [name for name in names if (directory / name).is_file()]
    if not existing_names:
        yield
        return
    backup_directory = Path(tempfile.mkdtemp(prefix="backup-", dir=directory))
    backup_paths = {name: backup_directory / name.replace("/", "-") for name in existing_names}
    for name, backup_path in backup_paths.items():
        shutil.copy2(directory / name, backup_path)
    record_outputs([directory / name for name in existing_names], "data list")
    try:
        yield
    finally:
        for name, backup_path in backup_paths.items():
            with suppress(FileNotFoundError):
                if filecmp.cmp(directory / name, backup_path, shallow=False):
                    backup_path.unlink()
        if changed_names := [name for name, backup_path in backup_paths.items() if backup_path.exists()]:
            log.warning(
                "Replaced lists with no recorded digest, which may contain edits: %s. Their backups are in %s.",
                format_examples(changed_names, len(changed_names)),
                backup_directory,
            )
        else:
            backup_directory.rmdir()
