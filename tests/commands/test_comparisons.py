"""Costs, conditions, seeds, outside systems and table formats of `eval-det` and `report`, on simulated scores."""

import csv
import json
import shutil
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.io.archive import Provenance, create_archive
from scubm_cli.io.scores import Scores, add_scores, build_segment_metadata
from scubm_cli.io.trials import read_trials
from scubm_cli.pipeline.conditions import build_groups, encode_condition
from scubm_cli.report.latex import escape_latex, format_latex_document
from scubm_cli.report.tables import Table
from tests.helpers import get_shared_path, make_data_directory, run_expecting_error, run_process, run_scubm

MODELS = [f"p{person:02}" for person in range(12)]
TESTS = [f"{model}-{take}" for model in MODELS for take in range(4)]
KEY = "exp/data/trials"


def write_scores(path, seed, separation=2.0):
    """Write a score archive in which test N of each person has 1.5 (N + 1) seconds of speech."""
    trials = read_trials(Path(KEY))
    values = np.random.default_rng(seed).normal(size=len(trials)) + separation * trials.values
    models = build_segment_metadata(MODELS, [""] * 12, np.full(12, 1000))
    tests = build_segment_metadata(TESTS, [""] * 48, np.tile([150, 300, 450, 600], 12))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with create_archive(Path(path), "scores", Provenance("simulate"), {"system": "s", "notes": []}) as writer:
        add_scores(writer, Scores(trials, values, models, tests, "s"), values)


@pytest.fixture(autouse=True)
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accents = "".join(f"{model} {'uk' if index < 4 else 'us'}\n" for index, model in enumerate(MODELS))
    make_data_directory(Path("exp/data/enroll"), {model: f"/audio/{model}.wav" for model in MODELS}, spk2accent=accents)
    channels = "".join(f"{test} {'mic' if test[-1] == '0' else 'tel'}\n" for test in TESTS)
    make_data_directory(Path("exp/data/test"), {test: f"/audio/{test}.wav" for test in TESTS}, utt2channel=channels)
    Path(KEY).write_text("".join(f"{m} {t} {'non' * (m != t[:3])}target\n" for m, t in product(MODELS, TESTS)))
    write_scores("exp/scores/a.h5", seed=0)


def evaluate(*argv):
    return json.loads(run_scubm("eval-det", "--json", "--resamples", 30, *argv))


def run_report(*argv, output="exp"):
    run_scubm("report", "--resamples", 30, *argv)
    return {result["name"]: result for result in json.loads(Path(output, "results.json").read_text())}


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_every_layout_of_trials_and_scores_gives_the_same_result():
    directory = get_shared_path("cases/lists")
    argvs = [*product(directory.glob("trials*"), directory.glob("scores*")), [directory / "scores-with-label"]]
    assert len(argvs) >= 16
    for argv in argvs:
        (result,) = evaluate(*argv)
        assert [result[key] for key in ("targets", "nontargets", "eer", "min_dcf_norm")] == [2, 2, 0.25, 0.5], argv


def test_labelled_scores_need_no_trials_and_columns_can_be_named():
    Path("first").write_text("m x 2 target\nm y 1 nontarget\n")
    Path("second").write_text("m x 0\nm y 1\n")
    assert [result["eer"] for result in evaluate("first", "second")] == [0, 0.5]
    assert "no column of labels" in run_expecting_error("eval-det", "second")
    Path("key").write_text("en x 1 m\nen y 0 m\n")
    Path("swapped").write_text("x m 2\ny m 1\n")
    options = "--trial-columns", "language,test,label,model", "--score-columns", "test,model,score", "--by", "language"
    assert [group["name"] for group in evaluate(*options, "key", "swapped")[0]["groups"]] == ["en"]


def test_a_key_with_numeric_model_ids_is_not_read_as_scores():
    Path("key").write_text("1001 x a target\n1001 y a nontarget\n")
    Path("scores").write_text("1001 x 0.5\n1001 y -0.5\n")
    assert [(result["name"], result["eer"]) for result in evaluate("key", "scores")] == [("scores", 0)]


def test_cost_settings_average_the_normalised_costs_of_their_points():
    points = {
        "voxsrc": [(1, 0.05)],
        "sre08": [(10, 0.01)],
        "sre10": [(1, 0.001)],
        "sre16": [(1, 0.01), (1, 0.005)],
    }
    (result,) = evaluate(*(f"--costs={name}" for name in points), KEY, "exp/scores/a.h5")
    assert [cost["name"] for cost in result["costs"]] == list(points)
    assert result["min_dcf_norm_interval"] == result["costs"][0]["min_dcf_norm_interval"]
    for cost in result["costs"]:
        parts = [evaluate("--c-miss", c, "--p-target", p, KEY, "exp/scores/a.h5")[0] for c, p in points[cost["name"]]]
        for metric in ("min_dcf_norm", "act_dcf_norm"):
            assert cost[metric] == pytest.approx(np.mean([part[metric] for part in parts]))
        assert cost["min_dcf_norm_interval"][0] < cost["min_dcf_norm"] <= cost["min_dcf_norm_interval"][1]


