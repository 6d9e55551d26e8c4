"""Records the settings of the system behind a score archive, and compares them with a calibration's inputs.

`settings` maps readable names to values. It holds nothing that depends on the speakers, so that a system has the
same settings on a development set and on an evaluation set.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.io.archive import Archive, is_hdf5

Settings = dict[str, str]
_MIN_MISMATCH_RATIO = 4.0  # Interquartile ranges that differ by this factor indicate different systems.
_MAX_MATCH_RATIO = 2.0
_MIN_TRIALS_FOR_SCALE = 30


def format_options(command: str, options: dict[str, Any]) -> Settings:
    """Return `options` as settings with names such as `map-adapt --relevance`."""
    return {f"{command} --{name.replace('_', '-')}": str(value) for name, value in options.items()}


def describe_background(ubm_archive: Archive) -> Settings:
    """Return the settings of the UBM set in `ubm_archive` and of its front end."""
    meta = ubm_archive.meta
    if meta["route"] != "all":
        ubm_description = f"one UBM for each {meta['route']}"
    elif len(meta.get("parts", [])) > 1:
        ubm_description = "one UBM pooled from both genders"
    else:
        ubm_description = "one UBM"
    return {
        "features": f"{'extracted' if meta['front_end'] else 'imported'}, {meta['dim']}-dimensional",
        **format_options("extract-feats", meta["front_end"] or {}),
        "background": ubm_description,
        "UBM component count": str(ubm_archive.get_shape("means")[1]),
        **meta.get("settings", {}),
    }


def read_score_meta(path: Path) -> dict[str, Any]:
    """Return the metadata of a score archive, or an empty dictionary for a text file."""
    return Archive(path, "scores").close().meta if is_hdf5(path) else {}


def read_frame_shift(paths: Sequence[Path]) -> float:
    """Return the shortest frame shift, in seconds, of the systems behind the score files at `paths`.

    It is the front end's default if no file records one, as for imported features.
    """
    shifts_ms = [
        float(value)
        for path in paths
        for name, value in (read_score_meta(path).get("settings") or {}).items()
        if name.startswith("extract-feats --step-ms")
    ]
    return min(shifts_ms, default=FrontEnd.step_ms) / 1000


def combine_settings(paths: Sequence[Path], operation: str) -> Settings | None:
    """Return the settings of scores that `operation` computed from `paths`, or None if an input has none."""
    combined = {"last step": operation, "input count": str(len(paths))}
    for number, path in enumerate(paths, 1):
        if not (settings := read_score_meta(path).get("settings")):
            return None
        combined |= {f"{name} of input {number}": value for name, value in settings.items()}
    return combined


@dataclass(frozen=True)
class SystemRecord:
    """The properties that identify the system behind one score file.

    `signature` is the digest of its settings, and `quartiles` are those of its scores. Text files and archives of
    release 0.3.0 leave some fields None.
    """

    file_stem: str
    file_id: str
    signature: str | None
    settings: Settings | None = None
    ubm_set_id: str | None = None
    quartiles: list[float] | None = None

    @property
    def interquartile_range(self) -> float:
        """The spread of the scores, or 0 if it is unknown."""
        return self.quartiles[2] - self.quartiles[0] if self.quartiles else 0.0


def _compute_quartiles(scores: np.ndarray) -> list[float] | None:
    if len(scores) < _MIN_TRIALS_FOR_SCALE:
        return None
    return np.quantile(scores, [0.25, 0.5, 0.75]).tolist()


def describe_inputs(paths: Sequence[Path], scores: np.ndarray) -> list[dict[str, Any]]:
    """Return the metadata that a calibration stores for each of `paths`. `scores` is (trial_count, system_count)."""
    return [
        {
            "settings": meta.get("settings"),
            "background_id": meta.get("background"),
            "quartiles": _compute_quartiles(system_scores),
        }
        for meta, system_scores in zip(map(read_score_meta, paths), scores.T, strict=True)
    ]


def build_records(
    sources: dict[str, dict[str, str]], signatures: Sequence[str | None], descriptions: list[dict[str, Any]] | None
) -> list[SystemRecord]:
    """Return a record for each input score file of a step.

    `sources` is the step's `Provenance.inputs`, `signatures` has each file's settings digest, and `descriptions` is
    the result of `describe_inputs`, if it was stored.
    """
    records = []
    for index, signature in enumerate(signatures):
        source = sources[f"scores.{index}"]
        description = descriptions[index] if descriptions else {}
        record = SystemRecord(
            file_stem=Path(source["path"]).stem,
            file_id=source["id"],
            signature=signature,
            settings=description.get("settings"),
            ubm_set_id=description.get("background_id"),
            quartiles=description.get("quartiles"),
        )
        records.append(record)
    return records


def _list_differences(actual: SystemRecord, expected: SystemRecord) -> list[str]:
    if actual.settings and expected.settings:
        return [
            f"{name} is {actual.settings[name]}, expected {value}"
            for name, value in expected.settings.items()
            if actual.settings.get(name, value) != value
        ]
    if actual.signature and expected.signature and actual.signature != expected.signature:
        return [f"the settings digest is {actual.signature}, expected {expected.signature}"]
    return []


def _has_same_quartiles(first: SystemRecord, second: SystemRecord) -> bool:
    if not first.quartiles or not second.quartiles:
        return False
    return np.allclose(first.quartiles, second.quartiles, rtol=0, atol=1e-4 * second.interquartile_range)


# Ordered from the strongest evidence. These may all differ between data sets, so only a match is informative.
_IDENTITY_TESTS: dict[str, Callable[[SystemRecord, SystemRecord], bool]] = {
    "content": lambda first, second: first.file_id == second.file_id,
    "score distribution": _has_same_quartiles,
    "UBM set": lambda first, second: bool(first.ubm_set_id) and first.ubm_set_id == second.ubm_set_id,
    "file name": lambda first, second: first.file_stem == second.file_stem,
}


def _compute_scale_ratio(first: SystemRecord, second: SystemRecord) -> float:
    """Return the larger interquartile range over the smaller, or NaN if either is unknown."""
    smaller, larger = sorted([first.interquartile_range, second.interquartile_range])
    return larger / smaller if smaller else math.nan


def _find_swap_evidence(actual: SystemRecord, expected: SystemRecord, other: SystemRecord) -> str | None:
    """Return the property that `actual` shares with `other` and not with `expected`, if any."""
    if _list_differences(actual, other):
        return None
    for name, matches in _IDENTITY_TESTS.items():
        if matches(actual, expected) != matches(actual, other):
            return name if matches(actual, other) else None
    if (
        _compute_scale_ratio(actual, expected) > _MIN_MISMATCH_RATIO
        and _compute_scale_ratio(actual, other) < _MAX_MATCH_RATIO
    ):
        return "score scale"
    return None


def check_same_systems(
    paths: Sequence[Path], actual: Sequence[SystemRecord], expected: Sequence[SystemRecord], calibration_path: Path
) -> None:
    """Require that `paths`, which `actual` describes, are the `expected` systems of a calibration, in order."""
    for index, (path, record) in enumerate(zip(paths, actual, strict=True)):
        if differences := _list_differences(record, expected[index]):
            raise InputError(
                f"{path} comes from other settings than input {index + 1} of {calibration_path}: "
                f"{'; '.join(differences)}. Check the order, or fit a calibration on this system."
            )
        for number, other in enumerate(expected, 1):
            if evidence := _find_swap_evidence(record, expected[index], other):
                raise InputError(
                    f"{path} is given as input {index + 1} of {calibration_path}, but has the {evidence} of "
                    f"input {number}. Check the order: it was fitted on "
                    f"{', '.join(system.file_stem for system in expected)}."
                )
