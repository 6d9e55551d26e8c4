"""The stages of a recipe, which `--stage` and `--stop-stage` select by number."""

from enum import IntEnum


class Stage(IntEnum):
    DATA = 0
    FEATURES = 1
    UBMS = 2
    CLUSTERS = 3  # And channels.
    MODELS = 4
    SCORES = 5
    REPORT = 6
