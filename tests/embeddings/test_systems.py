"""The embedding systems on the demo's simulated speech, with a generated model, and their exported forms."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from scubm_cli import load_system
from scubm_cli.embeddings.fusion import fit_fusion_weight
from scubm_cli.io.archive import Archive
from tests.embeddings.simulation import write_fbank_model
from tests.helpers import read_dataset, read_trial_scores, run_expecting_error, run_recipe, run_scubm
from tests.system.test_reproduction import assert_custom_system_is_reproduced, assert_reproduces_scores


@pytest.fixture(scope="module")
def exp(tmp_path_factory):
    directory = tmp_path_factory.mktemp("embeddings")
    model = write_fbank_model(directory / "my model.onnx", 40)
    model.with_suffix(".conf").write_text("--sample-rate=8000\n--num-mel-bins=40\n--subtract-mean=false\n")
    options = "--systems", "best-neural ivector-plda", "--extractor", model, "--components", 16
    run_recipe("demo", "--exp", directory / "exp", *options)
    return directory / "exp"


@pytest.mark.parametrize("name", ["neural", "best-neural", "ivector-plda"])
def test_exported_system_reproduces_its_scores(exp, name):
    run_scubm("export-system", "--system", name, exp, "system.h5")
    assert_reproduces_scores(load_system("system.h5"), exp / "data", exp / f"scores/{name}.h5")

    audio = {path.stem: path for path in (exp / "data").rglob("*.wav")}
    run_scubm("apply-calibration", "--bounded", exp / f"calibration/{name}.h5", exp / f"scores/{name}.h5", "llr.h5")
    llrs = read_trial_scores("llr.h5")
    trial = min((trial for trial in llrs if trial[0] == "voice32"), key=lambda trial: abs(llrs[trial]))
    result = json.loads(run_scubm("verify", "--json", "system.h5", audio["voice32-enroll0"], audio[trial[1]]))
    assert result["llr"] == pytest.approx(llrs[trial], abs=0.02)
    run_scubm("enroll", "--audio-root", exp / "data", "system.h5", exp / "data/enroll", "speakers.h5")
    (result,) = json.loads(run_scubm("identify", "--json", "system.h5", "speakers.h5", audio[trial[1]]))
    llr_by_speaker = {candidate["speaker"]: candidate["llr"] for candidate in result["ranking"]}
    assert llr_by_speaker["voice32"] == pytest.approx(llrs[trial], abs=0.02)


def test_exported_fusion_of_all_three_reproduces_its_scores(exp):
    """The generated model is too weak to get a weight in `best-neural`, so this fusion gives it one."""
    score_paths = [exp / f"scores/{name}.h5" for name in ("best", "neural", "ivector-plda")]
    run_scubm("fuse-scores", *score_paths, "exp/scores/own.h5")
    assert_custom_system_is_reproduced(SimpleNamespace(exp=exp, data=exp / "data", trials=exp / "data/trials"))


def test_fusion_uses_the_weights_of_held_out_speakers(exp):
    fusion = Archive(exp / "systems/best-neural/fusion.h5")
    assert fusion.meta["trials"] > 0
    assert all(
        "background" in source["path"] or "channel" in source["path"]
        for role, source in fusion.origin.inputs.items()
        if role != "plda"
    )
    scores = np.array([read_dataset(exp / f"scores/{name}.h5", "scores") for name in ("best", "neural")])
    np.testing.assert_allclose(read_dataset(exp / "scores/best-neural.h5", "scores"), fusion.read("weights") @ scores)


def test_fusion_weight_follows_the_strength_of_the_embeddings():
    rng = np.random.default_rng(0)
    is_target = np.arange(4000) < 1000
    base_scores, noise = rng.standard_normal((2, 4000))
    base_scores += 2 * is_target
    weights = [
        fit_fusion_weight(base_scores, noise + separation * is_target, is_target, 1000) for separation in (-2, 0, 2, 6)
    ]
    np.testing.assert_allclose(weights, [0, 0, 0.5, 0.75], atol=0.07)
    assert fit_fusion_weight(base_scores, noise + 2 * is_target, is_target, 10) == pytest.approx(0.25, abs=0.04)


def test_export_rejects_a_changed_model(exp, tmp_path):
    shutil.copytree(exp.parent, tmp_path / "copy")
    write_fbank_model(tmp_path / "copy/my model.onnx", 41)
    assert "has changed" in run_expecting_error("export-system", "--system", "neural", "copy/exp", "system.h5")


def test_outside_embeddings_run_through_the_back_end(exp, tmp_path):
    ark = "".join(run_scubm("export", exp / f"systems/neural/{name}.h5") for name in ("background", "enroll", "test"))
    (tmp_path / "all.ark").write_text(ark)
    run_recipe("demo", "--exp", "exp", "--systems", "baseline-1", "--components", 4, "--embeddings", "outside=all.ark")
    scores = [read_dataset(path, "scores") for path in (exp / "scores/neural.h5", "exp/scores/outside.h5")]
    assert np.corrcoef(scores)[0, 1] > 0.7
    assert "imported" in run_expecting_error("export-system", "--system", "outside", "exp", "system.h5")
