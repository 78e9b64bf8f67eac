"""./dev bench stands on its own."""

import json
import re
import subprocess
import sys
from typing import Any

from tools.harness.commands import ROOT


def test_the_tools_import_nothing_from_the_tests():
    sources = list((ROOT / "tools").rglob("*.py"))
    assert sources
    assert [p.name for p in sources if re.search(r"""(from|import|"-m",) "?tests\b""", p.read_text())] == []


def test_the_published_figures_make_the_published_tables(tmp_path):
    figures = ROOT / "docs/performance.json"
    line: list[Any] = [
        sys.executable,
        "-m",
        "tools.bench",
        "--load",
        figures,
        "--json",
        tmp_path / "bench.json",
    ]
    printed = subprocess.check_output(line, cwd=ROOT, text=True)
    page = (ROOT / "docs/performance.md").read_text()
    assert len(re.findall("^## ", printed, re.MULTILINE)) == len(json.loads(figures.read_text()))
    assert [row for row in printed.splitlines() if row.startswith("|") and row not in page] == []
