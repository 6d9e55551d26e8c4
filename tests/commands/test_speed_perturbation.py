from pathlib import Path

import numpy as np
import pytest

from scubm_cli.frontend.augmentation import perturb_speed
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features
from tests.helpers import invoke_scubm, make_data_directory, run_scubm, synthesize_speech


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_a_speed_moves_a_tone_as_resampling_does(speed):
    def compute_centroid(bands):
        return np.average(np.arange(bands.shape[1]), weights=bands.sum(axis=0))

    front_end = FrontEnd()
    phases = 2 * np.pi * 1500 * np.arange(8000) / 8000
    (actual,) = perturb_speed(np.array_split(1000 * np.sin(phases), 7), front_end, [speed])
    expected = compute_band_energies([1000 * np.sin(speed * phases)], front_end)
    assert actual.shape == expected.shape
    assert compute_centroid(actual) == pytest.approx(compute_centroid(expected), abs=0.05)


def test_each_speed_is_a_new_speaker_and_the_other_rows_are_unchanged():
    make_data_directory(Path("data"), {"a": synthesize_speech()}, utt2spk="a s\n", spk2gender="s f\n")
    run_scubm("extract-feats", "--copies=1", "data", "plain.h5")
    speeds = "--speed=1.1", "--speed=0.9", "--speed=1", "--speed=0.9"
    run_scubm("extract-feats", "--copies=1", *speeds, "data", "perturbed.h5")
    plain = Features(Archive(Path("plain.h5")))
    perturbed = Features(Archive(Path("perturbed.h5")))
    assert perturbed.by_speaker == {"s": [0, 1], "s#speed0.9": [2, 3], "s#speed1.1": [4, 5]}
    assert perturbed.ids[:3] == ["a", "a#copy1", "a#speed0.9#copy2"]
    assert perturbed.copies.tolist() == list(range(6))
    assert perturbed.genders == ["f"] * 6
    for row in range(2):
        np.testing.assert_allclose(perturbed.read_frames(row), plain.read_frames(row), atol=1e-4)
    assert len({perturbed.read_frames(row)[:20].tobytes() for row in range(6)}) == 6


def test_unreadable_and_very_short_audio_is_counted_once():
    Path("bad.wav").write_text("not audio")
    audio = {"a": synthesize_speech(), "bad": Path("bad.wav").absolute(), "short": np.ones(10, np.int16)}
    make_data_directory(Path("data"), audio)
    _, _, log_text = invoke_scubm("extract-feats", "--skip-bad", "--speed=0.9", "data", "feats.h5")
    assert "4 utterances" in log_text
    assert "1 with no speech, 1 skipped" in log_text
