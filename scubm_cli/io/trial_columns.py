"""The role of each column of a trial list or score list: from an option, a header, or else the content.

A role is "model", "test", "label", "score", "-" for a skipped column, or the name of a condition.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from scubm_cli.errors import InputError, format_count
from scubm_cli.io.dialect import normalize_column_name
from scubm_cli.io.text import quote_text

SKIPPED = "-"
NONTARGET, TARGET, SPOOF = range(3)
_CLASS_BY_LABEL = (
    dict.fromkeys(("target", "tgt", "tar", "true", "1"), TARGET)
    | dict.fromkeys(("nontarget", "non-target", "non_target", "impostor", "imposter", "imp", "non"), NONTARGET)
    | {"false": NONTARGET, "0": NONTARGET, "spoof": SPOOF}
)
# Normalised header names by role. The second group applies only if the header has no name of the first.
_HEADER_NAMES = {
    "model": (
        "model enroll enrol enrollment enrolment enrollmodel enrollutt enrollwav enrollfile reference",
        "speaker spk claimedspeaker targetspeaker ref utt1 utterance1 file1 path1 wav1 audio1",
    ),
    "test": (
        "test segment testsegment testutt testutterance testwav testfile evaluationfile probe",
        "utterance utt file filename seg query com utt2 utterance2 file2 path2 wav2 audio2",
    ),
    "label": ("label targettype istarget asvlabel", "key target trialtype type truth groundtruth class answer same"),
    "score": ("score llr asvscore", "scores similarity cosine loglikelihoodratio"),
}
ROLES = tuple(_HEADER_NAMES)
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_INTEGER_PATTERN = re.compile(r"[-+]?\d+")
_ONLY_LABELS_RANK = 2


def parse_label(token: str) -> int:
    """Return TARGET, NONTARGET or SPOOF."""
    if token.lower() not in _CLASS_BY_LABEL:
        raise InputError(f"the label {quote_text(token)} is not target or nontarget (or tgt, imp, 1, 0)")
    return _CLASS_BY_LABEL[token.lower()]


def _find_named_columns(header: Sequence[str], role: str) -> list[int]:
    names = [normalize_column_name(name) for name in header]
    for synonyms in _HEADER_NAMES[role]:
        if indices := [index for index, name in enumerate(names) if name in synonyms.split()]:
            return indices
    return []


def is_trial_header(fields: Sequence[str]) -> bool:
    """Return whether `fields` names the columns of at least two roles, and has no score or non-target label."""
    has_value = any(_NUMBER_PATTERN.fullmatch(field) or _CLASS_BY_LABEL.get(field) == NONTARGET for field in fields)
    return not has_value and sum(bool(_find_named_columns(fields, role)) for role in ROLES) >= 2


def parse_roles(columns: str, option: str, required_roles: Sequence[str]) -> list[str]:
    """Return the roles in `columns`, the comma-separated value of `option`."""
    roles = [role.strip() for role in columns.split(",")]
    named_roles = [role for role in roles if role != SKIPPED]
    if "" in roles or len(set(named_roles)) < len(named_roles) or not set(required_roles) <= set(roles):
        raise InputError(
            f"{option} is {quote_text(columns)}, expected distinct, comma-separated names that include "
            f"{', '.join(required_roles)}. Use - for a column to skip, and any other name for a condition."
        )
    return roles


def _build_ambiguity_error(path: Path, reason: str, option: str) -> InputError:
    examples = "model,test,score or score,model,test" if "score" in option else "model,test,label or label,model,test"
    return InputError(
        f"{path} is ambiguous: {reason}. Name its columns with eval-det's {option}, as in {examples} "
        "(- skips a column). A header line with these names settles it for every command."
    )


def _select_column(path: Path, ranks: Mapping[int, int], role: str, option: str) -> int:
    """Return the column index with the highest rank, or the last one if all ranks are 0. A tie is an error."""
    best_rank = max(ranks.values())
    indices = [index for index, rank in ranks.items() if rank == best_rank]
    if len(indices) > 1 and best_rank:
        raise _build_ambiguity_error(path, f"column {indices[0] + 1} or {indices[-1] + 1} may be the {role}", option)
    return indices[-1]


def read_header_roles(path: Path, header: Sequence[str], option: str) -> list[str]:
    """Return the role of each column of `header`. A column with any other name is a condition."""
    roles = [name if name and header.count(name) == 1 else SKIPPED for name in header]
    for role in ROLES:
        if indices := _find_named_columns(header, role):
            roles[_select_column(path, dict.fromkeys(indices, 1), role, option)] = role
    for role in ("model", "test"):
        if role not in roles:
            raise _build_ambiguity_error(path, f"its header {quote_text(' '.join(header))} names no {role}", option)
    return roles


def _rank_label_column(tokens: Collection[str], is_last: bool) -> int:
    """Return the strength of the evidence that the distinct `tokens` are labels. Ids can be 0 and 1, so words win."""
    labels = [token for token in tokens if token.lower() in _CLASS_BY_LABEL]
    word_count = sum(not label.isdigit() for label in labels)
    if len(labels) == len(tokens):
        return _ONLY_LABELS_RANK + 2 * bool(word_count)
    if is_last and 2 * word_count >= len(tokens):
        return _ONLY_LABELS_RANK + 1  # Labels with a misspelling, which the parser will report.
    return int(is_last and bool(labels)) or int(2 * len(labels) >= len(tokens))


def _rank_score_column(tokens: Collection[str]) -> int:
    """Return 2 if most `tokens` are numbers and some are not integers, 1 if they are integers, like ids, or else 0."""
    numbers = list(filter(_NUMBER_PATTERN.fullmatch, tokens))
    if 2 * len(numbers) < len(tokens):
        return 0
    return 1 if all(map(_INTEGER_PATTERN.fullmatch, numbers)) else 2


def _list_value_columns(column_count: int) -> Sequence[int]:
    """Return the indices at which a label or score may be. No toolkit writes one between the two ids."""
    return (0, 2) if column_count == 3 else range(column_count)


def _assign_id_roles(column_count: int, role_by_index: Mapping[int, str]) -> list[str]:
    """Return all roles: the first two columns that are not in `role_by_index` are the model and the test."""
    id_roles = iter(("model", "test"))
    return [role_by_index.get(index) or next(id_roles, SKIPPED) for index in range(column_count)]


def infer_trial_roles(path: Path, columns: Sequence[Collection[str]], option: str) -> list[str]:
    """Return the roles of a trial list with no header, from the distinct tokens of each of its `columns`."""
    if len(columns) <= 2:
        return ["model", "test"][: len(columns)]
    last_index = len(columns) - 1
    ranks = {
        index: _rank_label_column(columns[index], index == last_index) for index in _list_value_columns(len(columns))
    }
    return _assign_id_roles(len(columns), {_select_column(path, ranks, "label", option): "label"})


def infer_score_roles(path: Path, columns: Sequence[Sequence[str]], option: str) -> list[str]:
    """Return the roles of a score list with no header, from the first tokens of each of its `columns`."""
    if len(columns) <= 2:
        return ["model", "test"][: len(columns)]
    score_ranks = {index: _rank_score_column(columns[index]) for index in _list_value_columns(len(columns))}
    score_index = _select_column(path, score_ranks, "score", option)
    role_by_index = {score_index: "score"}
    if len(columns) > 3:
        label_ranks = {
            index: _rank_label_column(set(tokens), is_last=index >= 2)
            for index, tokens in enumerate(columns)
            if index != score_index
        }
        if max(label_ranks.values()) >= _ONLY_LABELS_RANK:
            role_by_index[_select_column(path, label_ranks, "label", option)] = "label"
    roles = _assign_id_roles(len(columns), role_by_index)
    if any(role == SKIPPED and score_ranks[index] for index, role in enumerate(roles)):
        raise _build_ambiguity_error(path, f"it has {format_count(len(roles), 'column')}, several of numbers", option)
    return roles
