"""The layouts and dialects of trial lists, score lists and `id value` tables."""

import gzip
import os
from pathlib import Path

import pytest

from scubm_cli import limits
from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.io.text import parse_gender, read_table
from scubm_cli.io.trials import iter_trial_text, read_score_list, read_trials
from tests.io.list_samples import write_list

ROWS = [("m1", "x1", 0.8, True), ("m2", "x1", -0.1, False), ("m1", "x2", 0.4, False), ("m2", "x2", 12.5, True)]


def write_rows(preamble, template):
    lines = [
        template.format(
            model=model,
            test=test,
            score=score,
            comma_score=str(score).replace(".", ","),
            digit=int(is_target),
            label="target" if is_target else "nontarget",
        )
        for model, test, score, is_target in ROWS
    ]
    return write_list(preamble + "\n".join(lines))


def get_values(trials):
    return {trials.format_trial(index): value for index, value in enumerate(trials.values.tolist())}


@pytest.mark.parametrize(
    ("preamble", "template", "has_labels"),
    [
        ("", "{score} {model} {test}", False),
        ("", "{model} {test} {score} {label}", True),
        ("", "{model} {test} {digit} {score}", True),
        ("", "{model} {test} bonafide {label} {score}", True),
        ("modelid\tsegmentid\tside\tLLR\n", "{model}\t{test}\ta\t{score}", False),
        ("Model;Test;Score\n", "{model};{test};{comma_score}", False),
        ("My scores,,\n,,\nScore,Test ID,Model ID\n", '"{comma_score}",{test},{model}', False),
        ("My scores;;\n", "{model};{test};{comma_score};", False),
        ("Scores of 8 January\n\nmodel test score\n", "{model} {test} {score}", False),
        ("# test model score\n", "{test} {model} {score}\n# A comment.", False),
        ("", "{model}, {test}, {score}", False),
        ("", '"{model}" "{test}" {score}', False),
        ("", "{model}\t{test}\t{comma_score}", False),
        (",model,test,score\n", "7,{model},{test},{score}", False),
    ],
)
def test_score_layouts_give_the_same_scores(preamble, template, has_labels):
    scores = read_score_list(write_rows(preamble, template))
    assert get_values(scores) == {f"{model} {test}": score for model, test, score, _ in ROWS}
    assert not scores.conditions
    assert scores.labels.tolist() == [True, False, False, True] if has_labels else scores.labels is None


@pytest.mark.parametrize(
    ("preamble", "template"),
    [
        ("modelid\tsegment\tside\ttargettype\n", "{model}\t{test}\ta\t{label}"),
        ("", "{model} {test} bonafide {label}"),
        ("", "{model} {test} alaw ita_tx bonafide {label} notrim eval"),
        ("", "{model} {test} {digit} {score}"),
        ("label,enroll,test\n", "{digit},{model},{test}"),
        ("model test target\n", "{model} {test} {digit}"),
        ("", '"{model}";"{test}";"{label}"'),
    ],
)
def test_trial_layouts_give_the_same_trials(preamble, template):
    trials = read_trials(write_rows(preamble, template))
    assert get_values(trials) == {f"{model} {test}": is_target for model, test, _, is_target in ROWS}
    assert not trials.conditions


def test_conditions_follow_their_trials_and_round_trip():
    text = 'modelid\tsegmentid\ttargettype\tphone type\tage\nb\ty\ttarget\tland "line"\t\na\tx\tnontarget\tcell\t30\n'
    trials = read_trials(write_list(text))
    for actual in (trials, read_trials(write_list("".join(iter_trial_text(trials))))):
        assert get_values(actual) == {"a x": False, "b y": True}
        conditions = {name: values.tolist() for name, values in actual.conditions.items()}
        assert conditions == {"phone type": ["cell", 'land "line"'], "age": ["30", ""]}


def test_spoofed_trials_are_counted_and_left_out():
    trials = read_trials(write_list("a x bonafide target\na w A01 spoof\nb x bonafide nontarget\n"))
    assert (trials.tests, trials.spoof_count) == (["x"], 1)
    assert get_values(trials) == {"a x": True, "b x": False}


