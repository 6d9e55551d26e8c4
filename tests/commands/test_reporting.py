import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from scubm_cli.report.tables import Table
from tests.helpers import invoke_scubm, run_expecting_error, run_process, run_scubm

RESULT_FIELDS = {"name", "eer", "min_dcf", "min_dcf_norm", "act_dcf", "cllr", "min_cllr", "targets", "nontargets"}


def test_eval_det_reports_groups_and_differences_for_archives_and_text(demo):
    Path("text").write_text(run_scubm("export", demo.scores))
    argv = "eval-det", "--json", "--by", "gender", demo.trials, demo.scores, "text", demo.exp / "scores/best.h5"
    _, stdout, stderr = invoke_scubm(*argv)
    from_archive, from_text, best = json.loads(stdout)
    assert "may be too narrow" in stderr
    assert "may be too narrow" not in invoke_scubm(*argv, "--people", demo.data / "people")[2]
    assert from_archive.keys() >= RESULT_FIELDS
    assert from_archive["eer_interval"][0] < from_archive["eer"] == from_text["eer"] < from_archive["eer_interval"][1]
    assert best["differences"][0]["eer"] == pytest.approx(best["eer"] - from_archive["eer"])
    assert [(group["name"], group["targets"]) for group in from_archive["groups"]] == [("f", 96), ("m", 96)]


def test_eval_det_writes_nist_results_and_groups_by_a_label_file(demo):
    Path("labels").write_text("".join(f"voice{number} group {number // 16}\n" for number in range(32, 64)))
    assert "group 3" in run_scubm(
        "eval-det", "--by", "labels", "--nist", "out", demo.trials, demo.exp / "scores/best-calibrated.h5"
    )
    rows = [line.split() for line in Path("out").read_text().splitlines()]
    assert rows[0][:6] == ["1side", "n", "1side", "f", "voice32", "voice32-test0"]
    assert {(row[6], float(row[7]) > 2.2925) for row in rows} == {("t", True), ("f", False)}


@pytest.mark.parametrize(("extension", "magic_bytes"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_det_plots_keep_names_as_text(demo, extension, magic_bytes):
    run_scubm("eval-det", "--plot", f"det.{extension}", demo.trials, shutil.copy(demo.scores, r"_$\bad{$ <b>.h5"))
    assert Path(f"det.{extension}").read_bytes().startswith(magic_bytes)
    assert extension != "svg" or r"_$\bad{$ &lt;b&gt;" in Path("det.svg").read_text()


def test_the_report_is_self_contained_and_keeps_names_as_text(demo, tmp_path):
    exp = shutil.copytree(demo.exp, tmp_path / "moved", ignore=shutil.ignore_patterns("audio", "best*", "sd-si*"))
    shutil.copy(demo.scores, exp / "scores/<script>$x$.h5")
    (exp / "data/enroll/spk2<i>").write_text("voice32 $\\frac$\n")
    run_scubm(
        "report", "--resamples", 50, "--system", "baseline-1", "--system", "<script>$x$", "--system", "sc-vtln", exp
    )
    text = (exp / "report.html").read_text()
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(text)
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for tag, attributes in tags if tag == "img"] == ["data:image/png"] * 4
    assert "No significant difference: &lt;script&gt;$x$" in text
    assert "train-ubm --components=64" in text
    assert (exp / "report/warps-sc-vtln.pdf").exists()
    assert not (exp / "report/clusters-sc-mllr.pdf").exists()


@pytest.mark.parametrize("plot_options", [[], ["--plot", "det.png"]])
def test_eval_det_imports_matplotlib_only_for_a_plot(plot_options):
    Path("trials").write_text("m t1 target\nm t2 nontarget\n")
    Path("scores").write_text("m t1 1\nm t2 0\n")
    process = run_process(
        sys.executable, "-X", "importtime", "-m", "scubm_cli", "eval-det", *plot_options, "trials", "scores"
    )
    assert ("matplotlib" in process.stderr) == bool(plot_options)


def test_csv_cells_are_never_formulas():
    assert (
        Table("", "", ["=1+1", "-0.5", "-1.0 to +2.0", "-", "-x"], []).format_csv() == "'=1+1,-0.5,-1.0 to +2.0,-,'-x\n"
    )


def test_validate_lists_every_problem_at_once(demo, tmp_path):
    corpus = shutil.copytree(demo.data, tmp_path / "corpus", ignore=shutil.ignore_patterns("audio"))
    run_scubm("validate", corpus)
    leaked = shutil.copy(next(demo.data.rglob("voice40-test0.wav")), "copy.wav")
    additions = {
        "background/wav.scp": f"leak {leaked}\ngone gone.wav\n",
        "background/utt2spk": "leak voice40\ngone voice00\n",
        "background/spk2gender": "voice40 x\n",
        "trials": "nobody voice40-test0 nontarget\n",
    }
    for name, text in additions.items():
        (corpus / name).write_text((corpus / name).read_text() + text)
    message = run_expecting_error("validate", corpus)
    for phrase in (
        "gender 'x'",
        "gone.wav",
        "share 1 speaker: voice40",
        "leak = voice40-test0",
        "not speakers of enroll: nobody",
    ):
        assert phrase in message
