"""The caveats that a report discloses about an experiment's data: overlap between its sets, and skipped files."""

from collections.abc import Iterable
from pathlib import Path

from scubm_cli.corpora import checks
from scubm_cli.corpora.corpus import SETS
from scubm_cli.errors import ErrorCollector
from scubm_cli.io.archive import Archive
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.io.stamp import EXPERIMENT_STAMP_NAME, read_stamp
from scubm_cli.io.text import read_table
from scubm_cli.io.trials import read_trials


def find_overlap(experiment_directory: Path) -> list[str]:
    """Return one message for each overlap between the sets of `experiment_directory`.

    The recipe's stamp is preferred, since it needs no audio. Without one, the data directories are compared.
    """
    if stamp := read_stamp(experiment_directory / EXPERIMENT_STAMP_NAME):
        return stamp.shared_speakers + stamp.shared_recordings
    data_directory = experiment_directory / "data"
    ignored_errors = ErrorCollector()  # A report needs only scores, so the audio may have been deleted.
    sets = {
        name: read_data_directory(data_directory / name, [data_directory], ignored_errors)
        for name in SETS
        if (data_directory / name / "wav.scp").exists()
    }
    people_path = data_directory / "people"
    people = read_table(people_path, str) if people_path.exists() else {}
    trials_path = data_directory / "trials"
    trials = read_trials(trials_path) if checks.is_pair_protocol(sets) and trials_path.exists() else None
    return [*checks.find_shared_speakers(sets, people), *checks.find_shared_recordings(sets, trials)]


def list_skipped_files(experiment_directory: Path, steps: Iterable[Archive]) -> list[tuple[str, str]]:
    """Return (command, file and reason) for everything that prepare-data or --skip-bad in `steps` skipped."""
    rows = []
    if (path := experiment_directory / "data/skipped").is_file():
        lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
        rows += [("prepare-data", line) for line in lines if line]
    for step in steps:
        if step.origin.options.get("skip_bad"):
            archive = Archive(step.path)  # The file of `step` is closed.
            utterances = zip(archive.read_strings("skipped"), archive.read_strings("skipped_because"), strict=True)
            rows += [("--skip-bad", f"{name}: {reason}") for name, reason in utterances]
    return list(dict.fromkeys(rows))
