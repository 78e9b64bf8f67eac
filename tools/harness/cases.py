"""The regression suite's cases, from the directives in a trace's comments. docs/tools.md describes those."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tools.harness.commands import TRACES


def substitute(text: str, words: Mapping[Any, Any]) -> str:
    """Replaces whole words, all at once: the way to another static size or dtype."""
    table = {str(old): str(new) for old, new in words.items()}
    return re.sub(r"[\w.]+", lambda word: table.get(word[0], word[0]), text)


@dataclass(frozen=True)
class Case:
    """One setting of one trace file."""

    path: Path
    runs: bool  # else it is only compiled
    words: tuple[str, ...]
    expectations: tuple[str, ...]
    sampled: bool = True  # else it needs --full

    def __str__(self) -> str:
        name = self.path.relative_to(TRACES).with_suffix("")
        return ",".join([str(name), *([] if self.runs else ["compile"]), *self.words])

    @property
    def text(self) -> str:
        changes = dict(word.split("->") for word in self.words if "->" in word)
        return substitute(self.path.read_text(), changes)

    @property
    def options(self) -> list[str]:
        return [word if word.startswith("--") else f"--set={word}" for word in self.words if "->" not in word]

    def variation(self, *words: str) -> "Case":
        """With more options, under which only the results are checked."""
        return replace(self, words=self.words + words, expectations=())


def settings(words: list[str]) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Every choice among a|b alternatives, and whether it is in a sample that has each alternative once."""
    choices = []
    for word in words:
        *key, alternatives = re.split("(=|->)", word)
        choices.append(["".join(key) + alternative for alternative in alternatives.split("|")])
    sample = {tuple(c[i % len(c)] for c in choices) for i in range(max(map(len, choices), default=1))}
    for choice in itertools.product(*choices):
        yield choice, choice in sample


def read_cases(path: Path) -> list[Case]:
    directives = re.findall(r"^# (run|compile|expect)\b *(.*)$", path.read_text(), re.MULTILINE)
    shared = tuple(rest for verb, rest in directives if verb == "expect")
    cases = []
    for verb, rest in [d for d in directives if d[0] != "expect"] or [("run", "")]:
        words, *own = re.split(r"\bexpect ", rest)
        for choice, sampled in settings(words.split()):
            cases.append(Case(path, verb == "run", choice, shared + tuple(own), sampled))
    return cases


def all_cases() -> list[Case]:
    return [case for path in sorted(TRACES.rglob("*.trace")) for case in read_cases(path)]
