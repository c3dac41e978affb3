"""Downloads or exports the models that agree.py and startup.py run.

Each gets a folder, with model.onnx and sample inputs of two shapes, inputs0.npz and inputs1.npz. A model that
is there already is kept.
"""

import os
import sys
import traceback

import numpy as np
from exported import EXPORTED
from folders import argument_parser, is_chosen, model_file, sample_files
from published import PUBLISHED


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the builder of SmolLM2.
    failed = []
    for name, make in (PUBLISHED | EXPORTED).items():
        folder = options.folder / name
        if not is_chosen(name, options) or sample_files(folder):
            continue
        print(f"Making {name}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            samples = make(model_file(folder))
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        for place, sample in enumerate(samples):
            np.savez(folder / f"inputs{place}.npz", **sample)
    if failed:
        sys.exit(f"Could not make {', '.join(failed)}")


if __name__ == "__main__":
    main()
