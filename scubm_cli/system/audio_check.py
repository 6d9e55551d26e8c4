"""Recognises audio that is not speech, or is unlike the audio that calibrated a system.

A recipe fits one `AudioModel` for all its systems, with `train-audio-model`, so the check needs no features archive.
`load_audio_model` reads it from the experiment. It is a dataclass of an integer and five small arrays.
"""

from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.frontend.audio_model import MIN_SPEECH_FRAMES, AudioModel
from scubm_cli.frontend.descriptors import build_descriptor_front_end, select_speech_bands
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import find_activity
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline.audio_model import read_audio_model

_MODEL_PATH = "calibration/audio/model.h5"
_REMEDY = "To compare such speech, run a recipe on a corpus that was recorded in the same way, and export its system."


def load_audio_model(experiment: Path, calibration: Archive | None = None) -> AudioModel:
    """Return the model of the audio that calibrated the systems in the directory `experiment`.

    A later run replaces the model, so it must have been fitted on the trials of `calibration`, if that is given.
    """
    if not (path := experiment / _MODEL_PATH).exists():
        raise InputError(f"{experiment} has no {_MODEL_PATH}, which checks new audio. Run the recipe again.")
    archive = Archive(path, "audio-model")
    if calibration and archive.origin.inputs["trials"]["id"] != calibration.origin.inputs["trials"]["id"]:
        raise InputError(f"{path} was fitted on other trials than {calibration.path}. Run the recipe again.")
    return read_audio_model(archive)


def find_audio_problem(model: AudioModel, samples: np.ndarray, name: str) -> str | None:
    """Return why the recording called `name` can get no decision, with the remedy, or None if it can get one.

    `samples`, (N,), is on the 16-bit scale at `model.sample_rate` Hz. If `model.range_count` is 0, only the amount of
    speech is checked.
    """
    front_end = build_descriptor_front_end(model.sample_rate)
    bands = compute_band_energies([samples], front_end)
    speech_bands = select_speech_bands(bands, find_activity(bands, front_end))
    if len(speech_bands) < MIN_SPEECH_FRAMES:
        return f"Found no speech, or under {MIN_SPEECH_FRAMES * front_end.step_ms / 1000:g} s, in {name}."
    if not model.range_count:
        return None
    distances = model.measure_distances(speech_bands)
    if distances.dynamics > 1:
        return (
            f"{name} is not speech, or is unlike the speech that calibrated this system: the way that its spectrum "
            f"changes is at {distances.dynamics:.2f} times the limit. Music, tones and noise do that. {_REMEDY}"
        )
    if distances.channel > 1:
        return (
            f"{name} is unlike the audio that calibrated this system: its bandwidth, codec or noise level is at "
            f"{distances.channel:.2f} times the limit, so a ratio would be unreliable. {_REMEDY}"
        )
    return None
