"""scubm beside Kaldi and SIDEKIT: CPU seconds of whole commands, on one thread and the same inputs."""

import subprocess
import time
import timeit
from pathlib import Path

import numpy as np
from measurement import ROOT, Command, measure_interleaved, run_script
from tables import format_ratio, print_header, print_row
from workloads import DataSets, list_speakers, list_utterances, read_sets, write_random_trials
from workspace import Workspace

from scubm_cli.gmm.estep import Aligner
from scubm_cli.io.archive import Archive
from scubm_cli.io.data_directory import read_data_directory, write_data_directory
from scubm_cli.io.export import export_gmm
from scubm_cli.io.models import read_gmms

_TITLES = "Command", "Peer's work", "Peer, s", "scubm, s", "Ratio", "Peak MB"
_MODELS_PER_TEST = 22
_WARP_COUNT = 21
_IVECTOR_RANK = 200
_PLDA_DIM = 200
_RECORDINGS_PER_SPEAKER = 10
_ESTEP_FRAMES = 100_000
# In templates, {set} names a data directory, and the features in {set}.h5, {set}.ark and {set}.scp.
_MFCC = (
    "compute-mfcc-feats --sample-frequency=8000 --frame-length=20 --dither=0 --vtln-warp={warp} "
    "scp:{{set}}/wav.scp ark:- | add-deltas ark:- ark:out.ark"
)
_LIKELIHOODS = "gmm-global-get-frame-likes --average=true"


def _print_comparison(label: str, peer_work: str, peer_seconds: float, seconds: float, peak_cell: str = "") -> None:
    """Print one row under `_TITLES`."""
    print_row(label, peer_work, f"{peer_seconds:.1f}", f"{seconds:.2f}", format_ratio(peer_seconds, seconds), peak_cell)


def _time_kaldi(template: str, set_name: str) -> float:
    """Return the CPU seconds of a script on `set_name`, less those on one utterance."""
    seconds, startup_seconds = (
        Command(template.format(set=name), "out.ark").run().cpu_seconds for name in (set_name, "one")
    )
    return seconds - startup_seconds


def _compare_step(template: str, set_name: str, kaldi_work: str, kaldi_seconds: float, note: str = "") -> None:
    """Print the row of a subcommand on `set_name`, less its time on one utterance."""
    commands = [
        Command(f"scubm {template.format(set=name)} --threads 1 out.h5", "out.h5") for name in (set_name, "one")
    ]
    run, startup = measure_interleaved(commands)
    seconds = run.cpu_seconds - startup.cpu_seconds
    _print_comparison(f"`{template.split()[0]}`{note}", kaldi_work, kaldi_seconds, seconds, f"{run.peak_megabytes:.0f}")


def _compare_with_startup(arguments: str, note: str, kaldi_work: str, kaldi_script: str) -> None:
    """Print the row of a subcommand whose model, on both sides, costs too much for one utterance to give start-up."""
    kaldi_seconds = Command(kaldi_script).run().cpu_seconds
    (run,) = measure_interleaved([Command(f"scubm {arguments}")])
    label = f"`{arguments.split()[0]}`{note} †"
    _print_comparison(label, kaldi_work, kaldi_seconds, run.cpu_seconds, f"{run.peak_megabytes:.0f}")


def _export_gmm(archive_path: str, name: str, output_path: str) -> None:
    """Write a GMM in Kaldi's binary format, which it reads faster than text."""
    text = export_gmm(Path(archive_path), name)
    subprocess.run(["gmm-global-copy", "-", output_path], input=text, text=True, capture_output=True, check=True)


def _write_inputs(workspace: Workspace, sets: DataSets) -> None:
    """Write the data directories, features and models in both toolkits' formats."""
    for archive_path in [*workspace.prepare_features().glob("*.h5"), *workspace.prepare_models().glob("*.h5")]:
        Path(archive_path.name).symlink_to(archive_path)
    write_data_directory(Path("enroll"), sets["enroll"])
    write_data_directory(Path("all"), list_utterances(sets))
    write_data_directory(Path("one"), sets["test"][:1])
    write_data_directory(Path("short"), read_data_directory(workspace.prepare_short_files()))
    run_script("for name in one all; do scubm extract-feats $name $name.h5; done")
    run_script("for name in background enroll test one all; do scubm export --ark $name.ark $name.h5; done")
    run_script("for name in background one; do scubm cluster --by gender $name.h5 $name-clusters.h5; done")
    _export_gmm("ubm.h5", "ubm", "ubm.kaldi")
    for model in list_speakers(sets["enroll"]):
        _export_gmm("models.h5", model, f"{model}.kaldi")


