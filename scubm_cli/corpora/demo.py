"""A small synthetic corpus, so that the systems can run without an external corpus."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scubm_cli.corpora import voices
from scubm_cli.corpora.corpus import SETS, Corpus, build_corpus_with_trials
from scubm_cli.io.audio import write_wav
from scubm_cli.io.data_directory import Utterance

_BACKGROUND_SPEAKER_COUNT = 32
_TARGET_SPEAKER_COUNT = 32
_RECORDINGS_PER_SPEAKER = {"background": 4, "enroll": 1, "test": 6}
_RECORDING_SECONDS = {"background": 6.0, "enroll": 12.0, "test": 3.0}


def synthesize_demo(output_directory: Path, seed: int) -> Corpus:
    """Return the demo corpus for `seed`, and write its missing audio files under `output_directory`/audio."""
    audio_directory = output_directory.absolute() / "audio" / f"seed{seed}"
    sets: dict[str, list[Utterance]] = {name: [] for name in SETS}
    true_scales = {}  # Each speaker's relative vocal-tract length.
    for speaker_index in range(_BACKGROUND_SPEAKER_COUNT + _TARGET_SPEAKER_COUNT):
        speaker = f"voice{speaker_index:02}"
        gender = "fm"[speaker_index % 2]
        voice = voices.random_voice(gender, np.random.default_rng([seed, speaker_index]))
        true_scales[speaker] = f"{voice.scale:.4f}"
        set_names = ["background"] if speaker_index < _BACKGROUND_SPEAKER_COUNT else ["enroll", "test"]
        for set_name in set_names:
            for recording_index in range(_RECORDINGS_PER_SPEAKER[set_name]):
                utterance_id = f"{speaker}-{set_name}{recording_index}"
                path = audio_directory / f"{utterance_id}.wav"
                if not path.exists():
                    # One seed for each utterance, so that its samples do not depend on which files exist.
                    rng = np.random.default_rng([seed, *utterance_id.encode()])
                    write_wav(path, voices.record(voice, _RECORDING_SECONDS[set_name], rng), voices.RATE)
                sets[set_name].append(Utterance(utterance_id, speaker, gender, str(path)))
    corpus = build_corpus_with_trials(sets["background"], sets["enroll"], sets["test"], np.random.default_rng(seed))
    return replace(corpus, true_scales=true_scales)
