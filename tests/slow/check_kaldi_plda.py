"""Compares PLDA and the filter banks with Kaldi, whose programs must be on the PATH."""

from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from scubm_cli.embeddings.neural import NeuralConfig, compute_fbank
from scubm_cli.embeddings.plda import Plda
from tests.embeddings.simulation import import_vectors, make_plda, sample_embeddings
from tests.helpers import get_shared_path, read_trial_scores, run_process, run_scubm

KALDI_SCRIPT = """
ivector-mean ark:b.ark mean.vec
for name in b e t; do
  ivector-subtract-global-mean mean.vec ark:$name.ark ark:- | {length_filter} ark:- ark:$name.normalised.ark
  awk '{{list[$2] = list[$2] " " $1}} END {{for (key in list) print key list[key]}}' $name.utt2spk >$name.spk2utt
done
ivector-compute-plda --num-em-iters={iteration_count} ark:b.spk2utt ark:b.normalised.ark plda
ivector-mean ark:e.spk2utt ark:e.normalised.ark ark:models.ark ark:counts.ark
ivector-plda-scoring --normalize-length=false --num-utts=ark:counts.ark \
  plda ark:models.ark ark:t.normalised.ark trials scores
"""


@pytest.mark.parametrize("length_norm", [False, True])
@pytest.mark.parametrize(("iteration_count", "tolerance"), [(10, 0.02), (200, 0.001)])
def test_plda_scores_match_kaldi(length_norm, iteration_count, tolerance):
    """Simulated embeddings in 50 dimensions, with 1 to 4 recordings in a model. Kaldi's default is 10 iterations."""
    rng = np.random.default_rng(0)
    plda = make_plda(rng, 50)
    plda = Plda(plda.mean, plda.within, plda.between + np.eye(50))
    import_vectors(Path("b.h5"), *sample_embeddings(plda, rng.integers(2, 9, 500), rng))
    vectors, speakers = sample_embeddings(plda, rng.integers(2, 6, 100), rng)
    is_test = np.diff(speakers, prepend=-1) > 0
    import_vectors(Path("e.h5"), vectors[~is_test], speakers[~is_test])
    import_vectors(Path("t.h5"), vectors[is_test], speakers[is_test])
    Path("trials").write_text("".join(f"s{model} t{test:04}\n" for model, test in np.ndindex(100, 100)))
    for name in "bet":
        run_scubm("export", "--ark", f"{name}.ark", f"{name}.h5")

    length_filter = "ivector-normalize-length" if length_norm else "copy-vector"
    script = KALDI_SCRIPT.format(length_filter=length_filter, iteration_count=iteration_count)
    run_process("bash", "-eo", "pipefail", "-c", script)
    run_scubm("train-plda", "--shrinkage", 0, "--length-norm" if length_norm else "--no-length-norm", "b.h5", "plda.h5")
    run_scubm("score-embeddings", "--plda", "plda.h5", "e.h5", "t.h5", "trials", "scores.h5")
    scores = read_trial_scores("scores.h5")
    lines = map(str.split, Path("scores").read_text().splitlines())
    actual, expected = np.transpose([(scores[model, test], float(score)) for model, test, score in lines])
    max_error = abs(actual - expected).max()
    print(f"\nLargest difference in {len(actual)} scores of standard deviation {expected.std():.0f}: {max_error:.1g}")
    assert max_error < tolerance * expected.std()


@pytest.mark.parametrize("window_type", ["hamming", "povey"])
def test_filter_banks_match_kaldi(window_type):
    samples, rate = soundfile.read(min(get_shared_path("corpora/LibriSpeech").rglob("*.flac")), dtype="int16")
    soundfile.write("a.wav", samples, rate)
    Path("wav.scp").write_text("a a.wav\n")
    options = "--dither=0", "--num-mel-bins=80", f"--window-type={window_type}"
    run_process("compute-fbank-feats", *options, "scp:wav.scp", "ark:fbank.ark")
    ((_, expected),) = kaldiio.load_ark("fbank.ark")
    max_error = abs(compute_fbank(samples, NeuralConfig(window_type=window_type, subtract_mean=False)) - expected).max()
    print(f"\nLargest difference in {len(expected)} frames: {max_error:.1g}")
    assert max_error < 0.01
