import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features
from scubm_cli.io.models import Models, read_backgrounds
from scubm_cli.speakers import scorers
from tests.helpers import (
    compute_reference_likelihood,
    invoke_scubm,
    make_data_directory,
    read_dataset,
    read_trial_scores,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)


def test_an_sc_ubm_trial_is_scored_against_the_claimed_models_own_ubm(demo):
    archive = demo.exp / "systems/sc-mllr/models.h5"
    run_scubm("score", "--top", 64, demo.scubm, archive, demo.test, demo.trials, "s.h5")
    models, tests, backgrounds = (
        Models(Archive(archive)),
        Features(Archive(demo.test)),
        read_backgrounds(Archive(demo.scubm)),
    )
    for (model, test), score in list(read_trial_scores("s.h5").items())[::200]:
        frames, ubm = tests.read_frames(tests.ids.index(test)), backgrounds.gmms[backgrounds.members[model]]
        (gmm,) = models.iter_stored([models.names.index(model)])
        assert score == pytest.approx(
            compute_reference_likelihood(gmm, frames) - compute_reference_likelihood(ubm, frames), abs=1e-4
        )


def test_sc_ubms_that_share_shortlists_score_as_they_do_alone_in_any_batches(demo, monkeypatch):
    run_scubm("train-ubm", "--components", 1024, demo.background, "ubm.h5")
    run_scubm("build-scubm", "ubm.h5", demo.exp / "systems/sc-random/clusters.h5", demo.enroll, "set.h5")
    run_scubm("map-adapt", "set.h5", demo.enroll, "models.h5")
    inputs = "set.h5", "models.h5", demo.test, demo.trials
    run_scubm("score", "--exact-top", *inputs, "alone.h5")
    run_scubm("score", *inputs, "shared.h5")
    monkeypatch.setattr(scorers, "_MAX_GROUP_BYTES", 1 << 20)
    run_scubm("score", *inputs, "batched.h5")
    assert read_trial_scores("shared.h5") != read_trial_scores("alone.h5")
    assert read_trial_scores("shared.h5") == pytest.approx(read_trial_scores("alone.h5"), abs=1e-3)
    assert read_trial_scores("shared.h5") == pytest.approx(read_trial_scores("batched.h5"), abs=1e-6)


def test_scores_need_no_labels_and_ignore_list_order_and_model_batches(demo, monkeypatch):
    Path("pairs").write_text("".join(reversed((demo.data / "pairs").read_text().splitlines(keepends=True))))
    monkeypatch.setattr(scorers, "_MAX_GROUP_BYTES", 100_000)
    run_scubm("score", demo.ubm, demo.models, demo.test, "pairs", "s.h5")
    assert read_trial_scores("s.h5") == pytest.approx(read_trial_scores(demo.scores), abs=1e-6)


def test_a_trial_with_no_model_or_features_is_an_error(demo):
    Path("trials").write_text("nobody voice32-test0\nnobody voice32-test1\nvoice32 nothing\n")
    message = run_expecting_error("score", demo.ubm, demo.models, demo.test, "trials", "s.h5")
    assert "2 trials name 1 model that" in message
    assert "lacks: nothing" in message


def test_a_new_speaker_takes_the_nearest_sc_ubm_and_changes_no_other_model(demo, tmp_path):
    directory, earlier = (
        shutil.copytree(demo.data / "enroll", tmp_path / "enroll"),
        Models(Archive(demo.exp / "systems/sc-mllr/models.h5")),
    )
    for name, value in (("wav.scp", next(demo.data.rglob("voice40-test0.wav"))), ("utt2spk", "zed")):
        (directory / name).write_text((directory / name).read_text() + f"zed {value}\n")
    run_scubm("extract-feats", directory, "f.h5")
    run_scubm("map-adapt", demo.scubm, "f.h5", "m.h5")
    np.testing.assert_array_equal(read_dataset("m.h5", "means")[:-1], earlier.archive.read("means"))
    frames = Features(Archive(tmp_path / "f.h5")).read_frames(32)
    assert read_dataset("m.h5", "backgrounds")[-1] == np.argmax(
        [compute_reference_likelihood(gmm, frames) for gmm in read_backgrounds(Archive(demo.scubm)).gmms]
    )


