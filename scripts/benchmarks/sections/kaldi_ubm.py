"""UBM training beside Kaldi's standard recipe. It counts CPU seconds on one thread, so other work may overlap."""

from pathlib import Path

from measurement import Command, measure_interleaved, run_script
from tables import format_ratio, print_header, print_row
from workspace import Workspace

from scubm_cli.gmm.estep import Aligner
from scubm_cli.io.archive import Archive
from scubm_cli.io.kaldi import read_gmm
from scubm_cli.io.models import read_gmms

_KALDI_SCRIPT = """gmm-global-init-from-feats --num-threads=1 --num-frames={frame_count} --num-gauss=2048 \
  --num-gauss-init=1024 --num-iters=20 ark:background.ark ubm.kaldi
subsample-feats --n=5 ark:background.ark ark:fifth.ark
gmm-gselect --n=30 ubm.kaldi ark:fifth.ark ark:top.ark
for pass in 1 2 3 4; do
  gmm-global-acc-stats --gselect=ark,s,cs:top.ark ubm.kaldi ark:fifth.ark acc
  gmm-global-est --remove-low-count-gaussians=false ubm.kaldi acc ubm.kaldi
done"""


def run_section(workspace: Workspace) -> None:
    """Print each toolkit's time on the background, and its UBM's mean log-likelihood on the enrolment set."""
    features = workspace.prepare_features()
    run_script(f"scubm export --ark background.ark {features}/background.h5")
    (run,) = measure_interleaved([Command(f"scubm train-ubm --threads 1 {features}/background.h5 ubm.h5", "ubm.h5")])
    kaldi_run = Command(_KALDI_SCRIPT.format(frame_count=workspace.scale_count(500_000))).run()
    run_script("gmm-global-copy --binary=false ubm.kaldi ubm.txt")
    frames = Archive(features / "enroll.h5").read("frames")
    print_header("UBM training beside Kaldi", "Trainer", "CPU, s", "Ratio", "Peak MB", "Held-out log-likelihood")
    for label, measurement, ubm in (
        ("Kaldi's standard UBM", kaldi_run, read_gmm(Path("ubm.txt"))),
        ("`train-ubm`", run, read_gmms(Archive(Path("ubm.h5")))[0]),
    ):
        print_row(
            label,
            f"{measurement.cpu_seconds:.1f}",
            format_ratio(kaldi_run.cpu_seconds, measurement.cpu_seconds),
            f"{measurement.peak_megabytes:.0f}",
            f"{Aligner(ubm).compute_log_likelihoods(frames).mean():.2f}",
        )
