"""Valid lists, and functions that write and reformat them."""

from pathlib import Path

TRIALS = "m1 u1 target\nm1 u2 nontarget\nmé u1 nontarget\n"
DATA_LISTS = {
    "wav.scp": "r1 my audio/é.wav\nr2 b.wav\n",
    "segments": "u1 r1 0 1.5\nu2 r2 1 -1 1\n",
    "utt2spk": "u1 s1\nu2 s2\n",
    "spk2gender": "s1 m\ns2 f\n",
}


def write_list(text, name="list"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def add_formatting_noise(text):
    """Add a byte-order mark, CRLF, blank lines and extra white space, and reverse the lines."""
    return "\ufeff" + "\r\n\r\n".join("  " + line.replace(" ", "\t ", 1) + " " for line in reversed(text.splitlines()))