def test_both_commands_group_by_duration_and_labels():
    options = "--by", "duration", "--by", "channel", "--by", "spk2accent"
    groups = evaluate(*options, KEY, "exp/scores/a.h5")[0]["groups"]
    assert [(group["name"], group["targets"]) for group in groups] == [
        *{"duration=1-2s": 12, "duration=2-4s": 12, "duration=4-8s": 24, "channel=mic": 12, "channel=tel": 36}.items(),
        *{"spk2accent=uk": 16, "spk2accent=us": 32}.items(),
    ]
    assert run_report(*options, "exp")["a"]["groups"] == groups
    assert "--by room matches nothing" in run_expecting_error("report", "--by", "room", "exp")


def test_group_memory_is_linear_in_the_trial_count():
    condition = encode_condition([str(label) for label in range(4000)], np.arange(480_000) % 4000)
    tracemalloc.start()
    groups = build_groups({"model": condition}, qualify_names=False)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert groups["7"].tolist() == list(range(7, 480_000, 4000))
    assert peak_bytes < 20e6


def test_report_averages_seeds_and_calibrates_an_outside_system():
    paths = ["exp/scores/a.h5", "exp/seeds/1/scores/a.h5", "exp/seeds/2/scores/a.h5"]
    for seed in (1, 2):
        write_scores(paths[seed], seed)
    write_scores("other.h5", seed=3, separation=9)
    Path("other.txt").write_text(run_scubm("export", "other.h5"))
    results = run_report("--seeds", "0 1 2", "--scores", "x=other.txt", "--describe", "x=Their <system>", "exp")
    expected = [result["eer"] for result in evaluate(KEY, *paths)]
    assert results["a"]["eer_by_seed"] == expected
    assert results["a"]["eer"] == pytest.approx(np.mean(expected))
    assert results["x-calibrated"]["cllr"] < 0.2 < results["x"]["cllr"]
    rows = read_csv("exp/report/results.csv")
    assert [(row["System"], bool(row["Cllr"])) for row in rows] == [("a", False), ("x", False), ("x-calibrated", True)]
    assert float(rows[0]["EER % low"]) < float(rows[0]["EER %"]) < float(rows[0]["EER % high"])
    assert float(rows[0]["Seed SD"]) == pytest.approx(100 * np.std(expected, ddof=1), abs=0.005)
    assert Path("exp/report/tippett.pdf").exists()
    assert "Their &lt;system&gt;" in Path("exp/report.html").read_text()
    assert "seeds/5/scores/a.h5" in run_expecting_error("report", "--seeds", "0 5", "exp")


def test_worst_trials_reveal_a_wrong_label_with_its_files():
    write_scores("exp/scores/b.h5", seed=1, separation=20)
    Path(KEY).write_text(Path(KEY).read_text().replace("p03 p07-1 nontarget", "p03 p07-1 target"))
    run_report("exp")
    worst = read_csv("exp/report/worst-trials.csv")[0]
    assert [worst["Enrolment files"], worst["Test file"]] == ["/audio/p03.wav", "/audio/p07-1.wav"]
    assert "Cllr" not in read_csv("exp/report/results.csv")[0]
    assert not Path("exp/report/tippett.png").exists()


def test_experiments_are_compared_in_a_separate_directory():
    shutil.copytree("exp", "new")
    write_scores("new/scores/a.h5", seed=1)
    results = run_report("--output", "both", "exp", "new", output="both")
    assert results["new/a"]["differences"][0]["eer"] == results["new/a"]["eer"] - results["exp/a"]["eer"] != 0
    assert not Path("exp/report.html").exists()
    assert "needs --output" in run_expecting_error("report", "exp", "new")
    for output in ("new", "exp/report"):
        assert "would overwrite" in run_expecting_error("report", "--output", output, "exp", "new")
    Path("new/data/trials").write_text(Path(KEY).read_text().replace("nontarget", "target", 1))
    assert "other trials or labels" in run_expecting_error("report", "--output", "both", "exp", "new")


def test_latex_escapes_names():
    assert escape_latex("a_b&50%--zoë") == r"a\_b\&50\%-{}-zo\"{e}"
    assert escape_latex("-0.5 to +1.0") == "$-$0.5 to +1.0"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_with_any_name():
    names = [r"\bad{$#_^~&%<>|", "[1]", "*", '"zoë" 中文 ą', "a\n\nb"]
    table = Table("", names[0], ["System", "EER %"], [[name, "-1.5"] for name in names])
    Path("tables.tex").write_text(format_latex_document([table]))
    assert "Output written" in run_process("pdflatex", "-interaction=nonstopmode", "tables.tex").stdout
