"""Trial lists and score lists."""

import re

import pytest

from scubm_cli import limits
from scubm_cli.errors import InputError
from scubm_cli.io.trials import iter_trial_text, read_trials
from tests.helpers import run_expecting_error
from tests.io.list_samples import TRIALS, add_formatting_noise, write_list


def normalize_trials(text):
    return "".join(iter_trial_text(read_trials(write_list(text))))


@pytest.mark.parametrize(
    "text",
    [
        add_formatting_noise(TRIALS),
        TRIALS + "m1 u1 target\n",
        TRIALS.replace("\n", "\r"),
        "m1 u1 tgt\nm1 u2 imp\nmé u1 IMP\n",
        "m1 u1 1\nm1 u2 0\nmé u1 0\n",
        "m1 u1 TARGET\nm1 u2 Non-target\nmé u1 NONTARGET\n",
        "1 m1 u1\n0 m1 u2\n0 mé u1\n",
    ],
)
def test_equivalent_trial_formats_give_the_same_trials(text):
    assert normalize_trials(text) == TRIALS


def test_models_named_like_labels_stay_models():
    assert normalize_trials("0 a target\n1 a nontarget\n") == "0 a target\n1 a nontarget\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b target\n\na c maybe\n", "line 3: the label 'maybe'"),
        ("0 b target\n1 c maybe\n", "line 2: the label 'maybe'"),
        ("a b target\n\na c imp\na b imp\n", "lines 1 and 4 disagree"),
        ("a b target\na c\na d e target\n", "line 2: expected"),
        ("\n \n", "is empty"),
        (TRIALS.encode("utf-16"), "not UTF-8"),
        ("a" * 200_000, "a line of over"),
        ("a" * 501 + " b target\n", "over the limit"),
    ],
    ids=range(8),
)
def test_invalid_trials_name_their_line(text, message):
    with pytest.raises(InputError, match=message):
        read_trials(write_list(text))


def test_too_many_trials_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "TRIALS", 2)
    with pytest.raises(InputError, match="over the limit of 2 trials"):
        read_trials(write_list(TRIALS))


@pytest.mark.parametrize(
    ("trials", "scores", "message"),
    [
        (TRIALS, "m1 u1 1\nm1 u2 nan\n", "line 2: the score 'nan'"),
        (TRIALS, "m1 u1 1,500\n", "line 1: the score '1,500' is ambiguous"),
        (TRIALS, "", "is empty"),
        (TRIALS, "m1 u1 1\nmé u2 3\n", "no score for 2 trials: mé u1, m1 u2"),
        ("m1 u1 target\n", "m1 u1 1\n", "1 targets? and 0 non-targets"),
        ("m1 u1\n", "m1 u1 1\n", "line 1: expected"),
    ],
    ids=range(6),
)
def test_eval_det_rejects_invalid_lists(trials, scores, message):
    assert re.search(
        message, run_expecting_error("eval-det", write_list(trials, "trials"), write_list(scores, "scores"))
    )
