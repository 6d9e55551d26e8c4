"""Front-end settings.

The default framing, cepstra, deltas and normalisation follow Section 5 of the SC-UBM paper (see `speakers.vtln`).
"""

from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from scubm_cli import limits
from scubm_cli.errors import InputError


def _define_setting(default: Any, help_text: str, allowed: Any = None) -> Any:
    """Return a dataclass field. `allowed` is a list of choices or a (minimum, maximum) pair."""
    return field(default=default, metadata={"help": help_text, "allowed": allowed})


def _check_setting(setting: Field[Any], value: Any) -> None:
    allowed = setting.metadata["allowed"]
    if isinstance(allowed, tuple):
        is_integer = setting.type is int
        is_valid = isinstance(value, Integral if is_integer else Real) and allowed[0] <= value <= allowed[1]
        expected = f"{'an integer' if is_integer else 'a number'} from {allowed[0]} to {allowed[1]}"
    else:
        choices = allowed or [False, True]
        is_valid = value in choices
        expected = "one of " + ", ".join(map(repr, choices))
    if not is_valid:
        raise InputError(f"FrontEnd {setting.name} must be {expected}, got {value!r}.")


@dataclass(frozen=True)
class FrontEnd:
    """The parameters of feature extraction. Each field is also a command-line option."""

    sample_rate: int = _define_setting(8000, "Audio is resampled down to this rate, in Hz.", (2000, 48_000))
    window_ms: float = _define_setting(20.0, "Length of the Hamming window.", (5, 100))
    step_ms: float = _define_setting(10.0, "Time between frames.", (2, 100))
    scale: str = _define_setting("mel", "Spacing of the filters.", ["mel", "linear"])
    filters: int = _define_setting(26, "Number of filters.", (2, 256))
    low_freq: float = _define_setting(100.0, "Lower edge of the filter bank, in Hz.", (0, 24_000))
    high_freq: float = _define_setting(
        -200.0, "Upper edge in Hz; 0 or less counts from half the rate.", (-24_000, 24_000)
    )
    ceps: int = _define_setting(13, "Keep C1 to this cepstrum.", (1, 255))
    c0: bool = _define_setting(False, "Keep C0 too.")
    deltas: int = _define_setting(2, "Orders of deltas to append.", (0, 2))
    double_delta_ceps: int = _define_setting(0, "Keep double deltas for only this many cepstra; 0 is all.", (0, 256))
    vad: int = _define_setting(2, "Gaussians in the voice-activity model; 0 keeps every frame.", [0, 2, 3])
    vad_margin_ms: float = _define_setting(50.0, "Also keep frames this close to speech.", (0, 10_000))
    norm: str = _define_setting(
        "cmvn",
        "Normalise mean and variance or the mean alone over the utterance, both over a sliding window, "
        "or warp each feature to a Gaussian.",
        ["cmvn", "cms", "sliding", "warp", "none"],
    )
    norm_window_ms: float = _define_setting(3000.0, "Window of sliding normalisation and warping.", (100, 60_000))

    def __post_init__(self) -> None:
        for setting in fields(self):
            _check_setting(setting, getattr(self, setting.name))
        if not 0 <= self.low_freq < self.top_freq <= self.sample_rate / 2:
            raise InputError(
                f"Expected --low-freq < --high-freq <= {self.sample_rate / 2:g} Hz (half the sample rate), "
                f"got a band from {self.low_freq:g} to {self.top_freq:g} Hz."
            )
        if self.ceps >= self.filters:
            raise InputError(f"--ceps must be less than --filters ({self.filters}), got {self.ceps}.")
        if self.step_ms > self.window_ms:
            raise InputError(f"--step-ms must be at most --window-ms ({self.window_ms:g}), got {self.step_ms:g}.")
        if self.dim > limits.DIMENSIONS:
            raise InputError(f"{self.dim} dimensions are over the limit of {limits.DIMENSIONS}. Lower --ceps.")

    @property
    def top_freq(self) -> float:
        """The upper edge of the filter bank, in Hz."""
        return self.high_freq if self.high_freq > 0 else self.sample_rate / 2 + self.high_freq

    @property
    def window(self) -> int:
        """The window length, in samples."""
        return round(self.sample_rate * self.window_ms / 1000)

    @property
    def step(self) -> int:
        """The frame shift, in samples."""
        return round(self.sample_rate * self.step_ms / 1000)

    @property
    def fft_size(self) -> int:
        """The smallest power of two that holds a window."""
        return 1 << (self.window - 1).bit_length()

    @property
    def widths(self) -> list[int]:
        """The number of cepstra, of deltas and of double deltas, up to the order `deltas`."""
        static_count = self.ceps + self.c0
        double_delta_count = min(self.double_delta_ceps or static_count, static_count)
        return [static_count, static_count, double_delta_count][: 1 + self.deltas]

    @property
    def dim(self) -> int:
        """The feature dimension."""
        return sum(self.widths)


# Voice activity may differ between sets: the paper uses one kind for background speech and another for SRE 2004.
MUST_MATCH = tuple(setting.name for setting in fields(FrontEnd) if not setting.name.startswith("vad"))