@pytest.mark.parametrize(
    ("read_list", "text", "option", "columns", "expected"),
    [
        (read_trials, "1 7 0\n0 8 1\n", "--trial-columns", "label,model,test", {"7 0": True, "8 1": False}),
        (read_score_list, "3 7 5\n", "--score-columns", "score,model,test", {"7 5": 3}),
        (read_score_list, "a b 0.1 0.2\n", "--score-columns", "model,test,-,score", {"a b": 0.2}),
        (read_score_list, "a,b,0,80\n", "--score-columns", "model,test,label,score", {"a b": 80}),
    ],
)
def test_ambiguous_columns_need_the_option(read_list, text, option, columns, expected):
    with pytest.raises(InputError, match=f"is ambiguous.*{option}.*header line"):
        read_list(write_list(text))
    assert get_values(read_list(write_list(text), columns=columns)) == expected
    for invalid_columns in ("model,model,score", columns + ",-"):
        with pytest.raises(InputError, match=option):
            read_list(write_list(text), columns=invalid_columns)


@pytest.mark.parametrize("line", ["1001 2002 0.5", "a,b c;d 0.5", '"a #b 0.5', "model test 0.5", "1_2 3_4 5"])
def test_unusual_ids_stay_ids(line):
    trial, _, score = line.rpartition(" ")
    assert get_values(read_score_list(write_list(line))) == {trial: float(score)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;x;0,5\nb;x;1.234\n", "line 1: the score '0,5' is ambiguous"),
        ("Title of list,,\nmodel,test,score\n\na,x,1\nb,x,\n", "line 5: the score ''"),
        ("model,test,score,llr\na,x,1,2\n", "column 3 or 4 may be the score"),
        ("model,test,side,score\nm,x,a,1\nm,x,b,1\n", "lines 2 and 3 disagree"),
        ("a x 1.5\n" * 20_000 + "b x NA\n", "line 20001: the score 'NA'"),
    ],
    ids=range(5),
)
def test_invalid_scores_name_their_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_score_list(write_list(text))


def test_a_pipe_is_read_once():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"model,test,score\na,x,1\n")
    os.close(write_descriptor)
    assert get_values(read_score_list(Path(f"/dev/fd/{read_descriptor}"))) == {"a x": 1}
    os.close(read_descriptor)


def test_gzip_is_read_within_the_size_limit(monkeypatch):
    content = gzip.compress(b"a x target\n" * 1000)
    assert get_values(read_trials(write_list(content, "list.gz"))) == {"a x": True}
    with pytest.raises(InputError, match="truncated"):
        read_trials(write_list(content[:-9], "list.gz"))
    monkeypatch.setattr(limits, "LIST_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_trials(write_list(content, "list.gz"))


@pytest.mark.parametrize(
    "text",
    [
        "s1,m\ns2,f\n,\n",
        "Our speakers;\nSpeaker;Sex\ns1;M\ns2;female\n",
        "gender speaker\nm s1\nf s2",
        '"s1"\t"m"\n"s2"\t"f"',
    ],
)
def test_id_value_dialects_give_the_same_table(text):
    assert read_table(write_list(text), parse_gender) == {"s1": "m", "s2": "f"}


def test_extra_columns_and_multiline_cells_of_an_id_value_table_are_rejected():
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read_table(write_list('id,person\nu,"first\nsecond line"\nv,bob\n'), str)
    with pytest.raises(InputError, match="has 3 columns"):
        read_table(write_list("id,session,person\nu,1,alice\n"), str)


def test_data_directory_from_a_spreadsheet_equals_the_plain_one():
    lists = {
        "wav.scp": ("rec a b,c.wav\n", 'recording,path\nrec,"a b,c.wav"\n'),
        "segments": ("seg rec 0.5 1.25\n", "utterance;recording;start;end\nseg;rec;0,5;1,25\n"),
        "utt2spk": ("seg s1\n", "utterance\tspeaker\nseg\ts1\n"),
    }
    for dialect_index in range(2):
        for name, texts in lists.items():
            write_list(texts[dialect_index], name)
        (utterance,) = read_data_directory(Path())
        assert (utterance.speaker, Path(utterance.source).name) == ("s1", "a b,c.wav")
        assert (utterance.start, utterance.end) == (0.5, 1.25)
