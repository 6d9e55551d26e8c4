"""Small discs in LDC's layouts, with synthetic voices in real μ-law SPHERE files."""

import numpy as np
import soundfile

from tests.helpers import synthesize_speech

GENDERS = "female", "male"


def write_disc_file(path, content):
    """Write an array as SPHERE audio, or append a string as a line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(path, content, 8000, "ULAW", format="NIST")
    else:
        with path.open("a") as file:
            file.write(content + "\n")


def make_sre04(root):
    """Twelve models of eight people, and three segments of each person."""
    list_directory = root / "r93_6_1/sp04-06"
    for model in range(12):
        person = model % 8
        name = f"t{model:03}"
        write_disc_file(root / f"r93_1_1/sp04-01/train/data/{name.upper()}.SPH", synthesize_speech(model, 6, person))
        write_disc_file(list_directory / f"train/{GENDERS[person % 2]}/1side.trn", f"{1000 + model} {name}.sph")
        write_disc_file(
            root / "keys/model_speaker-map-v2.txt", f"{1000 + model} {500 + person} USE {GENDERS[person % 2][0]} 1side"
        )
        write_disc_file(
            root / "keys/sre04_key-v2.txt",
            f"{name} {'ENG' if model % 3 else 'RUS'} c{model} A 1s {500 + person} f 6 USE hand cell",
        )
    for segment in range(24):
        person = segment % 8
        name = f"x{segment:03}"
        write_disc_file(root / f"r93_2_1/sp04-02/test/data/{name}.sph", synthesize_speech(100 + segment, 3, person))
        write_disc_file(
            root / "keys/sre04_key-v2.txt",
            f"{name} ENG c9{segment} B 1s {500 + person} {GENDERS[person % 2][0]} 3 USE hand cell",
        )
        for model in range(person % 2, 12, 2):
            write_disc_file(
                list_directory / "trials/1side-1side.ndx",
                f"{1000 + model} {GENDERS[person % 2][0]} {name}{['', '.sph', '.sph:A'][model % 3]}",
            )
    for person in range(20, 26):
        write_disc_file(root / f"sre02/train/{GENDERS[person % 2]}/{person}.sph", synthesize_speech(0, 6, person))
    for call in range(2001, 2005):
        callers = 30 + call % 2 * 2, 31 + call % 2 * 2
        write_disc_file(
            root / f"swb1/data/sw0{call}.sph",
            np.column_stack([synthesize_speech(call, 5, caller) for caller in callers]),
        )
        for side, caller in zip("AB", callers, strict=True):
            write_disc_file(root / "swb1/tables/call_con_tab.csv", f'{call}, "{side}", {caller}, "5550100", 5, 303')
    for caller in range(30, 34):
        write_disc_file(
            root / "swb1/tables/caller_tab.csv", f'{caller}, 32, "N", "{GENDERS[caller % 2].upper()}", 1960, "WESTERN"'
        )


def make_sre01(root):
    """Eight models, three segments of each, and eight development speakers."""
    for person in range(8):
        write_disc_file(
            root / f"evaltest/train/{GENDERS[person % 2]}/{4000 + person}.sph", synthesize_speech(0, 8, person)
        )
        write_disc_file(
            root / f"devtest/train/{GENDERS[person % 2]}/{3000 + person}.sph", synthesize_speech(0, 8, 20 + person)
        )
    for segment in range(24):
        person = segment % 8
        name = f"g{segment:03}"
        write_disc_file(
            root / f"evaltest/test/{GENDERS[person % 2]}/{name}.sph", synthesize_speech(1 + segment, 3, person)
        )
        write_disc_file(
            root / f"evaltest/test/{GENDERS[person % 2]}/detect1.ndx",
            " ".join([name, *map(str, range(4000 + person % 2, 4008, 2))]),
        )
        write_disc_file(root / "answers.key", f"{name} cell {4000 + person}")
