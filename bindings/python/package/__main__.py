"""Starts the `tarry` command, which is installed beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("tarry"), ["tarry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
