"""Validation of speaker models for the scorers that use only their means."""

from collections.abc import Iterable, Iterator

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm
from scubm_cli.validation import as_array

_TOLERANCE = 1e-5  # Relative. Allows for parameters that were stored as float32.


def iter_adapted_models(ubm: Gmm, models: Iterable[Gmm], count: int) -> Iterator[Gmm]:
    """Yield exactly `count` models, each of which must share the weights and variances of `ubm`."""
    verified = {"weights": ubm.weights, "variances": ubm.variances}
    actual_count = 0
    for index, model in enumerate(models):
        if index == count:
            raise InputError(f"count must equal the number of models, which is more than {count}, got {count}.")
        as_array(f"models[{index}].means", model.means, ubm.means.shape)
        for name, previous in verified.items():
            values = getattr(model, name)
            if values is previous or np.array_equal(values, previous):
                continue
            if not np.allclose(values, getattr(ubm, name), rtol=_TOLERANCE, atol=0):
                raise InputError(
                    f"models[{index}].{name} must equal ubm.{name}, got other values. "
                    "Pass the UBM that the models were adapted from, or use ExactScorer."
                )
        verified = {"weights": model.weights, "variances": model.variances}
        actual_count += 1
        yield model
    if actual_count != count:
        raise InputError(f"count must equal the number of models, {actual_count}, got {count}.")
