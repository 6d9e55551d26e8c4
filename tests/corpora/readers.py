"""Readers for the outputs of prepare-data and of the recipes."""

import json
from pathlib import Path

from scubm_cli.io.data_directory import read_data_directory


def read_results(experiment_directory):
    return {result["name"]: result for result in json.loads(Path(experiment_directory, "results.json").read_text())}


def read_sets(data_directory):
    return [read_data_directory(Path(data_directory, name)) for name in ("background", "enroll", "test")]
