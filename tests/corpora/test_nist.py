"""The SRE 2004 and SRE 2001 layouts, on mock discs."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.corpora.discs import LdcFileIndex
from scubm_cli.io.archive import Archive
from tests.corpora import mock_discs
from tests.corpora.readers import read_results, read_sets
from tests.helpers import invoke_scubm, run_expecting_error, run_recipe


def test_sre04_recipe_runs_on_mock_discs(tmp_path):
    mock_discs.make_sre04(tmp_path / "discs")
    process = run_recipe(
        "sre04", "--corpus", "discs", "--exp", "exp", "--components", 16, "--systems", "baseline-3 sc-vtln"
    )
    assert "should have (616, 1174, 26224)" in process.stderr
    result = read_results("exp")["baseline-3"]
    assert (result["targets"], result["nontargets"]) == (36, 108)
    assert result["eer"] < 0.35
    background = read_sets("exp/data")[0]
    assert Counter((utterance.channel, utterance.gender) for utterance in background) == {
        (None, "f"): 3,
        (None, "m"): 3,
        (0, "f"): 4,
        (1, "m"): 4,
    }
    assert [
        Archive(tmp_path / f"exp/features/sc-ubm/{name}.h5").origin.options["vad"] for name in ("background", "test")
    ] == [2, 3]
    assert "1000 RUS" in Path("exp/data/enroll/spk2language").read_text()


def test_switchboard_tables_from_a_spreadsheet_are_read_and_missing_sides_are_counted(tmp_path):
    mock_discs.make_sre04(tmp_path / "discs")
    table = tmp_path / "discs/swb1/tables/call_con_tab.csv"
    table.write_text(table.read_text().replace("2004", "2009").replace(",", ";") + ";;;\n")
    assert "Skipping 2 Switchboard sides" in invoke_scubm("prepare-data", "--corpus", "discs", "sre04", "data")[2]
    assert sum(utterance.channel is not None for utterance in read_sets("data")[0]) == 6


def test_sre01_recipe_runs_on_mock_discs(tmp_path):
    mock_discs.make_sre01(tmp_path / "discs")
    argv = "--corpus", "discs", "--key", "discs/answers.key", "--key-column"
    run_recipe("sre01", *argv, 3, "--exp", "exp", "--components", 8)
    assert [(name, result["targets"], result["nontargets"]) for name, result in read_results("exp").items()] == [
        ("sd-si-baseline", 24, 72),
        ("sd-si", 24, 72),
    ]
    assert read_results("exp")["sd-si"]["eer"] < 0.35
    assert "names none of the models" in run_expecting_error("prepare-data", *argv, 2, "sre01", "data")
    Path("empty.ndx").touch()
    assert "empty.ndx is empty" in run_expecting_error(
        "prepare-data", *argv, 3, "--index", "empty.ndx", "sre01", "data"
    )


@pytest.mark.parametrize("layout", ["sre04", "sre01"])
def test_fuzzed_nist_lists_give_a_result_or_a_clear_error(layout, tmp_path):
    getattr(mock_discs, f"make_{layout}")(tmp_path / "discs")
    key = ["--key", "discs/answers.key", "--key-column", 3] * (layout == "sre01")
    lists = sorted(path for path in Path("discs").rglob("*.*") if path.suffix.lower() != ".sph")
    rng = np.random.default_rng(0)
    statuses = Counter()
    for attempt in range(140):
        path = lists[attempt % len(lists)]
        original = path.read_bytes()
        offset = rng.integers(len(original))
        path.write_bytes(
            original[:offset]
            + [b"", b"\n", b" ", b",", b'"', b"\xff", b"x"][rng.integers(7)]
            + original[offset + rng.integers(25) :]
        )
        status, _, log = invoke_scubm("prepare-data", "--corpus", "discs", *key, layout, "data")
        assert not status or "Error: " in log
        statuses[status] += 1
        path.write_bytes(original)
    assert statuses.keys() == {0, 1}


def test_plural_gender_directories_are_recognised_and_one_gender_is_named():
    for path in (Path("dev/MALES/a.sph"), Path("dev/females/b.sph")):
        path.parent.mkdir(parents=True)
        path.touch()
    assert [utterance.gender for utterance in LdcFileIndex(Path("dev")).list_gendered_utterances("")] == ["m", "f"]
    mock_discs.make_sre01(Path("discs"))
    for path in list(Path("discs").glob("dev*/**/female", case_sensitive=False)):
        path.rename(path.with_name("women"))
    argv = "--corpus", "discs", "--key", "discs/answers.key", "--key-column", 3
    assert "has only male speech" in invoke_scubm("prepare-data", *argv, "sre01", "data")[2]
