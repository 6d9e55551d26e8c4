"""New audio, with its features under any front end, and the speech of one side of a comparison."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import soxr

from scubm_cli import limits
from scubm_cli.errors import InputError
from scubm_cli.frontend.features import compute_feature_stack
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import Activity, find_activity
from scubm_cli.io.audio import read_utterances
from scubm_cli.io.audio.channels import select_channel
from scubm_cli.io.audio.stream import FULL_SCALE, Block
from scubm_cli.io.data_directory import Utterance
from scubm_cli.pipeline.audio import build_audio_options
from scubm_cli.validation import check_choice

type Audio = str | os.PathLike[str] | tuple[np.ndarray, int]  # A path, or samples and their rate in Hz.
type Side = Literal["enroll", "test"]

_MAX_UNIT_PEAK = 4  # Floating-point samples with a higher peak are taken to be on the 16-bit scale.


class _Memoizer:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def memoize[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, which is called once for each `key`."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]


class Recording(_Memoizer):
    """The audio called `name`. `decode` maps a rate in Hz to one channel of samples on the 16-bit scale."""

    def __init__(self, name: str, decode: Callable[[int], np.ndarray]) -> None:
        super().__init__()
        self.name = name
        self._decode = decode

    def read_samples(self, sample_rate: int) -> np.ndarray:
        """Return the samples, (N,), at `sample_rate` Hz."""
        return self.memoize(sample_rate, lambda: self._decode(sample_rate))

    def compute_bands(self, front_end: FrontEnd) -> np.ndarray:
        """Return the filter-bank energies, (frames, filters)."""
        samples = self.read_samples(front_end.sample_rate)
        return self.memoize(("bands", front_end), lambda: compute_band_energies([samples], front_end))

    def find_activity(self, front_end: FrontEnd) -> Activity:
        """Return the voice activity."""
        return self.memoize(("activity", front_end), lambda: find_activity(self.compute_bands(front_end), front_end))

    def compute_features(self, front_end: FrontEnd) -> np.ndarray:
        """Return the features, (speech frames, dim)."""
        bands = self.compute_bands(front_end)[None]
        activity = self.find_activity(front_end)
        return self.memoize(("features", front_end), lambda: compute_feature_stack(bands, front_end, activity)[0])

    def list_segments(self, front_end: FrontEnd) -> list[tuple[float, float]]:
        """Return the start and end, in seconds, of each run of speech frames."""
        activity = self.find_activity(front_end)
        frames = activity.frame_indices[activity.is_speech]
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        step_ms = front_end.step_ms
        return [(int(run[0]) * step_ms / 1000, int(run[-1] + 1) * step_ms / 1000) for run in runs if len(run)]


def measure_speech(recordings: Sequence[Recording], front_ends: Iterable[FrontEnd]) -> float:
    """Return the total seconds of speech in `recordings`, by whichever of `front_ends` finds the most."""
    return max(
        sum(int(recording.find_activity(front_end).lengths[0]) for recording in recordings) * front_end.step_ms / 1000
        for front_end in front_ends
    )


def open_utterance(utterance: Utterance, channel: str | None, allow_pipes: bool = False) -> Recording:
    """Return the recording of `utterance`. `channel` is "A", "B" or None."""

    def decode_samples(sample_rate: int) -> np.ndarray:
        _, blocks = next(read_utterances([utterance], build_audio_options(sample_rate, channel, allow_pipes)))
        try:
            return np.concatenate(list(blocks))
        except InputError as error:
            raise InputError(str(error).replace(f"{utterance.id}: {utterance.source}", utterance.id)) from None

    return Recording(utterance.id, decode_samples)


def _convert_samples(samples: np.ndarray, sample_rate: int, channel: str | None) -> np.ndarray:
    """Return one channel of `samples`, (N,) or (N, channels), as float32 on the 16-bit scale."""
    has_valid_shape = samples.size and (samples.ndim == 1 or (samples.ndim == 2 and len(samples) > samples.shape[1]))
    if not has_valid_shape or not (samples.dtype.kind == "f" or samples.dtype in (np.int16, np.int32)):
        raise InputError(
            "The samples must be int16, int32 or floating point, with shape (N,) or (N, channels), "
            f"got {samples.dtype} with shape {samples.shape}."
        )
    if not np.isfinite(samples).all():
        raise InputError("The samples must be finite, got NaN or infinity.")
    if samples.dtype.kind == "i":
        full_scale = -np.iinfo(samples.dtype).min
    else:
        full_scale = 1 if np.abs(samples).max() < _MAX_UNIT_PEAK else FULL_SCALE
    columns = (samples / full_scale).astype(np.float32).reshape(len(samples), -1)
    column = 0
    if columns.shape[1] > 1:
        column = "AB".index(channel) if channel else select_channel([Block(columns, sample_rate)])
    return columns[:, column] * np.float32(FULL_SCALE)


def open_audio(audio: Audio, channel: str | None, default_name: str) -> Recording:
    """Return the recording of `audio`. `channel` is "A", "B" or None. An array is called `default_name`."""
    if channel is not None:
        check_choice("channel", channel, ("A", "B"))
    match audio:
        case str() | os.PathLike():
            path = os.fspath(audio)
            return open_utterance(Utterance(path, "", "", os.path.abspath(path)), channel)  # noqa: PTH100
        case (np.ndarray() as samples, int() | np.integer() as input_rate):

            def decode_samples(sample_rate: int) -> np.ndarray:
                if not sample_rate <= input_rate <= limits.SAMPLE_RATE:
                    raise InputError(
                        f"The sample rate of {default_name} must be from {sample_rate} to {limits.SAMPLE_RATE} Hz, "
                        f"got {input_rate}."
                    )
                mono = _convert_samples(samples, int(input_rate), channel)
                return mono if input_rate == sample_rate else soxr.resample(mono, input_rate, sample_rate)

            return Recording(default_name, decode_samples)
    raise InputError(f"{default_name} must be a path or a tuple (samples, sample_rate), got {type(audio).__name__}.")


@dataclass(eq=False)
class Speech:
    """One speaker's enrolment `recordings`, or one test.

    Attributes:
        side: Which of the two it is.
        seconds: The duration of its detected speech.
        speaker: The enrolled speaker's id, by which a UBM set finds its own members, or "".
        gender: "m", "f" or "".
        excluded_speakers: Background speakers to leave out of the cohort that normalises this side.
    """

    recordings: Sequence[Recording]
    side: Side
    seconds: float
    speaker: str = ""
    gender: str = ""
    excluded_speakers: Sequence[str] = ()
    cache: _Memoizer = field(default_factory=_Memoizer)

    @property
    def name(self) -> str:
        return ", ".join(recording.name for recording in self.recordings)

    def exclude_speakers(self, speakers: Sequence[str]) -> Speech:
        """Return this speech with `excluded_speakers` set. The cache is shared."""
        return replace(self, excluded_speakers=speakers)
