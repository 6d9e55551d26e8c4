"""Formats vectors, matrices and diagonal GMMs in Kaldi's text format."""

from typing import NamedTuple

import numpy as np


class GmmParameters(NamedTuple):
    """The arrays of a diagonal GMM with C components and D dimensions."""

    weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, D)
    variances: np.ndarray  # (C, D)


def format_matrix(matrix: np.ndarray) -> str:
    """Return a two-dimensional `matrix` with one line for each row. Nine digits preserve a float32 exactly."""
    row_count, column_count = matrix.shape
    row_template = "\n  " + "%.9g " * column_count
    body = (row_template * row_count) % tuple(matrix.ravel().tolist())
    return f"[{body or ' '}]"


def format_vector(vector: np.ndarray) -> str:
    """Return a one-dimensional `vector` on one line."""
    return format_matrix(vector[None]).replace("\n ", "")


def format_gmm(gmm: GmmParameters) -> str:
    """Return `gmm` as a `<DiagGMM>`, which stores natural parameters and each component's log-likelihood at zero."""
    weights, means, variances = gmm
    gconsts = np.log(weights) - (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1) / 2
    return (
        "<DiagGMM>\n"
        f"<GCONSTS> {format_vector(gconsts)}\n"
        f"<WEIGHTS> {format_vector(weights)}\n"
        f"<MEANS_INVVARS> {format_matrix(means / variances)}\n"
        f"<INV_VARS> {format_matrix(1 / variances)}\n"
        "</DiagGMM>\n"
    )
