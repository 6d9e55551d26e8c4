"""The text syntax of option files and arks, and fuzzing of every text parser."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scubm_cli.errors import InputError
from scubm_cli.io import kaldi
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.io.kaldi_options import FRONT_END_OPTION_NAMES
from scubm_cli.io.options import read_options
from scubm_cli.io.text import read_table
from scubm_cli.io.trials import read_score_list, read_trials
from tests.helpers import make_data_directory, read_dataset, run_expecting_error, run_scubm, synthesize_speech
from tests.io.list_samples import DATA_LISTS, TRIALS, add_formatting_noise, write_list


def test_option_file_is_applied_and_its_errors_are_reported(tmp_path):
    data_directory = make_data_directory(tmp_path / "d", {"u": synthesize_speech()})
    write_list(
        add_formatting_noise('--ceps=5 # few\n# A comment.\n--c0\n--low_freq = 200\n--norm="cms"\n--deltas=2'), "a.conf"
    )
    run_scubm("extract-feats", "--deltas", 1, "--config", "a.conf", data_directory, "f.h5")
    assert read_dataset("f.h5", "frames").shape[1] == 12
    for text, message in (
        ("--cepz=5", "line 1: this command has no option --cepz; did you mean --ceps"),
        ("--ceps=x", "'x'"),
    ):
        assert message in run_expecting_error("extract-feats", "--config", write_list(text), data_directory, "g.h5")


def test_a_text_ark_may_be_add_formatting_noise():
    matrices = dict(kaldi.read_features(write_list("a  [ \r\n 1.5 2 \r\n\r\n3 4 ] \r\n\r\nb [ ]\r\n")))
    assert {name: matrix.tolist() for name, matrix in matrices.items()} == {"a": [[1.5, 2], [3, 4]], "b": []}


def test_100_000_ids_with_special_characters_round_trip():
    names = [
        f"{prefix}/{number}.é" for number in range(12_500) for prefix in ("<b>", '"', "'", "$(x)", "..", "#", "\\", "-")
    ]
    kaldi.write_features(Path("in.ark"), ((name, np.ones((1, 1), "f4")) for name in names))
    run_scubm("import-feats", "in.ark", "f.h5")
    assert [name.decode() for name in read_dataset("f.h5", "utterances")] == names


GMM = "<DiagGMM> <WEIGHTS> [ 0.5 0.5 ]\n<MEANS_INVVARS> [\n1 2\n3 4 ]\n<INV_VARS> [\n1 2\n3 4 ]\n</DiagGMM>\n"
PARSERS = [
    ("list", TRIALS, read_trials),
    ("list", "m1 u1 1.5\nm1 u2 -2e1\n", read_score_list),
    ("list", 'My scores;;\nModel;Test;Score;Label\n"m1";u1;1,5;1\nm1;u2;-2;0\n', read_score_list),
    ("list", "0.5 m1 u1 a target\n-1 m1 u2 b spoof\n", read_score_list),
    ("list", "modelid\tsegmentid\tside\ttargettype\tsex\nm\tu\ta\ttarget\tf\nm\tv\ta\tnontarget\t\n", read_trials),
    ("list", "1,m,u\n0,m,v\n", lambda path: read_trials(path, True, "label,model,test")),
    ("list", 'Person,ID\n"A B",u1\nC,u2\n', lambda path: read_table(path, str)),
    ("list", "--num-ceps=20\n--dither=0\n", lambda path: read_options(path, FRONT_END_OPTION_NAMES)),
    ("list", "--a=1\n--b # c\n", lambda path: read_options(path, ["a", "b"])),
    ("list", GMM, kaldi.read_gmm),
    ("list", "a [\n1 2\n3 4 ]\nb [ ]\n", lambda path: list(kaldi.read_features(path))),
    *((name, text, lambda path: read_data_directory(Path())) for name, text in DATA_LISTS.items()),
]
RANDOM_BYTES = st.one_of(
    st.binary(max_size=3),
    st.sampled_from([b",", b";", b'"', b"\t", b"# "]),
    st.sampled_from([b"\n", b" ", b"nan", b"-1", b"1e999", b"|", b"~", "²".encode(), b"9" * 30]),
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), RANDOM_BYTES), min_size=1, max_size=4)


def mutate_bytes(content, edits):
    for relative_offset, deleted_count, inserted in edits:
        offset = int(relative_offset * len(content))
        content = content[:offset] + inserted + content[offset + deleted_count :]
    return content


@pytest.mark.parametrize("case", range(len(PARSERS)))
@settings(max_examples=150)
@given(EDITS)
def test_fuzzed_lists_give_a_result_or_a_clear_error(case, edits):
    name, text, parse = PARSERS[case]
    for list_name, valid_text in DATA_LISTS.items():
        write_list(valid_text, list_name)
    assert parse(write_list(text, name))
    with contextlib.suppress(InputError):
        parse(write_list(mutate_bytes(text.encode(), edits), name))