@pytest.mark.parametrize("enrol_command", [["map-adapt"], ["train-sd", "--components", 2]])
def test_no_speech_scores_zero_through_normalisation_and_calibration(demo, tmp_path, enrol_command):
    audio = {
        "silent": np.zeros(8000),
        "a": synthesize_speech(),
        "b": synthesize_speech(speaker=1),
        "c": synthesize_speech(speaker=2),
    }
    run_scubm(
        "extract-feats", make_data_directory(tmp_path / "d", audio, spk2gender="silent f\na f\nb m\nc f\n"), "f.h5"
    )
    Path("trials").write_text("".join(f"{m} {t} {int(m == t)}\n" for m in audio for t in "abc") + "a silent 0\n")
    run_scubm("select-cohort", "--size", 30, demo.background, "cohort.h5")
    run_scubm(*enrol_command, demo.by_gender, "f.h5", "m.h5")
    run_scubm(*enrol_command, "--as-cohort", demo.by_gender, "cohort.h5", "cm.h5")
    run_scubm("score", demo.by_gender, "m.h5", "f.h5", "trials", "raw.h5")
    for name, models, tests in (("z", "m", "cohort"), ("t", "cm", "f"), ("zt", "cm", "cohort")):
        run_scubm("score-all", demo.by_gender, f"{models}.h5", f"{tests}.h5", f"{name}.h5")
    run_scubm("normalise-scores", "--z", "z.h5", "--t", "t.h5", "--zt", "zt.h5", "raw.h5", "normalised.h5")
    run_scubm("train-calibration", "trials", "raw.h5", "normalised.h5", "fusion.h5")
    run_scubm("apply-calibration", "fusion.h5", "raw.h5", "normalised.h5", "llr.h5")
    for name in ("raw.h5", "normalised.h5", "llr.h5"):
        scores = read_trial_scores(name)
        assert [trial for trial, score in scores.items() if score == 0] == [
            trial for trial in scores if "silent" in trial
        ]
        assert scores["a", "a"] > scores["a", "b"]
    assert "silent" not in run_scubm("export", "m.h5")
    assert "has other models" in run_expecting_error(
        "normalise-scores", "--method", "z", "--z", "t.h5", "raw.h5", "x.h5"
    )
    assert "Check the order" in run_expecting_error("apply-calibration", "fusion.h5", "normalised.h5", "raw.h5", "x.h5")


def test_statistics_and_features_give_the_same_compensated_scores_under_a_set(demo):
    for name in ("background", "enroll", "test"):
        run_scubm("collect-stats", demo.scubm, getattr(demo, name), f"{name}.h5")
    run_scubm("train-channel", "--rank", 10, demo.scubm, "background.h5", "u.h5")
    channel = "--eigenchannels", "u.h5", demo.scubm
    for name, enroll, test in (("stats", "enroll.h5", "test.h5"), ("features", demo.enroll, demo.test)):
        run_scubm("map-adapt", "--passes", 1, *channel, enroll, "m.h5")
        run_scubm("score", "--method", "linear", *channel, "m.h5", test, demo.trials, f"{name}.h5")
    assert read_trial_scores("stats.h5") == pytest.approx(read_trial_scores("features.h5"), abs=1e-4)
    run_scubm("map-adapt", *channel, demo.enroll, "m.h5")
    run_scubm("score", *channel, "m.h5", demo.test, demo.trials, "frames.h5")
    uncompensated, compensated = json.loads(
        run_scubm("eval-det", "--json", demo.trials, demo.exp / "scores/sc-mllr.h5", "frames.h5")
    )
    assert compensated["eer"] < uncompensated["eer"]
    assert "other --eigenchannels" in run_expecting_error("score", demo.scubm, "m.h5", demo.test, demo.trials, "x.h5")


def test_eigenchannels_need_repeated_speakers(demo):
    run_scubm("collect-stats", demo.ubm, demo.enroll, "stats.h5")
    assert "two recordings" in run_expecting_error("train-channel", demo.ubm, "stats.h5", "u.h5")
    assert "not compensated" in invoke_scubm("train-channel", "--optional", demo.ubm, "stats.h5", "u.h5")[2]
    assert not read_dataset("u.h5", "subspace").any()


def test_estimated_warps_apply_from_an_archive_or_spk2warp_and_raise_the_likelihood(demo):
    Path("spk2warp").write_text(run_scubm("export", demo.warps))
    for warps, output in ((demo.warps, "a.h5"), ("spk2warp", "b.h5")):
        run_scubm("extract-feats", "--warps", warps, demo.data / "enroll", output)
    np.testing.assert_array_equal(read_dataset("a.h5", "frames"), read_dataset("b.h5", "frames"))
    (ubm,) = read_backgrounds(Archive(demo.ubm)).gmms
    assert compute_reference_likelihood(ubm, read_dataset("a.h5", "frames")[::5]) > compute_reference_likelihood(
        ubm, read_dataset(demo.enroll, "frames")[::5]
    )