def _compare_features() -> None:
    for set_name, note in (("all", ", 20 s files"), ("short", ", 2 s files")):
        kaldi_seconds = _time_kaldi(_MFCC.format(warp=1), set_name)
        _compare_step("extract-feats {set}", set_name, "MFCCs and deltas, without VAD", kaldi_seconds, note)
    one_warp = f"{_MFCC.format(warp=1.1)}\n{_LIKELIHOODS} ubm.kaldi ark:{{set}}.ark ark,t:likes"
    kaldi_work = f"Features and likelihoods, timed once and counted {_WARP_COUNT} times"
    _compare_step("estimate-warp ubm.h5 {set}", "enroll", kaldi_work, _WARP_COUNT * _time_kaldi(one_warp, "enroll"))


def _compare_adaptation() -> None:
    pass_seconds = _time_kaldi("gmm-global-acc-stats ubm.kaldi ark:{set}.ark acc", "background")
    kaldi_work = "One pass of `gmm-global-acc-stats`, counted twice"
    _compare_step("map-adapt ubm.h5 {set}.h5", "background", kaldi_work, 2 * pass_seconds)
    _compare_step("build-scubm ubm.h5 {set}-clusters.h5 {set}.h5", "background", "That pass", pass_seconds)
    _compare_step("mllr-supervec ubm.h5 {set}.h5", "background", "That pass", pass_seconds)


def _write_model_lists(set_name: str, tests_by_model: dict[str, list[str]]) -> None:
    """Write SET.models and, for each model, the scp lines of its own tests' features and Gaussian selections."""
    Path(f"{set_name}.models").write_text("\n".join(tests_by_model))
    for suffix in ("scp", "top.scp"):
        lines = {line.split()[0]: line for line in Path(f"{set_name}.{suffix}").read_text().splitlines(keepends=True)}
        for model, tests in tests_by_model.items():
            Path(f"{set_name}.{model}.{suffix}").write_text("".join(lines[test] for test in sorted(tests)))


def _compare_scoring(sets: DataSets) -> None:
    # Kaldi is fastest with whole arks if a model claims every test, and otherwise with an scp of the model's own.
    all_tests = "--gselect=ark,s,cs:{set}.top.ark $model.kaldi ark:{set}.ark ark,t:likes"
    claimed_tests = "--gselect=scp,s,cs:{set}.$model.top.scp $model.kaldi scp:{set}.$model.scp ark,t:likes"
    selection = "gmm-gselect --n=15 ubm.kaldi ark:{set}.ark ark,scp:{set}.top.ark,{set}.top.scp"
    shared_seconds = _time_kaldi(f"{selection}; model=ubm; {_LIKELIHOODS} {all_tests}", "test")
    models = list_speakers(sets["enroll"])
    tests = [utterance.id for utterance in sets["test"]]
    count = min(_MODELS_PER_TEST, len(models))
    for candidates, kaldi_arguments, note, kaldi_work in (
        (models[:count], all_tests, f"the same {count} models", "Top-15 selection, and each model's likelihoods"),
        (models, claimed_tests, f"a random {count} of {len(models)}", "The same, each model on its own tests by scp"),
    ):
        for set_name, set_tests in (("test", tests), ("one", tests[:1])):
            _write_model_lists(set_name, write_random_trials(Path(f"{set_name}.trials"), candidates, set_tests, count))
        model_loop = f"for model in $(cat {{set}}.models); do {_LIKELIHOODS} {kaldi_arguments}; done"
        kaldi_seconds = shared_seconds + _time_kaldi(model_loop, "test")
        template = "score ubm.h5 models.h5 {set}.h5 {set}.trials"
        _compare_step(template, "test", kaldi_work, kaldi_seconds, f", {note} for each test")


