"""Time an exported 2 x 256 BLSTM mask network in onnxruntime, beside PyTorch's export of it.

    python -m benchmarks.exported_blstm [--pytorch-python FILE]

The weights are random and the input is synthetic. The models take turns on one core, and are timed
in CPU time. The first run installs PyTorch into build/pytorch.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import onnxruntime

from benchmarks.train_step import pytorch_python
from newbob.utils.runtime import configure_tensorflow

BINS, UNITS, LAYERS, FRAMES, BATCHES, REPEATS = 129, 256, 2, 188, (1, 16), 11
PYTORCH_EXPORT = f"""
import sys, torch

class Mask(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.LSTM({BINS}, {UNITS}, {LAYERS}, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear({2 * UNITS}, {BINS})

    def forward(self, x):
        return x * torch.sigmoid(self.head(self.body(x)[0]))

example, axes = (torch.rand(1, 9, {BINS}),), dict(x=[0, 1])
torch.onnx.export(Mask(), example, sys.argv[1], input_names=["x"], dynamic_axes=axes, dynamo=False)
"""


def export_ours(folder: Path) -> Path:
    """The file that --export onnx writes."""
    configure_tensorflow(onednn=True)
    import tensorflow as tf

    from newbob import Model, Outputs, Params
    from newbob.models.layers import dense, recurrent
    from newbob.utils.export.exporter import export
    from newbob.utils.graphs.modes import InferenceGraph
    from newbob.utils.inference.trained import TrainedModel

    class Mask(Model):
        @classmethod
        def load_data(cls, params: Any, cache: Path) -> NoReturn:
            raise NotImplementedError

        def inputs(self) -> dict[str, tf.TensorSpec]:
            return {"x": tf.TensorSpec([None, None, BINS])}

        def build(self, batch: Any) -> Outputs:
            hidden = batch["x"]
            for layer in range(LAYERS):
                hidden, _ = recurrent(hidden, None, UNITS, f"layer{layer}", bidirectional=True)
            return Outputs(predictions={"y": batch["x"] * tf.sigmoid(dense(hidden, BINS, "head"))})

    params, rng = Params(model=Mask), np.random.default_rng(0)
    weights = {
        name: rng.uniform(-0.06, 0.06, each.shape).astype(np.float32)
        for name, each in InferenceGraph(Mask, params, {}).variables.items()
    }
    trained = TrainedModel({"data": {"facts": {}}}, params, Mask, weights, "random")
    export(trained, "onnx", folder, "blstm")
    return folder / "model.onnx"


def export_pytorchs(python: Path, folder: Path) -> Path:
    """The same network through torch.onnx.export, which needs the package onnx."""
    install = [str(python), "-m", "pip", "install", "--quiet", f"onnx=={onnx.__version__}"]
    subprocess.run(install, check=True)
    file = folder / "pytorch.onnx"
    subprocess.run([python, "-W", "ignore", "-c", PYTORCH_EXPORT, file], check=True)
    return file


def median_seconds(files: list[Path], batch: int) -> np.ndarray:
    """Of one call of each file."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]
    x = np.random.default_rng(0).random((batch, FRAMES, BINS), np.float32)
    moments = [time.process_time()]
    for session in sessions * (REPEATS + 1):
        session.run(None, {"x": x})
        moments.append(time.process_time())
    return np.median(np.diff(moments).reshape(-1, len(files))[1:], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pytorch-python", type=Path, help="an interpreter that has PyTorch")
    python = parser.parse_args().pytorch_python or pytorch_python()
    with tempfile.TemporaryDirectory() as folder:
        files = [export_ours(Path(folder)), export_pytorchs(python, Path(folder))]
        print("| rows | newbob, ms | PyTorch, ms | times PyTorch's speed |\n|---|---|---|---|")
        for batch in BATCHES:
            ours, theirs = median_seconds(files, batch)
            print(f"| {batch} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
