"""Store a finished run in this folder, as a model that ships.

    python pretrained/pack.py runs/speech/denoiser denoiser

The second argument names the model. The paths of the machine that trained it are left out.
"""

import sys
from pathlib import Path

from newbob.utils.inference.pretrained import FOLDER
from newbob.utils.inference.trained import open_trained
from newbob.utils.params.fields import declarations, defaults
from newbob.utils.runs.h5_model import write_h5


def pack(run: Path, name: str) -> None:
    trained = open_trained(run)
    kind = type(trained.params)
    paths = {key: defaults(kind)[key] for key, each in declarations(kind).items() if each.path}
    record = {**trained.record, "settings": trained.record["settings"] | paths, "params_file": ""}
    write_h5(FOLDER / f"{name}.h5", record, trained.weights)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2])
