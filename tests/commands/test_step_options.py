"""Options of the steps, their serialized keys, and their in-memory counterparts, on simulated speech."""

from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest

from scubm_cli import commands
from scubm_cli.commands._step import Step, input_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features
from scubm_cli.io.models import read_backgrounds, read_gmms
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.enrollers import MapConfig, SdSiConfig, create_enroller
from scubm_cli.speakers.recordings import InMemoryRecordings
from scubm_cli.speakers.scorers import ScorerFactory, ScoringConfig
from tests.helpers import (
    make_data_directory,
    read_dataset,
    read_trial_scores,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)

SD_SI_SETTINGS = {"ubm_share": None, "variance_floor": 0.001, "relevance": 16.0, "beam": 10.0, "seed": 0}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    data = make_data_directory(root / "data", {f"s{index}": synthesize_speech(speaker=index) for index in range(4)})
    run_scubm("extract-feats", data, root / "features.h5")
    run_scubm("train-ubm", "--components", 8, root / "features.h5", root / "ubm.h5")
    return SimpleNamespace(data=data, features=root / "features.h5", ubm=root / "ubm.h5")


def test_max_frames_truncates_only_longer_cohort_utterances(corpus):
    original = Features(Archive(corpus.features))
    max_frames = int(np.sort(original.lengths)[1])
    assert original.lengths.min() < max_frames < original.lengths.max()
    run_scubm("select-cohort", "--max-frames", max_frames, corpus.features, "cohort.h5")
    cohort = Features(Archive(Path("cohort.h5")))
    for row in range(4):
        np.testing.assert_array_equal(cohort.read_frames(row), original.read_frames(row)[:max_frames])


@pytest.mark.parametrize(("options", "expected_share"), [([], 1.0), (["--ubm-share", 0.4], 0.4)])
def test_ubm_share_scales_the_speaker_independent_variance(corpus, options, expected_share):
    run_scubm("train-sd", "--form=paper", "--components=2", "--passes=1", *options, corpus.ubm, corpus.features, "m.h5")
    (base,) = read_gmms(Archive(Path("m.h5")), "base_")
    (ubm,) = read_gmms(Archive(corpus.ubm))
    np.testing.assert_allclose(base.merge_components().variances, expected_share * ubm.merge_components().variances)


def test_like_binds_an_imported_ubm_to_a_front_end(corpus):
    Path("ubm.txt").write_text(run_scubm("export", "--name", "ubm", corpus.ubm))
    run_scubm("extract-feats", "--scale", "linear", corpus.data, "linear.h5")
    run_scubm("import-ubm", "ubm.txt", "unbound.h5")
    run_scubm("map-adapt", "unbound.h5", "linear.h5", "m.h5")
    run_scubm("import-ubm", "--like", corpus.features, "ubm.txt", "bound.h5")
    run_scubm("map-adapt", "bound.h5", corpus.features, "m.h5")
    assert "--scale=linear" in run_expecting_error("map-adapt", "bound.h5", "linear.h5", "x.h5")
    run_scubm("extract-feats", "--deltas", 0, corpus.data, "static.h5")
    assert "dimension 39, but --like" in run_expecting_error("import-ubm", "--like", "static.h5", "ubm.txt", "x.h5")


def test_weights_apply_to_the_systems_in_order():
    Path("a").write_text("m t 1\nm u 2\n")
    Path("b").write_text("m u 20\nm t 10\n")
    run_scubm("fuse-scores", "--weight", 2, "--weight", -0.5, "a", "b", "fused.h5")
    assert read_trial_scores("fused.h5") == {("m", "t"): -3, ("m", "u"): -6}
    assert "expected 2, got 1" in run_expecting_error("fuse-scores", "--weight", 2, "a", "b", "x.h5")


def test_serialized_keys_are_independent_of_python_names():
    @step("scores", "OUT.h5", "example", stage=Stage.SCORES)
    @click.option("--top-count", "renamed_option", default=3)
    @input_argument("renamed_input", "TRIALS", key="trials")
    def example(context, renamed_option, renamed_input): ...

    Path("list").touch()
    invocation = example.parse_invocation(["list", "out.h5"])
    assert invocation.context.provenance.options == {"top_count": 3}
    assert list(invocation.context.provenance.inputs) == ["trials"]
    assert example.format_argv(invocation.values) == ["example", "--top-count=3", "--", "list", "out.h5"]


def test_steps_declare_exact_options_and_iteration_commands_that_exist():
    steps = {name: command for name in commands.SUMMARIES if isinstance(command := commands.load_command(name), Step)}
    assert any(command.iteration for command in steps.values())
    for command in steps.values():
        flags = {flag for param in command.params for flag in param.opts}
        assert {option.partition("=")[0] for option in command.exact_options} <= flags
        if iteration := command.iteration:
            assert iteration.model_key in steps[iteration.accumulate].params_by_key
            assert {iteration.model_key, "sums"} <= steps[iteration.update].params_by_key.keys()


@pytest.mark.parametrize(
    ("enrol_argv", "config", "method", "top"),
    [
        *(
            (["map-adapt"], MapConfig(relevance=16.0, pass_count=2, beam=10.0), method, top)
            for method, top in [("frames", 3), ("frames", 0), ("linear", 0), ("cosine", 0)]
        ),
        *(
            (
                ["train-sd", "--form", form, "--components", 2, "--passes", 2],
                SdSiConfig(form=form, component_count=2, pass_count=2, **SD_SI_SETTINGS),
                "frames",
                1,
            )
            for form in ("adapted", "paper")
        ),
    ],
)
def test_in_memory_enrolment_and_scoring_equal_the_steps(corpus, enrol_argv, config, method, top):
    run_scubm(*enrol_argv, corpus.ubm, corpus.features, "models.h5")
    run_scubm("score-all", "--method", method, "--top", top, corpus.ubm, "models.h5", corpus.features, "matrix.h5")

    ubm_set = read_backgrounds(Archive(corpus.ubm))
    recordings = Features(Archive(corpus.features)).read_batch(range(4))
    enroller = create_enroller(config, ubm_set)
    models = [enroller.enrol_speaker(InMemoryRecordings([frames]), 0) for frames in recordings]
    scoring_config = ScoringConfig(method=method, top=top, exact_top=False)
    factory = ScorerFactory(scoring_config, ubm_set, enroller.build_model_set(models, [0] * 4))
    ((model_rows, scorer),) = factory.iter_scorers(np.arange(4))
    scores = scorer.score_tests(InMemoryRecordings(recordings), [model_rows] * 4)
    np.testing.assert_allclose(scores, read_dataset("matrix.h5", "scores"), atol=1e-4)
