"""One file for each subcommand. Files that start with an underscore hold what several of them share."""

from importlib import import_module

import click

SECTIONS = {
    "Data and features": {
        "prepare-data": "Turn a corpus into data directories and a trial list.",
        "validate": "List every problem in data directories and trials.",
        "extract-feats": "Compute cepstra, keep the speech and normalise it.",
    },
    "UBMs": {
        "train-ubm": "Train a universal background model by EM.",
        "estimate-warp": "Find each speaker's vocal-tract warp factor.",
        "mllr-supervec": "Find each speaker's MLLR super-vector.",
        "cluster": "Group speakers by warp, super-vector or gender.",
        "build-scubm": "Adapt a UBM to each cluster.",
    },
    "Models and scores": {
        "map-adapt": "Enrol speakers by MAP adaptation.",
        "train-sd": "Enrol speakers as SD+SI models.",
        "score": "Score a trial list.",
    },
    "Channels and normalisation": {
        "collect-stats": "Store each utterance's statistics.",
        "train-channel": "Learn eigenchannels.",
        "select-cohort": "Choose impostors for score normalisation.",
        "estimate-domain": "Adapt cosine scoring to unlabelled target speech.",
        "score-all": "Score every model against every utterance.",
        "normalise-scores": "Apply Z, T, ZT, S or adaptive S normalisation.",
        "fuse-scores": "Average several systems' scores.",
    },
    "Embeddings": {
        "train-ivector": "Train an i-vector extractor by EM.",
        "extract-ivectors": "Compute each utterance's i-vector.",
        "extract-embeddings": "Compute neural embeddings with an ONNX model.",
        "import-embeddings": "Read embeddings from Kaldi or NumPy files.",
        "train-plda": "Train the back end for embeddings: LDA and PLDA.",
        "score-embeddings": "Score a trial list by cosine or PLDA.",
        "train-fusion": "Weight embeddings against best, on background speakers.",
    },
    "Evaluation and decisions": {
        "eval-det": "Measure EER, DCF and Cllr, and plot DET curves.",
        "report": "Write an experiment's tables, figures and page.",
        "train-calibration": "Fit calibration or fusion on labelled trials.",
        "apply-calibration": "Turn scores into log-likelihood ratios.",
        "cross-calibrate": "Calibrate by cross-validation over people.",
        "train-audio-model": "Model the audio that a calibration holds for.",
    },
    "Trained systems": {
        "export-system": "Write an experiment's system as one file.",
        "verify": "Decide whether two recordings share a speaker.",
        "enroll": "Add speakers to an enrolled set, or remove them.",
        "identify": "Find each recording's speaker in an enrolled set.",
        "profile-audio": "Record what a system must know of its audio.",
    },
    "Archives": {
        "info": "Describe an archive and its provenance.",
        "export": "Print an archive as Kaldi-style text.",
        "import-feats": "Read features from a Kaldi ark or scp.",
        "import-ubm": "Read a UBM in Kaldi's text form.",
    },
    "Recipes and batch jobs": {
        "copy-recipes": "Write out the recipes and option files.",
        "merge": "Join the shards of one run.",
        "accumulate-ubm": "Accumulate statistics for one pass of train-ubm.",
        "update-ubm": "Finish one pass of train-ubm.",
        "accumulate-channel": "Accumulate statistics for one pass of train-channel.",
        "update-channel": "Finish one pass of train-channel.",
        "accumulate-ivector": "Accumulate statistics for one pass of train-ivector.",
        "update-ivector": "Finish one pass of train-ivector.",
        "launch-local": "Run an array of jobs on this machine.",
        "launch-slurm": "Run an array of jobs through Slurm.",
        "run-steps": "Run a recipe's steps; the recipes start it.",
    },
}
SUMMARIES = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


def load_command(name: str) -> click.Command:
    """Import and return the subcommand `name`, a key of `SUMMARIES`."""
    identifier = name.replace("-", "_")
    return getattr(import_module(f"{__name__}.{identifier}"), identifier)
