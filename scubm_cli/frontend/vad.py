"""Voice activity detection, by a mixture of Gaussians over each utterance's log energies.

The mixture is fitted only to the frames around syllables, so pauses, hum and tones do not move its threshold.
docs/method.md gives the rules.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scubm_cli.compute.jit import helper, inline, kernel
from scubm_cli.compute.simd import LANES, load, log, splat, store
from scubm_cli.frontend.filters import build_filter_bank
from scubm_cli.frontend.levels import build_histogram, find_quantile, fit_gaussians, smooth_levels, track_noise_floor
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.tones import count_frames, mark_tones

IDLE_ENERGY = 1.0  # A frame below this, about an eighth of one 16-bit step, is digital silence.
_SMOOTHING_RADIUS_MS = 10
_FLOOR_WINDOW_MS = 1500  # Speech falls toward the noise floor at least this often.
_SYLLABLE_SNR_DB = 6.0  # Steady noise stays nearer to its floor than this.
_SYLLABLE_RANGE_DB = 25.0  # Below the peak level. Weaker sounds are breath, echo or the room.
_SYLLABLE_RADIUS_MS = 150  # Consonants lie this close to a syllable's nucleus.
_SPEECH_SNR_DB = 3.0
_SPEECH_RANGE_DB = 40.0  # Below the peak level.
_MIN_KEPT_RANGE_DB = 15.0
_PEAK_QUANTILE = 0.95
_MIN_TONE_FILTERS = 16  # Under 4 kHz. A coarser bank cannot tell a tone from a vowel.


class Activity(NamedTuple):
    """The voice activity of one or more concatenated utterances."""

    frame_indices: np.ndarray  # The frames that are not digital silence.
    is_speech: np.ndarray  # A mask over `frame_indices`.
    offsets: np.ndarray  # Where each utterance starts in `frame_indices`, and where the last one stops.
    lengths: np.ndarray  # Each utterance's count of speech frames.


@helper
def _dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return `mask` with every frame within `radius` frames of a set one also set."""
    dilated = np.empty_like(mask)
    last_index = -2 * radius - 1
    for index in range(len(mask) + radius):
        if index < len(mask) and mask[index]:
            last_index = index
        if index >= radius:
            dilated[index - radius] = index - last_index <= 2 * radius
    return dilated


@inline
def _drop_short_runs(mask: np.ndarray, min_length: int) -> int:
    """Clear the runs of `mask` that are shorter than `min_length`. Return the count of frames that remain."""
    length = remaining = 0
    for index in range(len(mask) + 1):
        if index < len(mask) and mask[index]:
            length += 1
        elif length:
            if length < min_length:
                mask[index - length : index] = False
            else:
                remaining += length
            length = 0
    return remaining


@inline
def _compute_threshold(means: np.ndarray, deviations: np.ndarray, peak: float) -> float:
    """Return the lowest level of speech, from two or three Gaussians in order of ascending mean."""
    threshold = max(means[0], means[1] - (3 if len(means) == 2 else 1) * deviations[1], peak - _SPEECH_RANGE_DB)
    # Where no pause lies between syllables, even the quietest Gaussian is loud speech.
    return min(threshold, peak - _MIN_KEPT_RANGE_DB)


