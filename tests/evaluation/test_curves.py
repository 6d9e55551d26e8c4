"""The interpolated EER, and the Tippett and cross-entropy plots, against other implementations."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import brentq
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve

from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import measure
from scubm_cli.report import plots

IS_TARGET = np.arange(500) % 5 == 0
LLRS = np.random.default_rng(0).normal(size=500) * 2 + np.where(IS_TARGET, 2, -2)


@pytest.mark.parametrize("digits", [0, 6])
def test_interpolated_eer_equals_the_root_of_the_interpolated_roc(digits):
    scores = LLRS.round(digits)
    false_alarm_rates, hit_rates, _ = roc_curve(IS_TARGET, scores)
    expected = brentq(lambda rate: 1 - rate - np.interp(rate, false_alarm_rates, hit_rates), 0, 1)
    assert measure(scores, IS_TARGET, Costs())["eer_interpolated"] == pytest.approx(expected)


def test_tippett_plot_equals_lir_and_marks_a_ratio():
    lir_plotting = pytest.importorskip("lir.plotting")
    expected_axes = Figure().subplots()
    data = pytest.importorskip("lir.data.models").LLRData(features=LLRS / np.log(10), hypothesis=IS_TARGET.astype(int))
    lir_plotting.tippett(expected_axes, data)
    lines = plots.plot_tippett({"a": LLRS}, IS_TARGET, marked_llr=np.log(1000)).axes[0].lines
    for actual, expected in zip(lines[:2], expected_axes.lines[:2], strict=True):
        np.testing.assert_allclose(actual.get_xydata()[::5], expected.get_xydata(), atol=1e-9)
    assert lines[-1].get_xdata()[0] == pytest.approx(3)


def test_cross_entropy_plot_equals_lir():
    calculate_ece = pytest.importorskip("lir.plotting.expected_calibration_error").calculate_ece
    posteriors = IsotonicRegression().fit_transform(LLRS, IS_TARGET).clip(1e-12, 1 - 1e-12)
    optimal_ratios = posteriors / (1 - posteriors) * (~IS_TARGET).sum() / IS_TARGET.sum()
    lines = plots.plot_ece({"a": LLRS}, IS_TARGET).axes[0].lines
    for line, ratios in zip(lines, [np.exp(LLRS), optimal_ratios, np.ones(500)], strict=True):
        priors = 1 / (1 + 10 ** -line.get_xdata())
        np.testing.assert_allclose(line.get_ydata(), calculate_ece(ratios, IS_TARGET.astype(int), priors), atol=1e-7)
