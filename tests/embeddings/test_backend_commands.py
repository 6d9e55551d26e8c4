"""import-embeddings, export, train-plda and score-embeddings."""

import kaldiio
import numpy as np
import pytest

from scubm_cli.embeddings.plda import Plda
from scubm_cli.evaluation.metrics import compute_roc
from scubm_cli.io.archive import Archive
from tests.embeddings.simulation import import_vectors, sample_embeddings
from tests.helpers import read_dataset, read_trial_scores, run_expecting_error, run_scubm

VECTORS = {"a": np.array([1, 2, 2], np.float32), "b/c": np.array([0, 3, -4], np.float32)}


def write_source(directory, form, vectors):
    if form == "npz":
        np.savez(directory / "in.npz", **vectors)
    elif form == "npy":
        for name, vector in vectors.items():
            (directory / "in.npy" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(directory / "in.npy" / f"{name}.npy", vector[None])
    else:
        kaldiio.save_ark(str(directory / f"in.{form}.ark"), vectors, str(directory / "in.scp"), text=form == "text")
        return directory / ("in.scp" if form == "scp" else f"in.{form}.ark")
    return directory / f"in.{form}"


@pytest.mark.parametrize("form", ["binary", "text", "scp", "npz", "npy"])
def test_import_and_export_round_trip(tmp_path, form):
    run_scubm("import-embeddings", write_source(tmp_path, form, VECTORS), tmp_path / "e.h5")
    assert run_scubm("export", tmp_path / "e.h5") == "a [ 1 2 2 ]\nb/c [ 0 3 -4 ]\n"
    run_scubm("export", "--ark", tmp_path / "out.ark", tmp_path / "e.h5")
    np.testing.assert_equal(dict(kaldiio.load_scp(str(tmp_path / "out.scp"))), VECTORS)


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (np.array([1, np.nan, 1]), "bad has NaN"),
        (np.ones(4), "bad has dimension 4, expected 3"),
        (np.ones((2, 3)), "shape (2, 3)"),
        (np.array(["x", "y", "z"]), "bad has type"),
        (np.array([{}, {}, {}]), "not a NumPy file of numeric arrays"),
    ],
)
def test_import_rejects_an_invalid_vector(tmp_path, vector, message):
    source = write_source(tmp_path, "npz", {**VECTORS, "bad": vector})
    assert message in run_expecting_error("import-embeddings", source, tmp_path / "e.h5")


def test_import_subset(tmp_path):
    (tmp_path / "utt2spk").write_text("a s\nz s\n")
    arguments = "--utt2spk", tmp_path / "utt2spk", write_source(tmp_path, "npz", VECTORS), tmp_path / "e.h5"
    assert "lacks 1 utterance: b/c" in run_expecting_error("import-embeddings", *arguments)
    assert "no embedding for 1 utterance: z" in run_expecting_error("import-embeddings", "--subset", *arguments)
    run_scubm("import-embeddings", "--subset", "--allow-missing", *arguments)
    assert read_dataset(tmp_path / "e.h5", "lengths").tolist() == [1, 0]


def test_cosine_with_several_recordings_and_with_no_speech(tmp_path):
    enroll = import_vectors(tmp_path / "e.h5", np.array([[9, 0], [0, 0], [0, 1], [0, 0]]), [0, 0, 0, 1])
    tests = import_vectors(tmp_path / "t.h5", np.array([[3, 4], [0, 0]]), [0, 1])
    (tmp_path / "trials").write_text("s0 t0000\ns0 t0001\ns1 t0000\n")
    run_scubm("score-embeddings", enroll, tests, tmp_path / "trials", tmp_path / "s.h5")
    expected = {("s0", "t0000"): 1.4 / 2**0.5, ("s0", "t0001"): 0, ("s1", "t0000"): 0}
    assert read_trial_scores(tmp_path / "s.h5") == pytest.approx(expected)

    arguments = enroll, tests, tmp_path / "trials", tmp_path / "bad.h5"
    assert "fewer than 4 speakers" in run_expecting_error("score-embeddings", "--cohort", enroll, *arguments)
    wide = import_vectors(tmp_path / "w.h5", np.ones((1, 3)), [0])
    assert "dimension 3, expected 2" in run_expecting_error("score-embeddings", "--cohort", wide, *arguments)
    (tmp_path / "trials").write_text("s7 t0000\n")
    assert "1 speaker that" in run_expecting_error("score-embeddings", *arguments)


def run_backend(directory, background_counts, *options):
    """Return the EER and the back end's `meta`, on embeddings whose channel variance lies in three dimensions."""
    rng = np.random.default_rng(0)
    plda = Plda(np.ones(16), np.diag([30] * 3 + [0.3] * 13), np.eye(16))
    background = import_vectors(directory / "b.h5", *sample_embeddings(plda, background_counts, rng))
    vectors, speakers = sample_embeddings(plda, [2] * 40, rng)
    enroll = import_vectors(directory / "e.h5", vectors[::2], speakers[::2])
    tests = import_vectors(directory / "t.h5", vectors[1::2], speakers[1::2])
    (directory / "trials").write_text("".join(f"s{model} t{test:04}\n" for model, test in np.ndindex(40, 40)))
    run_scubm("train-plda", *options, "--adapt", enroll, background, directory / "plda.h5")
    scoring_options = "--plda", directory / "plda.h5", "--cohort", background
    run_scubm("score-embeddings", *scoring_options, enroll, tests, directory / "trials", directory / "s.h5")
    scores = read_trial_scores(directory / "s.h5")
    is_target = [int(model[1:]) == int(test[1:]) for model, test in scores]
    eer = compute_roc(list(scores.values()), is_target).compute_hull().compute_eer()
    return eer, Archive(directory / "plda.h5").meta


def test_held_out_speakers_choose_plda_where_it_helps(tmp_path):
    eer, meta = run_backend(tmp_path, [4] * 60, "--scoring", "auto")
    assert meta["backend"]["scoring"] == "plda"
    assert meta["backend"]["shrinkage"] < 0.5
    assert eer < run_backend(tmp_path, [4] * 60, "--scoring", "cosine")[0] / 3


def test_one_recording_a_speaker_falls_back_to_the_cosine(tmp_path):
    eer, meta = run_backend(tmp_path, [1] * 60, "--lda-dim", 4)
    assert meta["backend"]["scoring"] == "cosine"
    assert "scored by their cosine" in meta["notes"][0]
    assert eer < 0.45
