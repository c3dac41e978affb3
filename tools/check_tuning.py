"""Checks that the comment on each constant in a tuning.h gives its unit, and its case or its reasoning.

Constants on consecutive lines share the comment above them.

Usage: check_tuning.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CONSTANT = re.compile(r"\bconstexpr\b.*?\b(k[A-Z]\w*)")


def faults_in(path: Path) -> Iterator[str]:
    comment = ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.lstrip().startswith("///"):
            comment += line
        elif constant := CONSTANT.search(line):
            if "Unit:" not in comment:
                yield f"{path}:{number}: {constant[1]} has no 'Unit:'"
            if "Case:" not in comment and "Reasoned:" not in comment:
                yield f"{path}:{number}: {constant[1]} has neither 'Case:' nor 'Reasoned:'"
        else:
            comment = ""


def main(*paths: str) -> int:
    faults = [fault for path in paths for fault in faults_in(Path(path))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
