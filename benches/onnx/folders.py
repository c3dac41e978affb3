"""Where the models and their sample inputs are kept, and how a command line chooses among them."""

import argparse
import re
from pathlib import Path


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--folder", type=Path, default=Path("build/onnx-models"), help="where the models are")
    parser.add_argument("--match", default="", help="a regular expression that chooses models by name")
    return parser


def is_chosen(name: str, options: argparse.Namespace) -> bool:
    return re.search(options.match, name) is not None


def model_file(folder: Path) -> Path:
    return folder / "model.onnx"


def sample_files(folder: Path) -> list[Path]:
    """They are written last, so a folder that has them is complete."""
    return sorted(folder.glob("inputs*.npz"))


def chosen_folders(options: argparse.Namespace) -> list[Path]:
    folders = sorted(each for each in options.folder.glob("*") if sample_files(each))
    chosen = [folder for folder in folders if is_chosen(folder.name, options)]
    if not chosen:
        raise SystemExit(f"No such models in {options.folder}. benches/onnx/export.py makes them.")
    return chosen
