"""How the strength of evidence depends on the speech duration of a trial's two sides.

A side with d seconds of speech has the reliability d / (d + 6), as in MAP adaptation, and a trial has the product of
its sides'. A calibration's slope and its zero crossing are fixed powers of that product. Fitted powers would
extrapolate erratically, because few trial lists have very short tests.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.validation import as_finite_array

_HALF_RELIABILITY_SECONDS = 6.0


class DurationExponents(NamedTuple):
    """The powers of the reliability that scale the slope, and the zero crossing's distance from the non-target mean."""

    slope: float
    crossing: float


# For scores that are means over frames: with less speech, both classes keep their means and get noisier.
FIXED_MEAN_EXPONENTS = DurationExponents(slope=1 / 2, crossing=0.0)
# For normalised scores and cosines: with less speech, non-targets keep their spread and targets move toward them.
FIXED_SPREAD_EXPONENTS = DurationExponents(slope=1 / 4, crossing=2 / 3)
ALL_EXPONENTS = FIXED_MEAN_EXPONENTS, FIXED_SPREAD_EXPONENTS


def as_durations(seconds: np.ndarray, trial_count: int) -> np.ndarray:
    """Return `seconds`, the speech of each trial's enrolment and test, checked to be (`trial_count`, 2) and >= 0."""
    seconds = as_finite_array("seconds", seconds, (trial_count, 2))
    if (seconds < 0).any():
        raise InputError(f"seconds must not be negative, got {seconds.min():g}.")
    return seconds


def _compute_reliability(seconds: np.ndarray) -> np.ndarray:
    return (seconds / (seconds + _HALF_RELIABILITY_SECONDS)).prod(axis=-1)


@dataclass(frozen=True, eq=False)
class DurationModel:
    """The `exponents` of a calibration, and the durations that it was fitted on.

    `quantiles` is (3, 2): the minimum, median and maximum seconds of speech of the enrolments and of the tests.
    """

    exponents: DurationExponents
    quantiles: np.ndarray

    @classmethod
    def from_seconds(cls, exponents: DurationExponents, seconds: np.ndarray) -> DurationModel:
        """Return the model for training trials with these positive `seconds`, (trial_count, 2)."""
        if not (seconds > 0).all():
            raise InputError("seconds must be positive in every training trial. Omit the trials that have no speech.")
        return cls(exponents, np.quantile(seconds, [0, 0.5, 1], axis=0))

    def compute_factors(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors of the slope and of the zero crossing, both (trial_count,), for `seconds`.

        `seconds` is (trial_count, 2). The factors are 1 at the median durations, and constant above the maximum.
        """
        _, median, maximum = self.quantiles
        reliability = _compute_reliability(np.minimum(seconds, maximum)) / _compute_reliability(median)
        return reliability**self.exponents.slope, reliability**self.exponents.crossing
