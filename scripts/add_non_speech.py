"""Copy an 8 kHz corpus with simulated pauses or signalling tones added to every recording.

It measures how much a system's error rate depends on what a recording holds besides speech.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from scubm_cli.io.data_directory import read_data_directory, write_data_directory

SAMPLE_RATE = 8000
FRAME_SIZE = 256
PAUSE_COUNT = 6
# Each is a cadence of (frequencies in Hz, seconds), where an empty frequency list is silence.
CADENCES = {
    "special information": [([950], 0.33), ([1400], 0.33), ([1800], 0.33), ([], 1.0)],
    "busy": [([480, 620], 0.5), ([], 0.5)],
    "congestion": [([450], 0.2), ([], 0.2)],
    "off-hook": [([1400, 2060, 2450, 2600], 0.1), ([], 0.1)],
    "fax": [([1100], 0.5), ([], 1.0), ([2100], 2.6)],
    "modulated ring": [([375, 400, 425], 0.4), ([], 0.2), ([375, 400, 425], 0.4), ([], 2.0)],
    "trunk signalling": [([700, 1100], 0.068), ([], 0.068), ([1300, 1700], 0.068), ([], 0.068)],
    "square wave": [([620, 1860, 3100], 0.25), ([], 0.4)],
}


def split_frames(samples: np.ndarray) -> np.ndarray:
    """Return non-overlapping frames, (frame_count, FRAME_SIZE), without the incomplete last one."""
    return samples[: len(samples) // FRAME_SIZE * FRAME_SIZE].reshape(-1, FRAME_SIZE)


def synthesize_noise(samples: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return noise with the spectrum and level of the quietest fifth of the frames that are not digital silence."""
    frames = split_frames(samples)
    frames = frames[frames.std(axis=1) > 0]
    if len(frames) == 0:
        return np.zeros(sample_count)
    quiet_frames = frames[np.argsort(frames.std(axis=1))[: len(frames) // 5 + 1]]
    magnitudes = np.sqrt(signal.periodogram(quiet_frames, window="hann")[1].mean(axis=0))
    response = np.fft.fftshift(np.fft.irfft(magnitudes)) * np.hanning(FRAME_SIZE)
    noise = signal.fftconvolve(rng.standard_normal(sample_count), response, "same")
    return noise * np.sqrt(quiet_frames.var(axis=1).mean()) / noise.std()


def synthesize_pauses(samples: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return pauses of random lengths that total three times the recording's."""
    noise = synthesize_noise(samples, 3 * len(samples), rng)
    return np.split(noise, np.sort(rng.integers(len(noise), size=PAUSE_COUNT - 1)))


def synthesize_tones(samples: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return two kinds of tone, 6 s of each, from 10 dB under the recording's level to 10 dB over it."""
    tones = []
    for name in rng.choice(list(CADENCES), 2, replace=False):
        bursts = [
            np.sin(2 * np.pi * np.outer(np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE, frequencies)).sum(axis=1)
            for frequencies, seconds in CADENCES[name]
        ]
        tone = np.resize(np.concatenate(bursts), 6 * SAMPLE_RATE)
        gain = min(samples.std() / tone.std() * 10 ** rng.uniform(-0.5, 0.5), 0.95 / np.abs(tone).max())
        tones.append(gain * tone + synthesize_noise(samples, len(tone), rng))
    return tones


def insert_signals(samples: np.ndarray, signals: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Put the first signal before the recording, and the others at random frames of its quietest fifth."""
    levels = split_frames(samples).std(axis=1)
    quiet_frames = np.flatnonzero(levels <= np.quantile(levels, 0.2))
    offsets = np.sort(rng.choice(quiet_frames, len(signals) - 1)) * FRAME_SIZE + FRAME_SIZE // 2
    return np.concatenate(
        [segment for pair in zip(signals, np.split(samples, offsets), strict=True) for segment in pair]
    )


def copy_corpus(corpus: Path, output_directory: Path, kind: str) -> None:
    """Copy `corpus` to `output_directory`, with "pauses" or "tones" (`kind`) inserted into every recording."""
    synthesize = {"pauses": synthesize_pauses, "tones": synthesize_tones}[kind]
    rng = np.random.default_rng(0)
    for name in ("background", "enroll", "test"):
        (output_directory / name).mkdir(parents=True)
        utterances = []
        for index, utterance in enumerate(read_data_directory(corpus / name, [corpus])):
            with soundfile.SoundFile(utterance.source) as sound:
                samples = sound.read(sound.frames)
            path = output_directory.absolute() / name / f"{index}.wav"
            soundfile.write(path, insert_signals(samples, synthesize(samples, rng), rng).clip(-1, 1), SAMPLE_RATE)
            utterances.append(replace(utterance, source=str(path)))
        write_data_directory(output_directory / name, utterances)
    for name in ("trials", "people"):
        shutil.copyfile(corpus / name, output_directory / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["pauses", "tones"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    copy_corpus(arguments.corpus, arguments.output_directory, arguments.kind)
