import json
from pathlib import Path

import pytest

from tests.helpers import ROOT, invoke_scubm, run_expecting_error, run_scubm

FIXTURES = ROOT / "tests/fixtures/format-1"
TRIALS = FIXTURES / "trials"
SCORES = FIXTURES / "scores.h5"


def evaluate(*options):
    return json.loads(run_scubm("eval-det", "--json", "--resamples", 20, *options, TRIALS, SCORES))[0]


def test_each_prior_is_reported_and_the_first_fills_the_usual_fields():
    options = "--p-target", 0.01, "--p-target", 0.5
    first, second, both = evaluate(*options[:2]), evaluate(*options[2:]), evaluate(*options)
    assert both.pop("operating_points") == [{"p_target": 0.01, **first}, {"p_target": 0.5, **second}]
    assert both == first != second
    rows = [line.split()[:4] for line in run_scubm("eval-det", *options, TRIALS, SCORES).splitlines()]
    assert ["scores", "all", "0.5", f"{second['min_dcf']:.4f}"] in rows


def test_each_breakdown_is_reported():
    models = sorted({line.split()[0] for line in TRIALS.read_text().splitlines()})
    Path("site").write_text("".join(f"{model} {'fx'[index % 2]}\n" for index, model in enumerate(models)))
    expected = [
        {**group, "name": f"{source}={group['name']}"}
        for source in ("gender", "site")
        for group in evaluate("--by", source)["groups"]
    ]
    assert evaluate("--by", "gender", "--by", "site")["groups"] == expected


@pytest.mark.parametrize(
    "argv",
    [
        ("eval-det", "--c-miss", 1, "--c-miss=2", TRIALS, SCORES),
        ("eval-det", "--plot", "a.png", "--plot", "b.png", TRIALS, SCORES),
        ("export", "--name", "a", "--name", "b", SCORES),
        ("normalise-scores", "--z", SCORES, "--z", FIXTURES / "score-matrix.h5", SCORES, "out.h5"),
    ],
)
def test_conflicting_values_of_a_single_valued_option_are_an_error(argv):
    assert f"{argv[1]} takes one value" in run_expecting_error(*argv)


def test_distances_get_a_hint_at_the_sign():
    trials = [line.split() for line in TRIALS.read_text().splitlines()]
    for name, target_score in {"distances": -1, "similarities": 1, "constant": 0}.items():
        Path(name).write_text("".join(f"{m} {t} {target_score * int(label)}\n" for m, t, label in trials))
        status, _, log = invoke_scubm("eval-det", TRIALS, name)
        assert status == 0
        assert ("opposite sign its EER is 0.00%" in log) == (name == "distances")
