"""The detection cost function (DCF) and its Bayes decision threshold."""

import math
from dataclasses import dataclass
from typing import Any

from scubm_cli.validation import check_positive


@dataclass(frozen=True)
class Costs:
    """The costs of a miss and of a false alarm, and the prior of a target. The defaults are NIST's of 2004."""

    c_miss: float = 10.0
    c_fa: float = 1.0
    p_target: float = 0.01

    def __post_init__(self) -> None:
        check_positive("c_miss", self.c_miss)
        check_positive("c_fa", self.c_fa)
        check_positive("p_target", self.p_target, 1)

    def compute_dcf(self, miss_rates: Any, false_alarm_rates: Any) -> Any:
        """Return the unnormalised detection cost of miss and false-alarm rates in [0, 1], which may be arrays."""
        return self.c_miss * self.p_target * miss_rates + self.c_fa * (1 - self.p_target) * false_alarm_rates

    @property
    def default_dcf(self) -> float:
        """The cost of accepting or of rejecting every trial, whichever is lower. It normalises the DCF."""
        return min(self.compute_dcf(1, 0), self.compute_dcf(0, 1))

    @property
    def threshold(self) -> float:
        """The natural-log likelihood ratio at which accepting and rejecting cost the same."""
        return math.log(self.compute_dcf(0, 1) / self.compute_dcf(1, 0))

    def is_accepted(self, scores: Any) -> Any:
        """Return the Bayes decision for a natural-log likelihood ratio, or for an array of them."""
        return scores > self.threshold


# The operating points of public evaluations. A setting's cost is the mean of the normalised costs at its points.
COST_SETTINGS = {
    "sre08": (Costs(10, 1, 0.01),),
    "sre10": (Costs(1, 1, 0.001),),
    "sre16": (Costs(1, 1, 0.01), Costs(1, 1, 0.005)),
    "voxsrc": (Costs(1, 1, 0.05),),
}
