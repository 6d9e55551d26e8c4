"""The report's files in an experiment directory, and the record that tells whether they are current."""

import glob
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io import outputs
from scubm_cli.io.archive import Archive

SUMMARY_PATH = "report/summary.txt"
_RECORD_PATH = "report/.written.json"
_RESULT_TABLE_PATTERNS = "results", "differences", "groups", "operating-points", "costs", "table-[1-7i]"
_OTHER_TABLE_NAMES = "corpus", "systems", "worst-trials", "skipped", "steps"
_COPY_TOLERANCE_SECONDS = 0.1


def _read_record(exp: Path) -> tuple[str | None, list[Path]]:
    """Return the digest of the last report's inputs, and the paths of its files."""
    try:
        record = json.loads((exp / _RECORD_PATH).read_bytes())
        return record["inputs"], [exp / name for name in record["files"]]
    except OSError, ValueError, KeyError, TypeError:
        return None, []


def adopt_unrecorded_report(exp: Path) -> None:
    """Add a report of release 0.3.0, whose record has names but no digests, to the manifests.

    That release wrote the record last, so a newer file has been edited. `cp -r` resets modification times in any
    order, so that release's archives count towards the cutoff too.
    """
    _, paths = _read_record(exp)
    if not paths or (exp / "report" / outputs.MANIFEST_NAME).exists():
        return
    cutoff = (exp / _RECORD_PATH).stat().st_mtime
    for path in exp.rglob("*.h5"):
        with suppress(InputError):
            if not Archive(path, shard=True).close().origin.source_digest:
                cutoff = max(cutoff, path.stat().st_mtime)
    cutoff += _COPY_TOLERANCE_SECONDS
    unedited = [path for path in paths if path.is_file() and path.stat().st_mtime <= cutoff]
    outputs.record_outputs([*unedited, exp / _RECORD_PATH], "report")


def check_report_replaceable(exp: Path, systems: Sequence[str] | None = None) -> None:
    """Raise InputError if a report on `systems`, or on any systems if None, could overwrite a user's file."""
    adopt_unrecorded_report(exp)
    system_patterns = ["*"] if systems is None else [glob.escape(name) for name in systems]
    figures = ["det", "scores", "tippett", "ece", "error-by-clusters"]
    figures += [f"{figure}-{system}" for figure in ("warps", "clusters") for system in system_patterns]
    patterns = ["report.html", "results.json", "det.png", SUMMARY_PATH, _RECORD_PATH]
    patterns += [f"report/{table}.csv" for table in (*_RESULT_TABLE_PATTERNS, *_OTHER_TABLE_NAMES)]
    patterns += [f"report/{table}.tex" for table in (*_RESULT_TABLE_PATTERNS, "tables")]
    patterns += [f"report/{figure}.{extension}" for figure in figures for extension in ("png", "pdf")]
    if (exp / "report").is_file():
        raise InputError(f"{exp / 'report'} is a file, but the report needs a directory there. Move it.")
    outputs.check_files_replaceable([path for pattern in patterns for path in exp.glob(pattern)], "report")


def is_report_current(exp: Path, input_digest: str) -> bool:
    """Return whether the last report was made from these inputs, and all of its files still exist."""
    recorded_digest, paths = _read_record(exp)
    return recorded_digest == input_digest and all(path.is_file() for path in paths)


def write_report(exp: Path, files: Mapping[str, bytes], input_digest: str) -> None:
    """Write `files`, keyed by path relative to `exp`, and delete the last report's other files unless edited."""
    paths = [exp / name for name in files]
    outputs.check_files_replaceable(paths, "report")
    obsolete = [path for path in _read_record(exp)[1] if path not in paths]
    outputs.remove_outputs([*obsolete, exp / _RECORD_PATH], "report")
    for name, content in files.items():
        outputs.write_output(exp / name, "report", content)
    record = {"inputs": input_digest, "files": list(files)}
    outputs.write_output(exp / _RECORD_PATH, "report", json.dumps(record).encode())
