"""The conditions of `--by`: each divides the trials into groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_examples
from scubm_cli.io.archive import Archive, is_hdf5
from scubm_cli.io.experiment import collect_lineage
from scubm_cli.io.scores import open_scores
from scubm_cli.io.text import parse_gender, parse_number, read_table
from scubm_cli.io.trials import Trials, find_indices
from scubm_cli.pipeline.score_table import ScoreTable

_DURATION_EDGES = 1, 2, 4, 8, 16, 32, 64  # Seconds.
_DURATION_LABELS = [
    f"<{_DURATION_EDGES[0]}s",
    *(f"{low}-{high}s" for low, high in pairwise(_DURATION_EDGES)),
    f"{_DURATION_EDGES[-1]}s+",
]
_DEFAULT_STEP_MS = 10.0  # Kaldi's frame shift, assumed for imported features.
# Where a label is searched for by name, in order.
_LABEL_LOCATIONS = ("test", "utt2"), ("enroll", "spk2"), ("test", "spk2"), ("enroll", "utt2")


@dataclass(frozen=True, eq=False)
class Condition:
    """The `labels` of a condition in display order, and each trial's index into them, (trial_count,)."""

    labels: list[str]
    label_indices: np.ndarray

    def split_trials(self) -> dict[str, np.ndarray]:
        """Return the trial indices of each label that has any. Together they take memory linear in the trial count."""
        order = np.argsort(self.label_indices, kind="stable")
        ends = np.cumsum(np.bincount(self.label_indices, minlength=len(self.labels)))
        groups = zip(self.labels, np.split(order, ends[:-1]), strict=True)
        return {label: indices for label, indices in groups if len(indices)}


def encode_condition(labels: Sequence[str] | np.ndarray, indices: np.ndarray | slice = slice(None)) -> Condition:
    """Return the condition whose per-trial labels are `labels[indices]`."""
    distinct_labels, label_indices = np.unique(labels, return_inverse=True)
    return Condition(distinct_labels.tolist(), label_indices[indices])


def build_groups(conditions: Mapping[str, Condition], qualify_names: bool) -> dict[str, np.ndarray]:
    """Return the trial indices of every label of `conditions`. With `qualify_names`, the keys are `CONDITION=LABEL`."""
    return {
        f"{name}={label}" if qualify_names else label: indices
        for name, condition in conditions.items()
        for label, indices in condition.split_trials().items()
    }


def find_label_file(name: str, data_directory: Path) -> Path | None:
    """Return the file that `--by name` refers to: a path, or a utt2* or spk2* file of `data_directory`'s sets."""
    candidates = [Path(name)]
    for set_name, prefix in _LABEL_LOCATIONS:
        candidates.append(data_directory / set_name / (name if name.startswith(("utt2", "spk2")) else prefix + name))
    if name.startswith("spk2"):  # A speaker label describes the model if both sets have it.
        candidates.insert(1, data_directory / "enroll" / name)
    return next(filter(Path.is_file, candidates), None)


def read_condition(name: str, table: ScoreTable, data_directory: Path) -> Condition:
    """Return the condition `name` of the trials in `table`. `data_directory` may hold `enroll` and `test` sets."""
    trials = table.layout.trials
    for column, labels in trials.conditions.items():
        if column.lower() == name.lower():
            return encode_condition(labels)
    if name == "duration" and (seconds := _read_speech_seconds(table.paths, trials)) is not None:
        return _bin_durations(seconds, trials.test_index)
    if name == "gender" and (table.layout.models.genders != "").all():
        return encode_condition(table.layout.models.genders, trials.model_index)
    if path := find_label_file({"duration": "utt2dur", "gender": "spk2gender"}.get(name, name), data_directory):
        return _read_label_file(path, trials)
    if name == "gender":
        raise InputError(f"{table.paths[0]} does not give every model's gender. Pass --by with a spk2gender file.")
    if name == "duration":
        raise InputError("--by duration needs a score archive, since text has no durations. Pass --by a utt2dur file.")
    choices = ", ".join(["duration", "gender", *trials.conditions])
    raise InputError(
        f"--by {name} matches nothing. Expected one of {choices}, the path of a file of `id label` lines, or the name "
        f"of a utt2* or spk2* file in {data_directory / 'enroll'} or {data_directory / 'test'}."
    )


def _bin_durations(seconds: np.ndarray, indices: np.ndarray) -> Condition:
    return Condition(_DURATION_LABELS, np.digitize(seconds, _DURATION_EDGES)[indices])


def _read_speech_seconds(score_paths: Sequence[Path], trials: Trials) -> np.ndarray | None:
    """Return each test's speech duration, (test_count,), from the first archive, or None if all files are text."""
    if (path := next(filter(is_hdf5, score_paths), None)) is None:
        return None
    lineage = collect_lineage([Archive(path, "scores")])
    settings = lineage[-1].meta.get("settings") or {}
    steps_ms = [float(value) for key, value in settings.items() if key.startswith("extract-feats --step-ms")]
    steps_ms += [step.meta["front_end"]["step_ms"] for step in lineage if step.meta.get("front_end")]
    scores = open_scores(path)
    frame_counts = scores.tests.frames[find_indices(trials.tests, scores.trials.tests)]
    # A fusion records its inputs' largest frame count, which is that of the smallest step.
    return frame_counts * min(steps_ms, default=_DEFAULT_STEP_MS) / 1000


def _read_label_file(path: Path, trials: Trials) -> Condition:
    """Read `id label` lines that cover every model or every test, directly or through the adjacent utt2spk."""
    parsers = {"spk2gender": parse_gender, "utt2dur": lambda text: str(parse_number(text))}
    labels = read_table(path, parsers.get(path.name, str))
    sides = [(trials.models, trials.model_index), (trials.tests, trials.test_index)]
    if path.parent.name == "test" or path.name == "utt2dur":
        sides.reverse()
    candidates = [labels]
    if (speakers_path := path.with_name("utt2spk")).is_file():
        candidates.append(_translate_labels(labels, read_table(speakers_path, str)))
    for names, indices in sides:
        for label_by_id in candidates:
            if label_by_id.keys() >= set(names):
                values = [label_by_id[name] for name in names]
                if path.name != "utt2dur":
                    return encode_condition(values, indices)
                if label_by_id is labels:
                    return _bin_durations(np.array(values, float), indices)
    missing = min(([name for name in names if name not in labels] for names, _ in sides), key=len)
    raise InputError(f"{path} must label every model or every test. It lacks {format_examples(missing)}.")


def _translate_labels(labels: Mapping[str, str], speaker_by_utterance: Mapping[str, str]) -> dict[str, str]:
    """Return speaker labels by utterance, and utterance labels by speaker. A speaker's labels are joined by "+"."""
    label_sets: dict[str, set[str]] = {}
    for utterance, speaker in speaker_by_utterance.items():
        if speaker in labels:
            label_sets[utterance] = {labels[speaker]}
        elif utterance in labels:
            label_sets.setdefault(speaker, set()).add(labels[utterance])
    return {name: "+".join(sorted(label_set)) for name, label_set in label_sets.items()}
