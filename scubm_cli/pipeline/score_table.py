"""Several systems' scores aligned on one trial list, and the person indices of those trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.scores import Scores, open_scores
from scubm_cli.io.text import read_table
from scubm_cli.io.trials import Trials, find_indices

DEFAULT_RESAMPLES = 1000
MAX_BOOTSTRAP_TRIALS = 1_000_000  # Above this trial count, the bootstrap is disabled by default.


class ScoreTable:
    """The score files at `paths`, aligned on `trials`, which defaults to the trials of the first file.

    `score_columns` gives the column roles of the text files, as in `read_score_list`.

    Attributes:
        paths: The score files.
        values: The scores, (trial_count, system_count).
        layout: The trials, with the metadata of their models and tests.
        signatures: The digest that identifies each system.
        unused: The largest number of scores that any one file has beyond `trials`.
    """

    def __init__(self, paths: Sequence[Path], trials: Trials | None = None, score_columns: str | None = None) -> None:
        self.paths = paths
        self.signatures = []
        self.unused = 0
        columns = []
        layout = None
        for path in paths:
            scores = open_scores(path, score_columns)
            trials = trials or scores.trials
            columns.append(scores.values[trials.find_in(scores.trials, path)])
            self.unused = max(self.unused, len(scores.trials) - len(trials))
            self.signatures.append(scores.system)
            models = scores.models.select_rows(find_indices(trials.models, scores.trials.models))
            tests = scores.tests.select_rows(find_indices(trials.tests, scores.trials.tests))
            if layout:  # A model or test has speech if any system found speech frames in it.
                models = replace(layout.models, frames=np.maximum(layout.models.frames, models.frames))
                tests = replace(layout.tests, frames=np.maximum(layout.tests.frames, tests.frames))
            layout = Scores(trials, columns[0], models, tests, None)
        assert layout
        self.layout = layout
        self.values = np.array(columns).T

    def get_model_genders(self) -> np.ndarray:
        """Return the gender of each trial's model, (trial_count,): "f", "m", or "" if unknown."""
        return self.layout.models.genders[self.layout.trials.model_index]

    def check_same_trials(self) -> None:
        """Raise InputError if any file has scores for trials that are not in the table."""
        if self.unused:
            raise InputError(
                f"The first score file lacks {format_count(self.unused, 'trial')} that another has. "
                "Score the same trial list with every system."
            )


def index_people(trials: Trials, path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the person index of each labelled trial's model and test, both (trial_count,).

    `path` is a file of `id person` lines. If it is None, people are inferred from the target trials.
    """
    if path is None:
        from scubm_cli.evaluation.bootstrap import infer_people  # SciPy is slow to import.

        return infer_people(trials.model_index, trials.test_index, np.asarray(trials.values))
    person_by_id = read_table(path, str)
    names = trials.models + trials.tests
    if missing := [name for name in names if name not in person_by_id]:
        missing_count = format_count(len(missing), "model or test", "models or tests")
        raise InputError(f"{path} lacks {missing_count}: {format_examples(missing)}. Add a line for each.")
    _, person_indices = np.unique([person_by_id[name] for name in names], return_inverse=True)
    model_people, test_people = np.split(person_indices, [len(trials.models)])
    return model_people[trials.model_index], test_people[trials.test_index]
