"""Our link in memory gives a loader the very bytes that comgr's link does."""

import struct
from pathlib import Path

import pytest

from tests.traces.suite import CHIPS, ROOT, all_cases, report_of

PT_LOAD = 1
SECTION_TABLE_FIELDS = slice(40, 48), slice(60, 64)  # of the ELF header: e_shoff; e_shnum and e_shstrndx


def loaded_part(code):
    """The headers and every segment, but for where the table of sections lies, which no loader maps."""
    if not code:
        return code
    (table,), (count,) = struct.unpack_from("Q", code, 32), struct.unpack_from("H", code, 56)
    segments = [struct.unpack_from("IIQQQQ", code, table + 56 * i) for i in range(count)]
    part = bytearray(
        code[: max(offset + size for kind, _, offset, _, _, size in segments if kind == PT_LOAD)]
    )
    for field in SECTION_TABLE_FIELDS:
        part[field] = bytes(field.stop - field.start)
    return bytes(part)


def compiles():
    """Each file of the suite and each example once, on the chips in turn. The rest need --full."""
    jobs = [(str(case), case.path, case.text, case.options) for case in all_cases() if case.sampled]
    for path in sorted(ROOT.glob("examples/**/*.trace")):
        if path.parent.name != "intrinsic":  # those need their plugin
            jobs.append((str(path.relative_to(ROOT)), path, path.read_text(), []))
    seen: set[Path] = set()
    for name, path, text, options in jobs:
        usual = CHIPS[len(seen) % len(CHIPS)] if path not in seen else None
        seen.add(path)
        dims_and_flags = [option for option in options if option.startswith(("--set", "--fast", "--batch"))]
        for chip in CHIPS:
            marks = [] if chip == usual else [pytest.mark.full]
            yield pytest.param(text, ["--target", chip, *dims_and_flags], id=f"{name}-{chip}", marks=marks)


@pytest.mark.parametrize(("text", "options"), list(compiles()))
def test_both_links_agree(text, options, tmp_path):
    report_of("jitdump", text, *options, "-o", tmp_path / "ours")
    report_of("jitdump", text, *options, "-o", tmp_path / "theirs", "--link-with-comgr")
    ours, theirs = ((tmp_path / name).read_bytes() for name in ("ours", "theirs"))
    assert loaded_part(ours) == loaded_part(theirs)
    assert (b".comment" in ours, b".comment" in theirs) == (False, bool(theirs)), "each linker must have run"
