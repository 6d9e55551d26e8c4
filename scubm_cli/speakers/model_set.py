"""Enrolled speaker models, as the scorers see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scubm_cli.gmm.model import Gmm, add_parts
from scubm_cli.speakers.recordings import IndexedUbm


@dataclass(frozen=True)
class ModelForm:
    """How a speaker model is parameterised.

    Attributes:
        name: The value of `form` in an archive.
        is_sd_si: The model is a speaker part, added to a scaled UBM. Otherwise it is a MAP-adapted UBM.
        is_mean_adapted: The model differs from the denominator of its score only in its means.
    """

    name: str
    is_sd_si: bool
    is_mean_adapted: bool


MAP_FORM = ModelForm("map", is_sd_si=False, is_mean_adapted=True)
ADAPTED_SD_SI_FORM = ModelForm("adapted", is_sd_si=True, is_mean_adapted=True)
PAPER_SD_SI_FORM = ModelForm("paper", is_sd_si=True, is_mean_adapted=False)
MODEL_FORMS = {form.name: form for form in (MAP_FORM, ADAPTED_SD_SI_FORM, PAPER_SD_SI_FORM)}


@dataclass(frozen=True, eq=False)
class ModelSet:
    """Speaker models that are loaded on demand, so that they need not all fit in memory.

    Attributes:
        form: The form of every model.
        component_count: The number of Gaussians in each mixture that frames are scored on.
        ubm_indices: The index of each model's UBM in its set, (models,).
        iter_stored: Maps model rows to MAP-adapted UBMs, or to SD+SI speaker parts.
        bases: For each UBM, the speaker-independent mixture that its models build on.
        priors: For each UBM, the model that its models were adapted from. Only a mean-adapted form needs them.
    """

    form: ModelForm
    component_count: int
    ubm_indices: np.ndarray
    iter_stored: Callable[[np.ndarray], Iterable[Gmm]]
    bases: Sequence[Gmm]
    priors: Sequence[Gmm]

    def _expand_model(self, model: Gmm, ubm_index: int) -> Gmm:
        return add_parts(model, self.bases[ubm_index]) if self.form.is_sd_si else model

    def iter_gmms(self, rows: np.ndarray) -> Iterator[Gmm]:
        """Yield the mixture that frames are scored on, for the model at each of `rows`."""
        return map(self._expand_model, self.iter_stored(rows), self.ubm_indices[rows], strict=True)

    def get_denominator(self, ubm: IndexedUbm) -> Gmm:
        """Return the mixture in the denominator of the likelihood ratio, for the models of `ubm`."""
        if self.form.is_sd_si and self.form.is_mean_adapted:
            return self._expand_model(self.priors[ubm.index], ubm.index)
        return ubm.gmm
