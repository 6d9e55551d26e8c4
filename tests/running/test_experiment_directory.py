"""What recipes and reports may replace in an experiment directory, and what they disclose."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from scubm_cli.io.outputs import MANIFEST_NAME
from tests.helpers import (
    ENVIRONMENT,
    ROOT,
    make_data_directory,
    run_expecting_error,
    run_process,
    run_recipe,
    run_scubm,
    synthesize_speech,
)

OPTIONS = "--exp", "exp", "--systems", "baseline-1", "--components", 2


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """A finished experiment whose background has five unreadable files and a copy of a test recording."""
    root = tmp_path_factory.mktemp("experiment")
    corpus = root / "corpus"
    background = {f"b{index}": synthesize_speech(speaker=10 + index) for index in range(3)} | {
        "leak": synthesize_speech(1, speaker=0)
    }
    for index in range(5):
        background[f"junk{index}"] = root / f"junk{index}.wav"
        background[f"junk{index}"].write_text(f"not audio {index}")
    make_data_directory(corpus / "background", background)
    make_data_directory(corpus / "enroll", {f"m{index}": synthesize_speech(0, speaker=index) for index in range(3)})
    make_data_directory(corpus / "test", {f"t{index}": synthesize_speech(1, speaker=index) for index in range(3)})
    (corpus / "trials").write_text("".join(f"m{m} t{t} {'non' * (m != t)}target\n" for m in range(3) for t in range(3)))
    run_recipe("custom", "--corpus", corpus, "--skip-bad", "--allow-overlap", *OPTIONS, cwd=root)
    return root


@pytest.fixture
def rerun_recipe(experiment):
    """Copy the experiment to ./exp, and return a function that reruns its recipe there."""
    shutil.copytree(experiment / "exp", "exp")
    corpus_options = "--corpus", experiment / "corpus", "--skip-bad", "--allow-overlap"
    return lambda *options, **settings: run_recipe("custom", *corpus_options, *OPTIONS, *options, **settings)


def assert_overlap_reported():
    (result,) = json.loads(Path("exp/results.json").read_text())
    assert "leak = t0" in result["overlap"][0]
    assert "leak = t0" in Path("exp/report.html").read_text()


def convert_to_unrecorded_layout():
    """Leave the report, logs and stamp as release 0.3.0 wrote them."""
    for path in Path("exp").rglob(MANIFEST_NAME):
        path.unlink()
    Path("exp/.validated").write_text("0123456789abcdef")
    Path("exp/report/.written.json").write_text(
        json.dumps({**json.loads(Path("exp/report/.written.json").read_text()), "inputs": "0"})
    )


def test_report_names_every_skipped_file_and_the_overlap(rerun_recipe):
    assert_overlap_reported()
    Path("exp/data/skipped").write_text("zoë/<b>.txt: not audio\n", encoding="utf-8")
    run_scubm("report", "--p-target", 0.01, "--p-target", 0.5, "exp")
    page = Path("exp/report.html").read_text(encoding="utf-8")
    for expected in ["zoë/&lt;b&gt;.txt: not audio", "By target prior", *(f"junk{index}.wav" for index in range(5))]:
        assert expected in page
    assert_overlap_reported()
    assert "0 steps ran" in rerun_recipe().stderr
    assert_overlap_reported()
    assert not Path("exp/report/operating-points.csv").exists()


def test_recipe_refuses_every_foreign_file_before_any_work():
    names = ["results.json", "report.html", "det.png", "report/results.csv", "report/det.pdf", ".validated"]
    names += ["scores/baseline-1.h5", "log/scores-baseline-1.log", "jobs/scores-baseline-1/job.sh"]
    unrelated = ["report/notes.txt", "log/run.log"]
    for name in names + unrelated:
        Path("exp", name).parent.mkdir(parents=True, exist_ok=True)
        Path("exp", name).write_text("the user's")
    process = run_recipe("demo", *OPTIONS, check=False)
    assert process.returncode == 1
    assert [name for name in names + unrelated if f"exp/{name}:" in process.stderr] == names
    assert {Path("exp", name).read_text() for name in names + unrelated} == {"the user's"}
    assert not Path("exp/data").exists()


def test_edited_report_is_kept(rerun_recipe):
    Path("exp/report.html").write_text("edited")
    assert "report.html: it has been modified" in run_expecting_error("report", "--note", "new", "exp")
    rerun_recipe("--stop-stage", 5)
    assert Path("exp/report.html").read_text() == "edited"


def test_experiment_without_manifests_is_rerun_but_its_edited_report_is_kept(rerun_recipe):
    convert_to_unrecorded_layout()
    os.utime("exp/results.json", (time.time() + 5,) * 2)
    assert "results.json" in run_expecting_error("report", "exp")
    Path("exp/results.json").unlink()
    run_scubm("report", "exp")
    assert_overlap_reported()
    convert_to_unrecorded_layout()
    assert "and 0 were up to date" in rerun_recipe("--force").stderr
    assert_overlap_reported()


def test_force_redoes_only_the_chosen_stages_and_keeps_foreign_scratch_files(rerun_recipe):
    notes = Path("exp/jobs/scores-baseline-1/notes")
    notes.parent.mkdir(parents=True)
    notes.write_text("the user's")
    before = {path: path.stat().st_mtime_ns for path in Path("exp").rglob("*.h5")}
    rerun_recipe("--force", "--stage", 4, "--stop-stage", 5, "--cmd", "scubm launch-local")
    changed = {str(path) for path, mtime in before.items() if path.stat().st_mtime_ns != mtime}
    assert changed == {
        "exp/systems/baseline-1/models.h5",
        "exp/scores/baseline-1.h5",
        "exp/systems/baseline-1/audio-profile.h5",
    }
    assert list(Path("exp/jobs").rglob("*")) == [notes.parent, notes]


def test_source_edit_makes_steps_stale(rerun_recipe):
    shutil.copytree(ROOT / "scubm_cli", "source/scubm_cli")
    environment = {**ENVIRONMENT, "PYTHONPATH": str(Path("source").absolute())}
    options = "--stage", 6
    assert "0 steps ran" in rerun_recipe(*options, env=environment).stderr
    with Path("source/scubm_cli/gmm/adapt.py").open("a") as file:
        file.write("# An edit.\n")
    process = rerun_recipe(*options, env=environment)
    assert "2 steps ran" in process.stderr
    assert "another version of scubm's source: 6 of 6" in process.stdout


def test_repeated_recipe_options_accumulate_or_fail():
    run = ROOT / "recipes/custom/run.sh"
    assert "no system 'typo'" in run_process(run, "--systems", "typo", "--systems", "best", check=False).stderr
    assert "takes one directory" in run_process(run, "--corpus", "a", "--corpus", "b", check=False).stderr