@helper
def _detect_speech(
    levels: np.ndarray, is_tone: np.ndarray, gaussian_count: int, step_ms: float, window_ms: float
) -> np.ndarray:
    """Return the speech mask, (T,), of one utterance's `levels`, (T,), in dB."""
    smoothed = smooth_levels(levels, count_frames(_SMOOTHING_RADIUS_MS, step_ms))
    floor = track_noise_floor(smoothed, count_frames(_FLOOR_WINDOW_MS, step_ms))
    is_syllable = np.empty_like(is_tone)
    for index in range(len(levels)):
        is_loud = min(levels[index], smoothed[index]) > floor[index] + _SYLLABLE_SNR_DB
        is_syllable[index] = is_loud & ~is_tone[index]
    # A click touches only the windows that overlap it.
    if not _drop_short_runs(is_syllable, count_frames(window_ms + 20, step_ms)):
        return is_syllable
    centres, counts = build_histogram(levels, is_syllable, 0.0)
    peak = find_quantile(centres, counts, _PEAK_QUANTILE)
    for index in range(len(levels)):
        is_syllable[index] &= levels[index] > peak - _SYLLABLE_RANGE_DB

    radius = count_frames(_SYLLABLE_RADIUS_MS, step_ms)
    is_speech = _dilate_mask(is_syllable, radius)
    # The mixture is fitted to syllables and the short gaps between them, and to no part of a longer pause.
    is_fitted = _dilate_mask(~is_speech, radius)
    for index in range(len(levels)):
        is_fitted[index] = ~(is_fitted[index] | is_tone[index])
    centres, counts = build_histogram(levels, is_fitted, peak - _SPEECH_RANGE_DB - 10)
    means, deviations = fit_gaussians(centres, counts, gaussian_count)
    threshold = _compute_threshold(means, deviations, peak)
    for index in range(len(levels)):
        noise_level = min(floor[index], means[0])  # Speech with no dips raises its own floor.
        is_speech[index] &= (levels[index] > max(threshold, noise_level + _SPEECH_SNR_DB)) & ~is_tone[index]
    return is_speech


@kernel
def _mark_activity(
    bands: np.ndarray,
    bounds: np.ndarray,
    gaussian_count: int,
    margin: int,
    step_ms: float,
    window_ms: float,
    detects_tones: bool,
) -> tuple[np.ndarray, ...]:
    """Return the fields of an Activity. `margin` is in frames, and a `gaussian_count` of 0 keeps every frame."""
    frame_indices = np.empty(len(bands), np.int64)
    is_speech = np.ones(len(bands), np.bool_)
    offsets = np.zeros(len(bounds) + 1, np.int64)
    lengths = np.zeros(len(bounds), np.int64)
    for utterance in range(len(bounds)):
        start, stop = bounds[utterance, 0], bounds[utterance, 1]
        rows = frame_indices[offsets[utterance] :]
        levels = np.ones(stop - start + LANES, np.float32)
        count = 0
        for row in range(start, stop):
            energy = np.float32(0)
            for band_energy in bands[row]:
                energy += band_energy
            rows[count] = row
            levels[count] = energy
            count += bool(energy > IDLE_ENERGY) or not gaussian_count
        offsets[utterance + 1] = offsets[utterance] + count
        if not (gaussian_count and count):
            lengths[utterance] = count
            continue
        is_tone = np.zeros(count, np.bool_)
        if detects_tones:
            mark_tones(bands, rows[:count], levels, step_ms, is_tone)
        for offset in range(0, count, LANES):
            store(levels, offset, log(load(levels, offset)) * splat(10 / np.log(10)))
        dilated = _dilate_mask(_detect_speech(levels[:count], is_tone, gaussian_count, step_ms, window_ms), margin)
        for index in range(count):
            is_kept = is_speech[offsets[utterance] + index] = dilated[index] & ~is_tone[index]
            lengths[utterance] += is_kept
    return frame_indices[: offsets[-1]], is_speech[: offsets[-1]], offsets, lengths


@lru_cache(maxsize=16)
def _can_detect_tones(front_end: FrontEnd) -> bool:
    centres = build_filter_bank(front_end).argmax(axis=0) * front_end.sample_rate / front_end.fft_size
    return bool((centres < 4000).sum() >= _MIN_TONE_FILTERS)


def find_activity(bands: np.ndarray, front_end: FrontEnd, bounds: np.ndarray | None = None) -> Activity:
    """Detect speech in filter-bank energies `bands` (frames, filters).

    `bounds` (utterances, 2) gives each utterance's start and stop frame. By default, `bands` is one utterance.
    """
    if bounds is None:
        bounds = np.array([[0, len(bands)]])
    margin = round(front_end.vad_margin_ms / front_end.step_ms)
    timing = float(front_end.step_ms), float(front_end.window_ms)
    bands = np.ascontiguousarray(bands, np.float32)
    detects_tones = bands.shape[1] == front_end.filters and _can_detect_tones(front_end)
    return Activity(*_mark_activity(bands, bounds, front_end.vad, margin, *timing, detects_tones))
