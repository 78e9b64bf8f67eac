"""Sums JUnit files into one closing line. Fails on a failure, on no tests, and in CI on a skip.

The one skip that CI allows is for want of the data beside the repository.
"""

import argparse
import os
import sys
from collections import Counter
from xml.etree import ElementTree

NO_SHARED_DATA = "needs ../shared/"


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skip := case.find("skipped")) is not None:
        excused = skip.get("message", "").startswith(NO_SHARED_DATA)
        return "failed" if os.environ.get("CI") and not excused else "skipped"
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--failed-stages", type=int, default=0, help="such as a build, which leaves no file")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for file in filter(os.path.exists, options.files):
        for case in ElementTree.parse(file).iter("testcase"):
            counts[outcome(case)] += 1
            if outcome(case) != "passed":
                print(f"{outcome(case)}: {case.get('classname')} {case.get('name')}")
    counts["failed"] = max(counts["failed"], options.failed_stages)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return int(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
