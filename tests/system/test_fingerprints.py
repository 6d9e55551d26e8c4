"""Fingerprints of simulated speech, and the recognition of cohort speakers."""

import numpy as np
import pytest

from scubm_cli import load_system
from scubm_cli.corpora import voices
from scubm_cli.frontend.fingerprints import compute_fingerprints, find_fingerprint
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import find_activity
from scubm_cli.system.recording import open_audio
from tests.helpers import make_data_directory, read_dataset, run_scubm, synthesize_speech

FRONT_END = FrontEnd()


@pytest.mark.parametrize("options", [[], ["--copies", 1]])
def test_archived_fingerprint_matches_only_its_own_recording(tmp_path, options):
    recordings = [synthesize_speech(seed, seconds) for seed, seconds in enumerate([3, 0.8, 5, 3])]
    recordings.insert(2, np.zeros(4000, np.int16))
    run_scubm("extract-feats", *options, make_data_directory(tmp_path / "data", dict(enumerate(recordings))), "a.h5")
    fingerprints = read_dataset("a.h5", "fingerprints")[read_dataset("a.h5", "copies") == 0]
    recordings.append(synthesize_speech(9))
    all_bands = [compute_band_energies([samples], FRONT_END) for samples in recordings]
    assert [find_fingerprint(fingerprints, bands) for bands in all_bands] == [0, 1, None, 3, 4, None]
    for fingerprint, bands in zip(fingerprints, all_bands, strict=False):
        np.testing.assert_allclose(compute_fingerprints(bands, find_activity(bands, FRONT_END))[0], fingerprint, atol=1)
    longer = compute_band_energies([recordings[-1], recordings[3][:-500] // 3], FRONT_END)
    assert find_fingerprint(fingerprints, longer) == 3


def test_background_speaker_is_left_out_of_the_cohort(export_system):
    system = load_system(export_system())
    voice = voices.random_voice("f", np.random.default_rng([0, 4]))  # The demo's background speaker voice04.
    enroll, test = ((voices.record(voice, 12, np.random.default_rng(seed)), voices.RATE) for seed in (1, 2))
    speakers = system.enroll({"known": [enroll]})
    assert "resembles background speaker voice04, who was left out" in speakers.speakers[0].warnings[0]
    assert any(warning.startswith("test array resembles") for warning in system.verify([enroll], test).warnings)

    enroll_speech = system.create_speech([open_audio(enroll, None, "")], "enroll")
    test_speech = system.create_speech([open_audio(test, None, "")], "test")
    score_with_cohort = system.root.create_scorer(system.root.enrol_speaker(enroll_speech))
    score_without_speaker = system.root.create_scorer(speakers.models)
    assert score_with_cohort(test_speech) < score_without_speaker(test_speech)
    assert score_without_speaker(test_speech) < score_without_speaker(test_speech.exclude_speakers(["voice04"]))
