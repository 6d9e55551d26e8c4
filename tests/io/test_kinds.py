"""The declarations of archive kinds: their schemas, ids, summaries and exporters."""

import io
import re
import sys
from pathlib import Path

import h5py
import kaldiio
import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.io import kaldi
from scubm_cli.io.archive import Archive, Provenance, create_archive, kinds
from scubm_cli.io.archive.schema import ArchiveKind, DatasetSchema
from tests.helpers import ROOT, run_expecting_error, run_process, run_scubm

FIXTURES = ROOT / "tests/fixtures/format-1"
FLOAT32_TOLERANCE = 1e-6


def read_with_h5py(path):
    with h5py.File(path, locking=False) as file:
        return {name: data.asstr()[()] if data.dtype.kind == "S" else data[()] for name, data in file.items()}


def export_rows(path):
    return [line.split() for line in run_scubm("export", path).splitlines()]


def assert_exports_ark(path, expected):
    actual = dict(kaldiio.load_ark(io.BytesIO(run_scubm("export", path).encode())))
    assert list(actual) == list(expected)
    for key, values in expected.items():
        np.testing.assert_allclose(actual[key], values, rtol=FLOAT32_TOLERANCE)


def read_summary(path):
    return dict(re.findall(r"^(.+?): +(.*)$", run_scubm("info", path), re.MULTILINE))


def test_every_declared_dataset_is_documented_under_its_kind():
    table = (ROOT / "docs/archives.md").read_text().partition("## Datasets")[2]
    sections = re.split(r"^\| ([a-z-]+) \|", table, flags=re.MULTILINE)[1:]
    documentation = dict(zip(sections[::2], sections[1::2], strict=True))
    documentation["score-matrix"] += documentation["scores"]
    assert sorted(documentation) == sorted(kind.name for kind in kinds.KINDS)
    for kind in kinds.KINDS:
        assert [name for name in kind.datasets if f"`{name}`" not in documentation[kind.name]] == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.h5")), ids=lambda path: path.name)
def test_released_archives_match_their_schema_and_summary(path):
    archive = Archive(path, shard=True)
    datasets = read_with_h5py(path)
    summary = read_summary(path)
    assert summary["kind"] == archive.kind
    assert summary["made by"].split()[:2] == ["scubm", archive.origin.command]
    assert summary["datasets"] == ", ".join(f"{name} {list(values.shape)}" for name, values in datasets.items())
    for name in datasets:
        kinds.get_kind(archive.kind).check_dataset(name, archive.read(name))
    for name in datasets.keys() & {"utterances", "speakers", "models", "tests", "clusters", "names", "skipped"}:
        assert summary[name] == str(len(set(datasets[name])))
    for key in archive.meta.keys() & {"dim", "route", "form"}:
        assert summary[key] == str(archive.meta[key])


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"weight": np.ones(2)}, "no dataset weight for calibration"),
        ({"weights": ["a"]}, r"type \|S1 .* expected float"),
        ({"weights": np.ones((2, 2))}, r"shape \(2, 2\), expected float with 1 axis"),
    ],
)
def test_dataset_that_violates_the_schema_is_not_written(datasets, message):
    with (
        pytest.raises(InputError, match=message),
        create_archive(Path("out.h5"), "calibration", Provenance("train-calibration"), {}) as writer,
    ):
        writer.add(**datasets)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("kind", "has_content_id"), [("channel", True), ("calibration", False)])
def test_id_is_a_digest_of_either_content_or_provenance(kind, has_content_id):
    def compute_id(command, weight):
        with create_archive(Path("out.h5"), kind, Provenance(command), {}) as writer:
            writer.add(weights=np.array([weight]))
        return Archive(Path("out.h5")).close().id

    assert (compute_id("a", 1.0) == compute_id("b", 1.0)) == has_content_id
    assert (compute_id("a", 1.0) != compute_id("a", 2.0)) == has_content_id


def test_one_declaration_adds_a_kind(monkeypatch):
    labels_kind = ArchiveKind(
        name="labels",
        datasets={"labels": DatasetSchema(str, ("item",), is_counted=True)},
        export_text=lambda archive: archive.read_strings("labels"),
    )
    monkeypatch.setattr(kinds, "KINDS", (*kinds.KINDS, labels_kind))
    for job_number, labels in enumerate([["a", "b"], ["b", "c"]], 1):
        provenance = Provenance("label", job=(job_number, 2))
        with create_archive(Path(f"{job_number}.h5"), "labels", provenance, {"notes": []}) as writer:
            writer.add(labels=labels)
    run_scubm("merge", "2.h5", "1.h5", "merged.h5")
    assert run_scubm("export", "merged.h5") == "abbc"
    assert read_summary("merged.h5")["labels"] == "3"


