"""./dev same-code REV: lists the cases whose code or launches differ between a commit and the working tree.

The commit's library, and what each library made of each case, are kept in git's folder under same-code/.
"""

import argparse
import fcntl
import json
import multiprocessing
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.same_code.observe import FLAGS, Job, Observer, digest
from tests.traces.suite import BUILD, ROOT, TRACES, all_cases

TARGETS = ("gfx942", "gfx90a", "gfx1151", "sm_90")
RANDOM_GRAPHS = 300
JOBS_PER_PROCESS = 400  # comgr's links slow down in a long-lived process
RECORDER = BUILD / "tests/recorder/libcuda.so.1"

Results = dict[str, dict[str, str]]


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"same-code: {' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr}")
    return done.stdout.strip()


def library_of(revision: str, store: Path) -> Path:
    commit = output_of("git", "rev-parse", "--verify", f"{revision}^{{commit}}")
    library = store / f"{commit}.so"
    with (store / "lock").open("w") as lock, tempfile.TemporaryDirectory() as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            print(f"building {commit[:7]}", file=sys.stderr)
            output_of("git", "archive", "-o", f"{folder}/source.tar", commit)
            shutil.unpack_archive(f"{folder}/source.tar", folder)
            output_of("cmake", "-GNinja", "-S", folder, "-B", f"{folder}/build", "-DWAVEFUSE_TESTS=OFF")
            output_of("ninja", "-C", f"{folder}/build", "wavefuse")
            Path(shutil.copy(f"{folder}/build/lib/libwavefuse.so", store / "new")).rename(library)
    return library


def cases() -> Iterator[tuple[str, str, tuple[str, ...]]]:
    for case in all_cases():
        yield str(case), case.text, tuple(case.options)
    for path in sorted([*TRACES.rglob("*.trace"), *(ROOT / "examples").rglob("*.trace")]):
        for options in [(), *((flag,) for flag in FLAGS)]:
            yield ",".join([str(path.relative_to(ROOT)), *options]), path.read_text(), options
    graphs = output_of(BUILD / "tests/random_graphs", "--print", "--count", RANDOM_GRAPHS)
    for seed, text in enumerate(re.split(r"^# seed \d+\n", graphs, flags=re.MULTILINE)[1:]):
        options = tuple(FLAGS)[seed % 9 :][:1]  # a third of them get a flag
        yield ",".join([f"random graph {seed}", *options]), text, options


def read(log: Path) -> Results:
    return dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}


def append(log: Path, job: Job, seen: dict[str, str]) -> None:
    with log.open("a") as file:
        file.write(json.dumps([job.key, seen]) + "\n")


def work(library: Path, jobs: list[Job], log: Path) -> None:
    observer = Observer(library, RECORDER)
    for job in jobs:
        append(log, job, observer.observe(job))


def observe_all(library: Path, jobs: list[Job], store: Path) -> Results:
    """In child processes, so that a crash is one more result."""
    method = (ROOT / "tests/same_code/observe.py").read_bytes()
    log = store / f"{digest(library.read_bytes() + method)}.jsonl"
    crashes: Results = {}
    while True:
        known = read(log) | crashes
        missing = [job for job in jobs if job.key not in known]
        if not missing:
            return known
        print(f"{library.name}: {len(missing)} compiles to go", file=sys.stderr)
        child = multiprocessing.Process(target=work, args=(library, missing[:JOBS_PER_PROCESS], log))
        child.start()
        child.join()
        if child.exitcode:
            known = read(log)
            crashes[next((j for j in missing if j.key not in known), missing[0]).key] = {"status": "crashed"}


def difference(before: dict[str, str], after: dict[str, str]) -> str:
    if before["status"] != after["status"] or after["status"] == "crashed":
        return f"{before['status']} before, {after['status']} now"
    changed = [part for part in before if before[part] != after[part]]
    if code := [part for part in changed if part in ("machine code", "launches")]:
        return " and ".join(code)
    return "only the " + " and the ".join(changed) if changed else ""


def main() -> int:
    parser = argparse.ArgumentParser("./dev same-code", description=__doc__)
    parser.add_argument("revision", metavar="REV")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="take about one compile in N")
    parser.add_argument("-k", default="", metavar="WORD", help="take only cases with this in name or target")
    parser.add_argument("--verbose", action="store_true", help="list cases with the same machine code too")
    args = parser.parse_args()
    if args.sample < 1:
        parser.error("--sample takes a number from 1 up")
    store = ROOT / output_of("git", "rev-parse", "--git-common-dir") / "same-code"
    store.mkdir(exist_ok=True)
    every = {job.key: job for case in cases() for job in (Job(*case, target) for target in TARGETS)}
    jobs = [
        j for j in every.values() if int(j.key, 16) % args.sample == 0 and args.k in f"{j.name} {j.target}"
    ]
    if not jobs:
        parser.error("no case is left; loosen --sample or -k")
    before = observe_all(library_of(args.revision, store), jobs, store)
    with tempfile.TemporaryDirectory() as folder:  # a copy, so that the tree may be built again meanwhile
        after = observe_all(Path(shutil.copy(BUILD / "lib/libwavefuse.so", folder)), jobs, store)

    verdicts = [difference(before[job.key], after[job.key]) for job in jobs]
    serious = {verdict for verdict in verdicts if verdict and not verdict.startswith("only")}
    for job, verdict in zip(jobs, verdicts, strict=True):
        if verdict in serious or (verdict and args.verbose):
            print(f"{job.name} on {job.target}: {verdict}")
    refused = sum(after[job.key]["status"].startswith("refused") for job in jobs)
    print(f"{len(jobs)} compiles, of which {refused} are refused, against {args.revision}:")
    for verdict, count in Counter(verdicts).most_common():
        print(f"{count:7} {'differ: ' + verdict if verdict else 'are the same'}")
    return bool(serious)


if __name__ == "__main__":
    sys.exit(main())
