"""The recipe options for seeds, variants, a development corpus and outside systems, on a tiny corpus."""

import json
import shutil
from types import SimpleNamespace

import pytest

from scubm_cli.io.archive import Archive
from tests.corpora.speaker_directories import write_speakers
from tests.helpers import read_trial_scores, run_expecting_error, run_recipe, run_scubm

VARIANT = "r $4"


def read_mtimes(exp):
    return {path: (path.lstat().st_mtime_ns, path.stat().st_mtime_ns) for path in exp.rglob("*.h5")}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    root = tmp_path_factory.mktemp("options") / "my $speech"
    directories = {
        name: write_speakers(root / name, [f"{name}{index}" for index in range(6)], 10 * number, 3, 2.0)
        for number, name in enumerate(["corpus", "background", "dev"])
    }
    options = ["--corpus", directories["corpus"], "--background", directories["background"], "--components", 8]
    return SimpleNamespace(root=root, options=options, **directories)


@pytest.fixture(scope="module")
def experiment(corpora):
    """baseline-1 and a variant, under two seeds and with --dev. Then the same with outside scores and a report."""
    exp = corpora.root / "exp"
    options = [*corpora.options, "--dev", corpora.dev, "--seeds", "0 1"]
    options += ["--variant", f"{VARIANT}=baseline-1 map-adapt --relevance 4"]
    run_recipe("custom", *options, "--exp", exp, "--stop-stage", 5)
    for option, directory in ("--scores", exp), ("--dev-scores", exp / "dev"):
        path = corpora.root / f"{directory.name}.txt"
        path.write_text(run_scubm("export", directory / "scores/baseline-1.h5"))
        options += [option, f"other={path}"]
    options += ["--by", "duration", "--costs", "voxsrc"]
    run_recipe("custom", *options, "--exp", exp)
    results = {result["name"]: result for result in json.loads((exp / "results.json").read_text())}
    return SimpleNamespace(exp=exp, options=options, results=results)


def test_a_seed_reaches_the_ubm_and_shares_the_features(experiment):
    features = experiment.exp / "seeds/1/features/sc-ubm"
    assert {path.name for path in features.glob("*.h5") if not path.is_symlink()} == {"ubm-8.h5"}
    assert Archive(features / "ubm-8.h5").origin.options["seed"] == 1
    first, second = (read_trial_scores(experiment.exp / run / "scores/baseline-1.h5") for run in (".", "seeds/1"))
    assert first.keys() == second.keys()
    assert first != second
    assert len(experiment.results[VARIANT]["eer_by_seed"]) == 2


def test_a_variant_changes_one_step_and_leaves_its_base_alone(experiment):
    variant = experiment.exp / "variants" / VARIANT
    (models,) = (path for path in variant.rglob("*.h5") if not path.is_symlink())
    assert Archive(models).origin.options["relevance"] == 4
    assert Archive(experiment.exp / "systems/baseline-1/models.h5").origin.options["relevance"] != 4
    assert Archive(experiment.exp / f"scores/{VARIANT}.h5").get_input_path("models") == models.resolve()


def test_the_development_trials_fit_every_calibration(corpora, experiment):
    exp = experiment.exp
    names = [name + suffix for name in ("baseline-1", VARIANT, "other") for suffix in ("", "-calibrated")]
    assert list(experiment.results) == names
    for name in names[1::2]:
        assert experiment.results[name]["calibrated"]
        calibration = Archive(Archive(exp / f"scores/{name}.h5").get_input_path("calibration"))
        assert calibration.get_input_path("trials") == (exp / "data/dev/trials").resolve()
    assert (exp / "dev/features/sc-ubm/ubm-8.h5").samefile(exp / "features/sc-ubm/ubm-8.h5")
    assert (exp / "seeds/1/dev/features/sc-ubm/test.h5").samefile(exp / "dev/features/sc-ubm/test.h5")
    run_scubm("export-system", "--system", VARIANT, exp, "system.h5")