def test_features_export_matches_the_datasets():
    datasets = read_with_h5py(FIXTURES / "features.h5")
    frames = np.split(datasets["frames"], np.cumsum(datasets["lengths"])[:-1])
    assert_exports_ark(FIXTURES / "features.h5", dict(zip(datasets["utterances"], frames, strict=True)))


def test_stats_export_matches_the_datasets():
    datasets = read_with_h5py(FIXTURES / "stats.h5")
    rows = zip(datasets["utterances"], datasets["counts"], datasets["offsets"], strict=True)
    assert_exports_ark(FIXTURES / "stats.h5", {name: np.c_[counts[0], offsets[0]] for name, counts, offsets in rows})


def test_supervectors_export_matches_the_datasets():
    datasets = read_with_h5py(FIXTURES / "supervectors.h5")
    expected = dict(zip(datasets["speakers"], datasets["supervectors"], strict=True))
    assert_exports_ark(FIXTURES / "supervectors.h5", expected)


@pytest.mark.parametrize("name", ["channel", "calibration", "ubm-sums", "channel-sums"])
def test_numeric_export_matches_the_datasets(name):
    path = FIXTURES / f"{name}.h5"
    expected = {key: values.reshape(-1, values.shape[-1]) for key, values in read_with_h5py(path).items()}
    assert_exports_ark(path, expected)


def test_warps_export_matches_the_datasets():
    datasets = read_with_h5py(FIXTURES / "warps.h5")
    actual = {speaker: float(warp) for speaker, warp in export_rows(FIXTURES / "warps.h5")}
    assert actual == pytest.approx(dict(zip(datasets["speakers"], datasets["warps"], strict=True)))


def test_clusters_export_matches_the_datasets():
    datasets = read_with_h5py(FIXTURES / "clusters.h5")
    expected = dict(zip(datasets["speakers"], datasets["clusters"][datasets["member_of"]], strict=True))
    assert dict(export_rows(FIXTURES / "clusters.h5")) == expected


@pytest.mark.parametrize("name", ["scores.h5", "score-matrix.h5"])
def test_scores_export_matches_the_datasets(name):
    datasets = read_with_h5py(FIXTURES / name)
    if name == "scores.h5":
        index_pairs = zip(datasets["test_index"], datasets["model_index"], strict=True)
    else:
        index_pairs = np.ndindex(datasets["scores"].shape)
    trials = [(datasets["models"][model], datasets["tests"][test]) for test, model in index_pairs]
    actual = {(model, test): float(score) for model, test, score in export_rows(FIXTURES / name)}
    assert list(actual) == sorted(trials)
    assert actual == pytest.approx(dict(zip(trials, datasets["scores"].ravel(), strict=True)))


@pytest.mark.parametrize(
    ("name", "names_dataset"), [("scubm.h5", "names"), ("models.h5", "models"), ("sd-models.h5", "models")]
)
def test_gmm_export_matches_the_datasets(name, names_dataset):
    datasets = read_with_h5py(FIXTURES / name)
    expected_text = ""
    for row, gmm_name in enumerate(datasets[names_dataset]):
        gmm_text = run_scubm("export", "--name", gmm_name, FIXTURES / name)
        expected_text += f"{gmm_name} {gmm_text}"
        Path("gmm.txt").write_text(gmm_text)
        actual = kaldi.read_gmm(Path("gmm.txt"))
        for key, values in {"weights": actual.weights, "means": actual.means, "variances": actual.variances}.items():
            expected = datasets[key][row] if key in datasets else datasets[f"base_{key}"][0]
            np.testing.assert_allclose(values, expected, rtol=FLOAT32_TOLERANCE)
    assert run_scubm("export", FIXTURES / name) == expected_text


@pytest.mark.parametrize(
    ("options", "name", "message"),
    [
        (["--name", "x"], "ubm.h5", "no GMM named x. It has ubm."),
        (["--name", "x"], "scores.h5", "is a scores archive, expected background or models"),
        (["--ark", "out.ark"], "ubm.h5", "is a background archive, expected features"),
    ],
)
def test_export_option_that_does_not_suit_the_archive_is_rejected(options, name, message):
    assert message in run_expecting_error("export", *options, FIXTURES / name)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("command", ["info", "export"])
def test_command_does_not_import_the_compiler(command):
    argv = sys.executable, "-X", "importtime", "-m", "scubm_cli", command, FIXTURES / "models.h5"
    import_log = run_process(*argv).stderr
    assert "h5py" in import_log
    assert "numba" not in import_log
