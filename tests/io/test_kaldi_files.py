"""Kaldi's mfcc.conf, binary GMMs and archives of WAV files."""

from pathlib import Path

import numpy as np

from scubm_cli.io.archive import Archive
from tests.helpers import (
    invoke_scubm,
    make_data_directory,
    read_dataset,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)
from tests.io.list_samples import write_list


def test_mfcc_conf_is_translated_and_options_with_no_equivalent_are_named():
    make_data_directory(Path("data"), {"u": synthesize_speech()})
    write_list("--sample-frequency=8000\n--high-freq=3700 # Hz\n--num-ceps=20#C0 too\n--snip-edges=false\n", "a.conf")
    status, _, stderr = invoke_scubm("extract-feats", "--config", "a.conf", "--deltas", 0, "data", "f.h5")
    assert status == 0
    assert "no equivalent: --use-energy=true --window-type=povey --dither=1 --snip-edges=false." in stderr
    options = Archive(Path("f.h5")).origin.options
    expected = {"sample_rate": 8000, "window_ms": 25, "filters": 23, "low_freq": 20, "high_freq": 3700, "c0": True}
    assert {name: options[name] for name in expected} == expected
    assert read_dataset("f.h5", "frames").shape[1] == 20
    assert "no option --sample-frequency" in run_expecting_error("validate", "--config", "a.conf", "data")


def test_binary_gmm_gives_the_converting_command():
    write_list(b"\0B<DiagGMM> <GCONSTS> FV \4\1\0\0\0\0\0\x80\xbf", "final.dubm")
    assert "gmm-global-copy --binary=false final.dubm" in run_expecting_error("import-ubm", "final.dubm", "ubm.h5")


def test_wav_archive_entries_give_the_features_of_their_files():
    make_data_directory(Path("files"), {"a": synthesize_speech(0), "b": synthesize_speech(1)})
    first_entry = b"a " + Path("files/0.wav").read_bytes()
    write_list(first_entry + b"b " + Path("files/1.wav").read_bytes(), "wav.ark")
    make_data_directory(Path("entries"), {"a": "wav.ark:2", "b": f"wav.ark:{len(first_entry) + 2}"})
    for name in ("files", "entries"):
        run_scubm("extract-feats", name, f"{name}.h5")
    np.testing.assert_array_equal(read_dataset("entries.h5", "frames"), read_dataset("files.h5", "frames"))
    make_data_directory(Path("entries"), {"a": "wav.ark:3"})
    assert "wav-copy" in run_expecting_error("validate", "entries")
