import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from scubm_cli.io.archive import Archive
from scubm_cli.io.models import read_gmms
from tests.helpers import (
    ENVIRONMENT,
    ROOT,
    compute_reference_likelihood,
    read_dataset,
    read_trial_scores,
    run_expecting_error,
    run_process,
    run_recipe,
    run_scubm,
    synthesize_speech,
    wait_until,
)

# A minimal launcher in Kaldi's convention: replace JOB, join the arguments, and run them in bash.
MINIMAL_LAUNCHER = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do shift 2; done
range=${1#JOB=} log=$2; shift 2; argv="$*"; status=0
for job in $(seq "${range%:*}" "${range#*:}"); do
  echo "${log//JOB/$job}" >>launched
  if [[ -e fail && ${log//JOB/$job} == *$(<fail) ]]; then echo "node lost" >"${log//JOB/$job}"; status=1; continue; fi
  bash -c "${argv//JOB/$job}" >"${log//JOB/$job}" 2>&1 || status=1
done
exit $status
"""


def read_mtimes(exp):
    return {str(path.relative_to(exp)): path.stat().st_mtime_ns for path in Path(exp).rglob("*.h5")}


def build_custom_argv(demo):
    return [ROOT / "recipes/custom/run.sh", "--corpus", demo.data, "--components", "64", "--systems", "baseline-1"]


def test_the_demo_leaves_its_results_and_says_that_it_is_synthetic(demo):
    results = json.loads((demo.exp / "results.json").read_text())
    assert [result["name"] for result in results] == [*demo.systems.split(), "best-calibrated"]
    max_eers = {"sd-si-paper": 0.42}  # Maximum-likelihood SD+SI is much less accurate than the other systems.
    assert all(0.01 < result["eer"] < max_eers.get(result["name"], 0.3) for result in results)
    assert results[-2]["eer"] < results[0]["eer"]
    assert "synthetic" in demo.printed
    assert (demo.exp / "det.png").read_bytes().startswith(b"\x89PNG")
    assert "0 steps ran" in run_recipe("demo", "--exp", demo.exp, "--systems", demo.systems).stderr


def test_a_rerun_redoes_just_what_changed(demo, tmp_path):
    corpus = shutil.copytree(demo.data, tmp_path / "corpus", ignore=shutil.ignore_patterns("audio"))
    lines = (corpus / "test/wav.scp").read_text().splitlines(keepends=True)
    (corpus / "test/wav.scp").write_text("".join(["voice32-test0 own.wav\n", *lines[1:]]))
    run_scubm("copy-recipes", "x")

    def list_redone_steps(*options):
        before = read_mtimes("exp")
        run_process(
            "x/recipes/custom/run.sh",
            "--corpus",
            corpus,
            "--exp",
            "exp",
            "--systems",
            "baseline-1",
            "--components",
            8,
            "--stop-stage",
            5,
            *options,
        )
        return {Path(name).stem for name, mtime in read_mtimes("exp").items() if before.get(name) != mtime}

    soundfile.write(corpus / "own.wav", synthesize_speech(), 8000)
    assert list_redone_steps("--stop-stage", 1) == {"background", "enroll", "test"}
    assert list_redone_steps("--stage", 2) == {"ubm-8", "models", "baseline-1", "audio-profile"}
    (corpus / "trials").write_text((corpus / "trials").read_text().replace(" target", " imp", 5))
    (corpus / "enroll/wav.scp").write_text(
        "".join(reversed((corpus / "enroll/wav.scp").read_text().splitlines(keepends=True)))
    )
    assert list_redone_steps("--nj", 3) == set()
    soundfile.write(corpus / "own.wav", synthesize_speech(1), 8000)
    assert list_redone_steps() == {"test", "baseline-1", "audio-profile"}
    Path("x/recipes/steps.sh").write_text(
        Path("x/recipes/steps.sh").read_text().replace("map-adapt ", "map-adapt --relevance 8 ")
    )
    assert list_redone_steps() == {"models", "baseline-1", "audio-profile"}
    assert "differ" in run_expecting_error("copy-recipes", "x")


def test_a_users_system_keeps_its_front_end_and_inherits_nothing(demo):
    run_scubm("copy-recipes", "x")
    Path("x/conf/lfcc.conf").write_text("--scale=linear\n")
    example = re.search(r"(?s)```sh\n(features lfcc.*?)```", (ROOT / "docs/recipes.md").read_text())[1]
    for name, lines in {"own": example, "forgetful": "ubm 4\n", "idle": ""}.items():
        Path(f"x/recipes/systems/{name}.sh").write_text(lines)
    argv = "x/recipes/custom/run.sh", "--corpus", demo.data, "--components", 4, "--stop-stage", 5, "--systems"
    assert "call features before ubm" in run_process(*argv, "own forgetful", check=False).stderr
    assert Archive(Path("exp/custom/systems/own/models.h5")).meta["front_end"]["scale"] == "linear"
    assert "idle did not write $scores" in run_process(*argv, "idle", check=False).stderr


def test_the_exact_setting_reaches_every_job(demo):
    run_process(
        *build_custom_argv(demo), "--exp", "exp", "--systems", "sc-vtln", "--exact", "--nj", 2, "--stop-stage", 5
    )
    for name in ("features/sc-ubm/ubm-64", "systems/sc-vtln/scubm", "systems/sc-vtln/models"):
        assert Archive(Path(f"exp/{name}.h5")).origin.options["beam"] == float("inf")
    assert Archive(Path("exp/features/sc-ubm/ubm-64-warps.h5")).origin.options["exact"]
    assert Archive(Path("exp/scores/sc-vtln.h5")).origin.options["exact_top"]


def test_a_recipe_can_grow_its_ubm_on_a_sample(demo):
    run_process(
        *build_custom_argv(demo), "--exp", "exp", "--systems", "baseline-1", "--grow-frames", 20, "--stop-stage", 2
    )
    (sampled,), (full,) = (read_gmms(Archive(Path(path))) for path in ("exp/features/sc-ubm/ubm-64.h5", demo.ubm))
    held_out = read_dataset(demo.enroll, "frames")
    assert not np.allclose(sampled.means, full.means, atol=0.01)
    assert compute_reference_likelihood(sampled, held_out) == pytest.approx(
        compute_reference_likelihood(full, held_out), abs=0.2
    )


def test_labels_and_people_do_not_reach_best(demo, tmp_path):
    corpus = shutil.copytree(demo.data, tmp_path / "corpus", ignore=shutil.ignore_patterns("audio", "people", "trials"))
    (corpus / "pairs").rename(corpus / "trials")
    process = run_recipe("custom", "--corpus", corpus, "--exp", "exp", "--components", 64, "--systems", "best")
    assert "no labels" in process.stderr
    assert read_trial_scores("exp/scores/best.h5") == read_trial_scores(demo.exp / "scores/best.h5")


def test_a_sites_own_launcher_shows_a_failed_log_and_redoes_only_that_shard(demo):
    Path("site.sh").write_text(MINIMAL_LAUNCHER)
    Path("fail").write_text("models.2.log")
    argv = [
        *build_custom_argv(demo),
        "--exp",
        "an $exp",
        "--nj",
        2,
        "--cmd",
        "bash site.sh --mem 1G",
        "--stop-stage",
        5,
    ]
    failed = run_process(*argv, check=False)
    assert failed.returncode
    assert "node lost" in failed.stderr
    for name in ("fail", "launched"):
        Path(name).unlink()
    run_process(*argv)
    launched = [Path(line).name for line in Path("launched").read_text().splitlines()]
    assert launched == ["systems-baseline-1-models.2.log", "scores-baseline-1.1.log", "scores-baseline-1.2.log"]
    assert read_trial_scores("an $exp/scores/baseline-1.h5") == pytest.approx(read_trial_scores(demo.scores), abs=1e-4)
    assert not Path("an $exp/jobs").exists()


def test_killed_and_simultaneous_runs_end_as_an_uninterrupted_one(demo):
    argv = [*build_custom_argv(demo), "--exp", "exp", "--stop-stage", "5"]

    def start_recipe():
        return subprocess.Popen(argv, env=ENVIRONMENT, stderr=subprocess.DEVNULL, start_new_session=True)

    for pattern in ("features/*/.background*", "features/*/.ubm*checkpoint", "systems/*/*models*"):
        process = start_recipe()
        wait_until(lambda pattern=pattern: any(Path("exp").glob(pattern)) or Path("exp/scores").exists())
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert [process.wait() for process in (start_recipe(), start_recipe())] == [0, 0]
    assert read_trial_scores("exp/scores/baseline-1.h5") == read_trial_scores(demo.scores)
    assert not [path for path in Path("exp").rglob(".*") if path.suffix in (".partial", ".checkpoint")]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_recipe_cancels_its_jobs(demo, signal_number):
    Path("site.sh").write_text("trap 'touch cancelled; exit' TERM; sleep 100 & touch started; wait")
    process = subprocess.Popen([*build_custom_argv(demo), "--exp", "exp", "--cmd", "bash site.sh"], env=ENVIRONMENT)
    wait_until(Path("started").exists)
    process.send_signal(signal_number)
    assert process.wait() != 0
    wait_until(Path("cancelled").exists)


def test_the_sweeps_give_the_papers_tables_and_share_their_work():
    process = run_recipe(
        "demo",
        "--exp",
        "exp",
        "--components",
        16,
        "--impostors",
        10,
        "--sweep",
        "sc-ubm sd-si",
        "--sd-sizes",
        "2 4",
        "--ubm-sizes",
        8,
    )
    assert sorted(path.stem for path in Path("exp/report").glob("table-*.csv")) == [
        f"table-{name}" for name in "1234567i"
    ]
    assert "40 (the data gives 32)" in Path("exp/report/table-2.csv").read_text()
    assert len(Path("exp/report/table-i.csv").read_text().splitlines()) == 3
    assert process.stderr.count("estimate-warp:") == process.stderr.count("mllr-supervec:") == 2


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--nj", "x"], "whole number"),
        (["--sytems", "a"], "unknown option"),
        (["--systems", "nope"], "no system"),
        (["--exp"], "needs a value"),
        (["--nj", "0"], "--nj"),
    ],
)
def test_bad_recipe_options_are_refused(argv, message):
    process = run_recipe("demo", *argv, check=False)
    assert process.returncode
    assert message in process.stderr
