"""Translates the options of Kaldi's compute-mfcc-feats, as in an mfcc.conf, to those of the front end."""

import logging
from collections.abc import Mapping
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.text import quote_text

log = logging.getLogger(__name__)

# Kaldi's name to (scubm's name, Kaldi's default).
_EQUIVALENTS = {
    "sample-frequency": ("sample-rate", "16000"),
    "frame-length": ("window-ms", "25"),
    "frame-shift": ("step-ms", "10"),
    "num-mel-bins": ("filters", "23"),
    "num-ceps": ("ceps", "13"),
}
_OTHER_DEFAULTS = {"low-freq": "20", "high-freq": "0", "c0": "true"}
# Options with no equivalent, and the value, if any, at which Kaldi behaves as scubm does.
_FIXED_VALUES = {
    "allow-downsample": "true",
    "allow-upsample": "false",
    "blackman-coeff": None,
    "cepstral-lifter": "22",
    "debug-mel": "false",
    "dither": "0",
    "energy-floor": None,
    "htk-compat": "false",
    "min-duration": "0",
    "preemphasis-coefficient": "0.97",
    "raw-energy": None,
    "remove-dc-offset": None,
    "round-to-power-of-two": "true",
    "snip-edges": "true",
    "subtract-mean": None,
    "use-energy": "false",
    "vtln-high": None,
    "vtln-low": None,
    "window-type": "hamming",
}
MFCC_OPTION_NAMES = frozenset(_EQUIVALENTS | _FIXED_VALUES)
FRONT_END_OPTION_NAMES = frozenset(name for name, _ in _EQUIVALENTS.values())


def translate_mfcc_options(path: Path, options: Mapping[str, str]) -> dict[str, str]:
    """Return `options`, read from `path`, with scubm's names. Warn of those that have no equivalent.

    A file with any of Kaldi's names gets Kaldi's defaults for the options that it omits.
    """
    if MFCC_OPTION_NAMES.isdisjoint(options):
        return dict(options)
    translated = dict(_OTHER_DEFAULTS)
    for kaldi_name, (name, default) in _EQUIVALENTS.items():
        if kaldi_name in options and name in options:
            raise InputError(f"{path} sets both --{kaldi_name} and its equivalent, --{name}. Remove one.")
        translated[name] = options.get(kaldi_name, default).removesuffix(".0")
    if not translated["ceps"].isdecimal() or len(translated["ceps"]) > 9:
        raise InputError(f"{path}: --num-ceps is {quote_text(translated['ceps'])}, expected an integer.")
    translated["ceps"] = str(int(translated["ceps"]) - 1)  # Kaldi counts C0.

    effective_options = {"use-energy": "true", "window-type": "povey", "dither": "1", **options}
    ignored_flags = [
        f"--{name}={value}"
        for name, value in effective_options.items()
        if name in _FIXED_VALUES and value.lower().removesuffix(".0") != _FIXED_VALUES[name]
    ]
    if ignored_flags:
        log.warning(
            "%s: ignoring Kaldi's options and defaults that have no equivalent: %s.", path, " ".join(ignored_flags)
        )
    return translated | {name: value for name, value in options.items() if name not in MFCC_OPTION_NAMES}