def _compare_ivectors() -> None:
    run_script("scubm train-ubm --components 512 --grow-frames 50 --passes 1 all.h5 ubm512.h5")
    _export_gmm("ubm512.h5", "ubm", "ubm512.kaldi")
    run_script(f"""gmm-global-to-fgmm ubm512.kaldi full.kaldi
        ivector-extractor-init --ivector-dim={_IVECTOR_RANK} --use-weights=false full.kaldi 0.ie""")
    _compare_with_startup(
        "collect-stats --threads 1 ubm512.h5 all.h5 stats.h5",
        ", 512 × 39",
        "`gmm-global-get-post`",
        "gmm-global-get-post --n=20 --min-post=0.025 ubm512.kaldi ark:all.ark ark:post.ark",
    )
    inputs = "ark:all.ark ark,s,cs:post.ark"
    _compare_with_startup(
        f"train-ivector --threads 1 --rank {_IVECTOR_RANK} --passes 1 ubm512.h5 stats.h5 extractor.h5",
        f", one pass at rank {_IVECTOR_RANK}",
        "Accumulation and update",
        f"""ivector-extractor-acc-stats --num-threads=1 --update-variances=false --compute-auxf=false 0.ie {inputs} acc
        ivector-extractor-est --num-threads=1 0.ie acc 1.ie""",
    )
    _compare_with_startup(
        "extract-ivectors --threads 1 extractor.h5 stats.h5 ivectors.h5",
        "",
        "`ivector-extract`",
        f"ivector-extract --num-threads=1 --compute-objf-change=false 1.ie {inputs} ark:ivectors.ark",
    )


def _write_simulated_vectors(speaker_count: int) -> None:
    """Write the vectors of `speaker_count` training speakers, as many models and tests, and all their trials."""
    rng = np.random.default_rng(0)
    means = rng.standard_normal((speaker_count, _PLDA_DIM))
    spk2utt = [[f"u{speaker}-{index}" for index in range(_RECORDINGS_PER_SPEAKER)] for speaker in range(speaker_count)]
    utt2spk = {name: speaker for speaker, names in enumerate(spk2utt) for name in names}
    np.savez("train.npz", **{name: rng.normal(means[speaker]) for name, speaker in utt2spk.items()})
    np.savez("probe.npz", **{f"p{index}": rng.standard_normal(_PLDA_DIM) for index in range(speaker_count)})
    np.savez("model.npz", **{f"m{index}": rng.standard_normal(_PLDA_DIM) for index in range(speaker_count)})
    Path("utt2spk").write_text("".join(f"{name} s{speaker}\n" for name, speaker in utt2spk.items()))
    Path("spk2utt").write_text("".join(f"s{speaker} {' '.join(names)}\n" for speaker, names in enumerate(spk2utt)))
    Path("pairs").write_text("".join(f"m{model} p{test}\n" for model, test in np.ndindex(speaker_count, speaker_count)))
    run_script("""scubm import-embeddings --utt2spk utt2spk train.npz train.h5
        for name in model probe; do scubm import-embeddings $name.npz $name.h5; done
        for name in train model probe; do scubm export --ark $name.ark $name.h5; done""")


def _compare_plda(speaker_count: int) -> None:
    _write_simulated_vectors(speaker_count)
    _compare_with_startup(
        "train-plda --shrinkage 0 train.h5 plda.h5",
        f", {speaker_count * _RECORDINGS_PER_SPEAKER:,} simulated vectors",
        "`ivector-compute-plda`",
        "ivector-compute-plda ark:spk2utt ark:train.ark plda",
    )
    _compare_with_startup(
        "score-embeddings --plda plda.h5 model.h5 probe.h5 pairs scores.h5",
        f", {speaker_count**2:,} trials",
        "`ivector-plda-scoring`",
        "ivector-plda-scoring plda ark:model.ark ark:probe.ark pairs scores",
    )


def _compare_estep(sidekit_python: Path, frame_count: int) -> None:
    (ubm,) = read_gmms(Archive(Path("ubm.h5")))
    frames = Archive(Path("background.h5")).read("frames", slice(frame_count))
    np.savez("estep.npz", frames=frames, weights=ubm.weights, means=ubm.means, variances=ubm.variances)
    output = subprocess.check_output([sidekit_python, ROOT / "scripts/benchmarks/peers/sidekit_estep.py", "estep.npz"])
    timer = timeit.Timer(lambda: Aligner(ubm).stats(frames, squares=True), timer=time.process_time)
    label = f"One E-step on {len(frames):,} frames, in-process"
    _print_comparison(label, "SIDEKIT's, in float32", float(output.split()[-1]), min(timer.repeat(3, number=1)))


def run_section(workspace: Workspace) -> None:
    """Print the table of every step but UBM training."""
    sets = read_sets(workspace.prepare_encoded_corpus())
    _write_inputs(workspace, sets)
    print_header("Beside Kaldi and SIDEKIT" if workspace.options.sidekit else "Beside Kaldi", *_TITLES)
    _compare_features()
    _compare_adaptation()
    _compare_scoring(sets)
    _compare_ivectors()
    _compare_plda(workspace.scale_count(1000))
    if workspace.options.sidekit:
        _compare_estep(workspace.options.sidekit, workspace.scale_count(_ESTEP_FRAMES))
