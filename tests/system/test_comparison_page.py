"""The HTML page of one comparison."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.evaluation.bounds import Validation
from scubm_cli.evaluation.calibration import Calibration
from scubm_cli.system.comparison_page import render_comparison, write_comparison_page
from scubm_cli.system.results import Comparison, RecordingSummary

NAME = r"<script>$\frac{$&.wav"
VALIDATION = Validation(
    bounds=(math.log(0.1), math.log(120)),
    target_llrs=np.array([-1.0, 1, 3, 9]),
    nontarget_llrs=np.array([-9.0, -5, -4, 1, 3]),
    target_count=4,
    nontarget_count=5,
    person_count=3,
    is_cross_validated=True,
)
COMPARISON = Comparison(
    llr=VALIDATION.bounds[1],
    bound="upper",
    threshold=2.0,
    decision="accept",
    system=NAME,
    enroll=[RecordingSummary(NAME, 9.0, 4.5, [(1, 3), (4, 6.5)]), RecordingSummary("silent\udcff.wav", 2.0, 0.0, [])],
    test=RecordingSummary("test.wav", 3.0, 2.0, [(0.5, 2.5)]),
    warnings=[f"{NAME} is short."],
    calibration=Calibration(np.ones(1), 0.0, validation=VALIDATION),
)


def test_page_is_self_contained_and_gives_the_ratio_the_error_rates_and_the_limits():
    page = render_comparison(COMPARISON)
    assert "120 times as likely if they have the same speaker" in page
    assert "The upper bound applied" in page
    assert re.findall(r"<td>([\d.]+)%", page)[:4] == ["50.0", "20.0", "25.0", "40.0"]
    assert "no ratio below 0.1 or above 120" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 2
    assert "<script" not in page
    assert page.count(r"&lt;script&gt;$\frac{$&amp;.wav") == 3


def test_page_words_a_ratio_below_one_and_flags_optimistic_rates():
    calibration = replace(COMPARISON.calibration, validation=replace(VALIDATION, is_cross_validated=False))
    page = render_comparison(replace(COMPARISON, llr=math.log(0.2), bound=None, calibration=calibration))
    assert "are 5 times as likely if they have different speakers" in page
    assert "bound applied" not in page
    assert "optimistic" in page


def test_page_replaces_no_file_of_the_user():
    write_comparison_page(COMPARISON, Path("page.html"))
    assert "Speaker comparison" in Path("page.html").read_text()
    Path("page.html").write_text("notes")
    with pytest.raises(InputError, match="Refusing to overwrite"):
        write_comparison_page(COMPARISON, Path("page.html"))
