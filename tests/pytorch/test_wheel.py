"""A wheel built from a git URL, installed in a clean environment, runs the manual's examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]


def examples(page):
    return re.findall(r"```python\n(import .*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_wheel_runs_the_examples(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "WAVEFUSE_BUILD_DIR")}

    def run(*command, cwd=tmp_path, **more):
        subprocess.run(command, cwd=cwd, env={**environment, **more}, check=True)

    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "build-*", "tests", "__pycache__")
    )
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-qm", "All", cwd=source)
    run(sys.executable, "-m", "venv", "clean")
    python = tmp_path / "clean/bin/python"
    run(python, "-m", "pip", "wheel", "-q", "--no-deps", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("wavefuse-*-cp310-abi3-*.whl")
    run(python, "-m", "pip", "install", "-q", wheel)

    programs = [
        code for page in ("README.md", "docs/python.md", "docs/flashinfer.md") for code in examples(page)
    ]
    assert {"import torch" in code for code in programs} == {False, True}
    for code in programs:
        borrowed = {"PYTHONPATH": str(Path(torch.__file__).parents[1])} if "import torch" in code else {}
        run(python, "-c", code, **borrowed)
