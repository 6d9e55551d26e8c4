"""A UBM set: named mixtures, and the rule that assigns a speaker to one of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm
from scubm_cli.validation import as_indices, check_choice, check_length


@dataclass(frozen=True, eq=False)
class UbmSet:
    """UBMs with their `names` and `genders`. A gender is "" for a UBM that serves both.

    `route` is "all", "gender" or "cluster". `members` maps each clustered speaker to a UBM index.
    """

    gmms: Sequence[Gmm]
    names: Sequence[str] = ("ubm",)
    genders: Sequence[str] = ("",)
    route: str = "all"
    members: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("route", self.route, ("all", "gender", "cluster"))
        check_length("names", self.names, len(self.gmms), "mixture")
        check_length("genders", self.genders, len(self.gmms), "mixture")
        as_indices("members", list(self.members.values()), ("speakers",), len(self.gmms))

    def find_candidates(self, speaker: str, gender: str) -> list[int]:
        """Return the index of the speaker's UBM or, for a speaker who was not clustered, all eligible indices."""
        if speaker in self.members:
            return [self.members[speaker]]
        matching_indices = [
            index for index, ubm_gender in enumerate(self.genders) if gender and ubm_gender in (gender, "")
        ]
        if self.route == "gender" and not matching_indices:
            cause = f"is {gender!r}, which it lacks" if gender else "has no gender. Add them to spk2gender"
            raise InputError(f"The UBM set has a UBM for each gender, but speaker {speaker} {cause}.")
        return matching_indices or list(range(len(self.gmms)))

    def find_parent(self, speakers: Iterable[tuple[str, str]], cluster: str) -> int:
        """Return the index of the one UBM that all of a cluster's (speaker, gender) pairs are assigned to."""
        parents = {index for speaker in speakers for index in self.find_candidates(*speaker)}
        if len(parents) > 1:
            raise InputError(
                f"The speakers of cluster {cluster} belong to {len(parents)} different UBMs, expected 1. "
                "Use a single UBM as the parent, or `cluster --per-gender` under a set by gender."
            )
        return parents.pop()
