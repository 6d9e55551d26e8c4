"""Trial lists and score lists, in the layouts of Kaldi, VoxCeleb, NIST and others."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io import trial_columns
from scubm_cli.io.table import EncodedColumn, ScoreColumn, TableReader
from scubm_cli.io.text import quote_text

_LINES_PER_BLOCK = 100_000


@dataclass(frozen=True, eq=False)
class Trials:
    """Distinct (model, test) pairs, sorted by test and then by model."""

    models: list[str]  # Sorted model ids.
    tests: list[str]  # Sorted test ids.
    model_index: np.ndarray  # (trial_count,) indices into `models`.
    test_index: np.ndarray  # (trial_count,) indices into `tests`.
    values: np.ndarray | None = None  # (trial_count,) scores, or booleans that are True for targets.
    conditions: Mapping[str, np.ndarray] = field(default_factory=dict)  # Column name to (trial_count,) strings.
    labels: np.ndarray | None = None  # (trial_count,) booleans, True for targets, of a score list that has labels.
    spoof_count: int = 0  # The number of spoofed trials that the list also had, which are left out.

    def __len__(self) -> int:
        return len(self.model_index)

    def format_trial(self, trial_index: int) -> str:
        """Return "model test" for the trial at `trial_index`."""
        return f"{self.models[self.model_index[trial_index]]} {self.tests[self.test_index[trial_index]]}"

    def select_trials(self, selection: np.ndarray) -> Trials:
        """Return the trials at `selection`, a mask or ascending indices, without the ids that they do not use."""
        model_indices, model_index = np.unique(self.model_index[selection], return_inverse=True)
        test_indices, test_index = np.unique(self.test_index[selection], return_inverse=True)
        return replace(
            _select_rows(self, selection),
            models=[self.models[index] for index in model_indices],
            tests=[self.tests[index] for index in test_indices],
            model_index=model_index.astype(np.int32),
            test_index=test_index.astype(np.int32),
        )

    def find_in(self, other: Trials, source: object) -> np.ndarray | slice:
        """Return the (trial_count,) indices of these trials in `other`, or a full slice if the trials are equal.

        Raise InputError if `other`, the scores that were read from `source`, lacks any of them.
        """
        if (
            self.models == other.models
            and self.tests == other.tests
            and np.array_equal(self.model_index, other.model_index)
            and np.array_equal(self.test_index, other.test_index)
        ):
            return slice(None)
        model_indices = find_indices(self.models, other.models)[self.model_index]
        test_indices = find_indices(self.tests, other.tests)[self.test_index]
        query_keys = _compute_sort_keys(model_indices, test_indices, len(other.models))
        query_keys[(model_indices < 0) | (test_indices < 0)] = -1
        other_keys = _compute_sort_keys(other.model_index, other.test_index, len(other.models))
        trial_indices = np.searchsorted(other_keys, query_keys)
        matched_keys = np.append(other_keys, -2)[trial_indices]  # An index past the end matches no query key.
        missing_indices = np.flatnonzero(matched_keys != query_keys)
        if len(missing_indices):
            examples = format_examples([self.format_trial(index) for index in missing_indices[:4]])
            missing_count = format_count(len(missing_indices), "trial")
            raise InputError(f"{source} has no score for {missing_count}: {examples}. Score this trial list.")
        return trial_indices


def _compute_sort_keys(model_indices: np.ndarray, test_indices: np.ndarray, model_count: int) -> np.ndarray:
    """Return one int64 per trial, which orders the trials by test and then by model."""
    return test_indices.astype(np.int64) * model_count + model_indices


def find_indices(names: Sequence[str], reference_names: Sequence[str]) -> np.ndarray:
    """Return the (len(names),) int64 index of each name in `reference_names`, or -1 where it is absent."""
    index_by_name = {name: index for index, name in enumerate(reference_names)}
    return np.array([index_by_name.get(name, -1) for name in names], np.int64)


def _select_rows(trials: Trials, rows: np.ndarray) -> Trials:
    """Return `trials` with every per-trial array indexed by `rows`."""
    return replace(
        trials,
        model_index=trials.model_index[rows],
        test_index=trials.test_index[rows],
        values=None if trials.values is None else trials.values[rows],
        labels=None if trials.labels is None else trials.labels[rows],
        conditions={name: values[rows] for name, values in trials.conditions.items()},
    )


def _sort_trials(rows: Trials, locate_rows: Callable[[int, int], str]) -> Trials:
    """Sort `rows` and drop exact duplicates. If two rows of a trial differ, raise InputError with `locate_rows`."""
    keys = _compute_sort_keys(rows.model_index, rows.test_index, len(rows.models))
    order = np.argsort(keys)
    duplicates = np.flatnonzero(np.diff(keys[order]) == 0)  # Indices into `order` whose successor is the same trial.
    for values in (rows.values, rows.labels, *rows.conditions.values()):
        if values is None:
            continue
        conflicts = duplicates[values[order[duplicates]] != values[order[duplicates + 1]]]
        if len(conflicts):
            first_row, second_row = sorted(order[conflicts[0] : conflicts[0] + 2])
            raise InputError(
                f"{locate_rows(first_row, second_row)} disagree about the trial {rows.format_trial(first_row)}. "
                "Remove one, or give them distinct ids."
            )
    return _select_rows(rows, np.delete(order, duplicates))


def _read_declared_roles(
    reader: TableReader, columns: str | None, option: str, required_roles: Sequence[str]
) -> list[str] | None:
    """Return the roles that `columns` or else the header gives, or None if there is neither."""
    if columns is None:
        header = reader.dialect.header
        return trial_columns.read_header_roles(reader.path, header, option) if header else None
    roles = trial_columns.parse_roles(columns, option, required_roles)
    if len(roles) != reader.dialect.column_count:
        raise InputError(
            f"{option} names {format_count(len(roles), 'column')}, but {reader.path} has "
            f"{reader.dialect.column_count}. Use - for a column to skip."
        )
    return roles


def _check_roles(reader: TableReader, roles: Sequence[str], required_roles: Sequence[str], row: Sequence[str]) -> None:
    """Raise InputError if `roles` lacks any of `required_roles`. `row` has the fields of the first row."""
    if missing_roles := [role for role in required_roles if role not in roles]:
        actual = quote_text(" ".join(reader.dialect.header or row))
        raise reader.build_row_error(
            0, f"expected '{reader.line_format}', found no {missing_roles[0]} in the columns {actual}"
        )


def _assemble_trials(reader: TableReader, columns: Mapping[str, EncodedColumn], scores: np.ndarray | None) -> Trials:
    """Return the bona fide trials of the `columns`, by role. The values are `scores`, or else the labels."""
    model_ids, model_indices = columns["model"].parse_ids()
    test_ids, test_indices = columns["test"].parse_ids()
    classes = None
    if "label" in columns:
        classes = columns["label"].parse_values(lambda token: np.int8(trial_columns.parse_label(token)))
    conditions = {
        name: column.parse_values(str)
        for name, column in columns.items()
        if name not in (*trial_columns.ROLES, trial_columns.SKIPPED)
        and (name != "side" or len(column.code_by_token) > 1)  # NIST's side is "a" throughout for mono audio.
    }
    trials = _sort_trials(
        Trials(model_ids, test_ids, model_indices, test_indices, scores, conditions, classes),
        lambda *rows: f"{reader.path}, lines {' and '.join(str(reader.get_line_number(row)) for row in rows)}",
    )
    if trials.labels is None:
        return trials
    is_bona_fide = trials.labels != trial_columns.SPOOF
    if not is_bona_fide.any():
        raise InputError(f"{reader.path} has only spoofed trials. It needs target and non-target trials.")
    is_target = trials.labels == trial_columns.TARGET
    trials = replace(trials, values=is_target, labels=None) if scores is None else replace(trials, labels=is_target)
    if is_bona_fide.all():
        return trials
    return replace(trials.select_trials(is_bona_fide), spoof_count=int((~is_bona_fide).sum()))


def read_trials(path: Path, need_labels: bool = False, columns: str | None = None) -> Trials:
    """Read a trial list, such as lines of `model test [label]` or VoxCeleb's `label model test`.

    The values are True for targets. They are None for a list without labels, which `need_labels` makes an error.
    `columns` gives the roles, as in "label,model,test", where "-" skips a column and any other name is a condition.
    By default they come from the header, or else from the content.
    """
    option = "--trial-columns"
    required_roles = ["model", "test", "label"] if need_labels else ["model", "test"]
    reader = TableReader(path, trial_columns.is_trial_header, "model test target|nontarget")
    encoded_columns = [EncodedColumn(reader.build_row_error) for _ in range(reader.dialect.column_count)]
    for block in reader.iter_column_blocks():
        for column, tokens in zip(encoded_columns, block, strict=True):
            column.extend(tokens)
    distinct_tokens = [column.code_by_token for column in encoded_columns]
    roles = _read_declared_roles(reader, columns, option, required_roles)
    roles = roles or trial_columns.infer_trial_roles(path, distinct_tokens, option)
    _check_roles(reader, roles, required_roles, [next(iter(tokens)) for tokens in distinct_tokens])
    return _assemble_trials(reader, dict(zip(roles, encoded_columns, strict=True)), None)


def read_score_list(path: Path, columns: str | None = None) -> Trials:
    """Read a score list, such as lines of `model test score [label]` or VoxSRC's `score model test`.

    The values are finite float64 scores, and `labels` is set if there is a label column. `columns` is as in
    `read_trials`, with the role "score".
    """
    option = "--score-columns"
    required_roles = ["model", "test", "score"]
    reader = TableReader(path, trial_columns.is_trial_header, "model test score")
    blocks = reader.iter_column_blocks()
    first_block = next(blocks)
    roles = _read_declared_roles(reader, columns, option, required_roles)
    roles = roles or trial_columns.infer_score_roles(path, first_block, option)
    _check_roles(reader, roles, required_roles, [tokens[0] for tokens in first_block])
    score_column = ScoreColumn(reader.build_row_error)
    encoded_columns = {
        role: EncodedColumn(reader.build_row_error) for role in roles if role not in ("score", trial_columns.SKIPPED)
    }
    for block in chain([first_block], blocks):
        score_column.extend(block[roles.index("score")])
        for role, column in encoded_columns.items():
            column.extend(block[roles.index(role)])
    return _assemble_trials(reader, encoded_columns, score_column.get_values())


def build_trials(rows: Sequence[tuple[str, str, bool]]) -> Trials:
    """Return labelled trials from `rows` of (model id, test id, is_target)."""
    if not rows:
        raise InputError("The corpus gives no trials.")

    def encode_ids(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
        column = EncodedColumn(lambda row_index, message: InputError(f"In the corpus's trials, {message}."))
        column.extend(names)
        return column.parse_ids()

    model_names, test_names, is_target = zip(*rows, strict=True)
    model_ids, model_indices = encode_ids(model_names)
    test_ids, test_indices = encode_ids(test_names)
    unsorted_trials = Trials(model_ids, test_ids, model_indices, test_indices, np.array(is_target, bool))
    return _sort_trials(unsorted_trials, lambda *rows: "Two lines of the corpus's key")


def iter_trial_text(trials: Trials) -> Iterator[str]:
    """Yield blocks of `model test [target|nontarget]` lines, sorted by model and then by test.

    Labelled trials with conditions are written as tab-separated values with a header.
    """
    order = np.argsort(trials.model_index, kind="stable")
    model_ids = np.array(trials.models, object)
    test_ids = np.array(trials.tests, object)
    label_names = np.array(["nontarget", "target"], object)
    has_conditions = bool(trials.conditions) and trials.values is not None
    if has_conditions:
        yield _format_tsv([("model", "test", "label", *trials.conditions)])
    for rows in np.array_split(order, len(order) // _LINES_PER_BLOCK + 1):
        columns = [model_ids[trials.model_index[rows]], test_ids[trials.test_index[rows]]]
        if trials.values is not None:
            columns.append(label_names[trials.values[rows].astype(int)])
        if has_conditions:
            yield _format_tsv(zip(*columns, *(values[rows] for values in trials.conditions.values()), strict=True))
        else:
            yield "\n".join([*map(" ".join, zip(*columns, strict=True)), ""])


def _format_tsv(rows: Iterable[Iterable[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(rows)
    return buffer.getvalue()