def test_a_development_calibration_of_an_earlier_ubm_is_rejected(corpora, experiment, tmp_path):
    exp = shutil.copytree(experiment.exp, tmp_path / "exp", symlinks=True)
    shutil.copyfile(exp / "calibration/baseline-1.h5", "earlier.h5")
    options = "--dev", corpora.dev, "--systems", "baseline-1", "--seeds", 1, "--seed", 0, "--stop-stage", 5
    run_recipe("custom", *corpora.options, "--exp", exp, *options)
    shutil.copyfile("earlier.h5", exp / "calibration/baseline-1.h5")
    assert "has changed since" in run_expecting_error("export-system", "--system", "baseline-1", exp, "system.h5")


def test_the_report_gets_its_options(experiment):
    result = experiment.results["other"]
    assert "voxsrc" in json.dumps(result["costs"])
    assert "duration=" in json.dumps(result["groups"])


def test_a_rerun_changes_nothing(experiment):
    before = read_mtimes(experiment.exp)
    assert "0 steps ran" in run_recipe("custom", *experiment.options, "--exp", experiment.exp).stderr
    assert read_mtimes(experiment.exp) == before


def test_a_changed_variant_never_writes_through_a_link(corpora, experiment, tmp_path):
    exp = shutil.copytree(experiment.exp, tmp_path / "exp", symlinks=True)
    base_ubm = exp / "features/sc-ubm/ubm-8.h5"
    base_content = base_ubm.read_bytes()
    variant = f"{VARIANT}=baseline-1 train-ubm --components 4; cluster --clusters 2"
    process = run_recipe("custom", *corpora.options, "--exp", exp, "--variant", variant, "--stop-stage", 5, check=False)
    assert "changes cluster, but baseline-1 runs only: extract-feats map-adapt score train-ubm." in process.stderr
    assert base_ubm.read_bytes() == base_content
    ubm = Archive(exp / "variants" / VARIANT / "features/sc-ubm/ubm-8.h5")
    assert ubm.origin.options["components"] == 4
    assert ubm.get_input_path("feats") == base_ubm.with_name("background.h5").resolve()


def test_utterance_pairs_do_not_adapt_to_their_enrolment(corpora, tmp_path):
    corpus = shutil.copytree(corpora.corpus, tmp_path / "pairs")
    (corpus / "trials").write_text("1 corpus0/0.wav corpus0/1.wav\n0 corpus0/1.wav corpus1/0.wav\n")
    options = "--corpus", corpus, "--components", 8, "--exp", "exp", "--stop-stage", 4
    assert "would adapt to test audio" in run_recipe("custom", *options, "--adapt", "enroll", check=False).stderr
    (tmp_path / "extra").mkdir()
    shutil.copy(corpus / "corpus0/0.wav", tmp_path / "extra")  # It occurs only on the left of a pair.
    assert "adapt and enroll share" in run_recipe("custom", *options, "--adapt", "extra", check=False).stderr
    run_recipe("custom", *options)
    assert sorted(path.name for path in (tmp_path / "exp/systems").iterdir()) == ["baseline-1", "best"]
    inputs = Archive(tmp_path / "exp/systems/best/mel/domain.h5").origin.inputs
    assert not any("enroll" in source["path"] for source in inputs.values())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--seeds", "1 1"], "distinct whole numbers"),
        (["--variant", "best=baseline-1 score --top 3"], "belongs to another system"),
        (["--variant", "../x=baseline-1 score --top 3"], "no slash"),
        (["--variant", "x=baseline-1 --top 3"], "NAME=SYSTEM COMMAND OPTION"),
        (["--variant", "x=missing score --top 3"], "no system 'missing'"),
        (["--scores", "x=missing.txt"], "no file missing.txt"),
        (["--dev-scores", "x=missing.txt"], "needs --dev DIR and --scores x=FILE"),
        (["--adapt", "enrol"], "enroll, none or a directory"),
        (["--systems", "neural"], "--extractor"),
    ],
)
def test_invalid_options_fail_before_any_work(options, expected, tmp_path):
    assert expected in run_recipe("demo", *options, check=False).stderr
    assert not (tmp_path / "exp").exists()
