from pathlib import Path

from tests.corpora.readers import read_sets
from tests.helpers import get_shared_path, run_scubm


def test_librispeech_tests_come_from_other_chapters_and_trials_are_seeded():
    for output_directory, seed in (("a", 0), ("b", 0), ("c", 1)):
        run_scubm(
            "prepare-data",
            "--corpus",
            get_shared_path("corpora/LibriSpeech"),
            "--seed",
            seed,
            "librispeech",
            output_directory,
        )
    assert Path("a/trials").read_text() == Path("b/trials").read_text() != Path("c/trials").read_text()
    background, enroll, test = (
        {Path(utterance.source).parent for utterance in utterances} for utterances in read_sets("a")
    )
    assert (len(background), len(enroll)) == (251, 40)
    assert not enroll & test
