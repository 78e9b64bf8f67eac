"""The AMD rows of the chip table."""

import re
from pathlib import Path

_TABLE = (Path(__file__).resolve().parents[2] / "base/chips.c").read_text()
_FAMILY = dict(re.findall(r'\{\.name = "(gfx\w+)", (\w+),', _TABLE))
_WAVE_SIZE = dict(re.findall(r"#define (\w+) .*\.wave_size = (\d+)", _TABLE))

CHIPS = tuple(_FAMILY)
CDNA = tuple(chip for chip in CHIPS if _FAMILY[chip] == "CDNA")
WAVE_SIZE = {chip: int(_WAVE_SIZE[family]) for chip, family in _FAMILY.items()}
