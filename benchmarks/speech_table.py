"""The speech experiments at one size, on the same data and for the same time, scored on test_oc.

    python -m benchmarks.speech_table DATA [--minutes 2] [--jobs 2]

Each trial is a one-thread process. Run the command again to continue after an interruption.
"""

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import ttest_ind

from newbob.data.speech.settings import SpeechDataParams
from newbob.utils.files import write_json
from newbob.utils.params import Params
from newbob.utils.params.fields import declarations
from newbob.utils.runtime import configure_tensorflow

ROOT = Path(__file__).resolve().parent.parent
BASELINE, RELATIVE = "speech/mse", "speech/relative_loss"
EXPERIMENTS = (
    BASELINE,
    RELATIVE,
    "speech/original",
    "speech/log_bias",
    "speech/pooled_log_bias",
    "speech/two_stage",
    "speech/transformer",
    "speech/phase",
    "speech/causal_gru",
    "exp1",
)
SEEDS = {BASELINE: 3, RELATIVE: 3}
METRICS = {"pesq": ("PESQ", 2), "stoi": ("STOI", 3), "si_sdr": ("SI-SDR, dB", 2)}

#: {system: {metric: value}}, for the systems "noisy" and "model".
Scores = dict[str, dict[str, float]]


def shipped(experiment: str) -> Any:
    """The settings in params/<experiment>.py."""
    return importlib.import_module("newbob.params." + experiment.replace("/", ".")).PARAMS


def equal_terms(data: Path, test_examples: int) -> dict[str, Any]:
    """What every trial shares: the baseline's data settings, size and batch, and no epoch limit."""
    data_settings = sorted(declarations(SpeechDataParams).keys() - declarations(Params).keys())
    names = [*data_settings, "rnn_size", "batch_size", "accumulation_steps"]
    return {name: getattr(shipped(BASELINE), name) for name in names} | {
        "data": str(data.resolve()),
        "test_examples": test_examples,
        "scores": tuple(METRICS),
        "threads": 1,
        "min_epochs": 1000,
        "max_epochs": 1000,
    }


def commands(
    experiment: str, settings: dict[str, Any], minutes: float, folder: Path
) -> list[list[str]]:
    """The flags of each process of a trial. The last writes folder/infer/scores.json."""
    params = shipped(experiment)
    result, previous = [], None
    # A stage is a run of its own here, which lets the stages share the time equally.
    stages = params.training_stages()
    for index, stage in enumerate(stages, 1):
        run = folder if index == len(stages) else folder.with_name(f"{folder.name}_stage{index}")
        wanted = settings | {"max_minutes": minutes / len(stages), "init_from": previous}
        if len(stages) > 1:
            wanted["stages"] = (dataclasses.asdict(stage) | {"max_epochs": None},)
        flags = ["--params", str(ROOT / "params" / f"{experiment}.py"), "--run-dir", str(run)]
        for name, value in wanted.items():
            if value != getattr(params, name):
                flags += ["--set", f"{name}={value!r}"]
        result.append(flags)
        previous = str(run)
    return [*result, ["--infer", "--run-dir", str(folder)]]


def run_trial(steps: list[list[str]], folder: Path) -> Scores:
    """Run `steps`, unless the same ones have run to their end before, and read the scores."""
    done = folder / "trial.json"
    if not done.is_file() or json.loads(done.read_text()) != steps:
        print(f"Running {folder}", file=sys.stderr)
        for flags in steps:
            process = subprocess.run(
                [sys.executable, str(ROOT / "main.py"), *flags],
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            if process.returncode:
                sys.exit(f"{folder} failed:\n{process.stdout[-2000:]}")
        write_json(done, steps)
    return json.loads((folder / "infer" / "scores.json").read_text())["test_oc"]


def table(results: dict[str, list[Scores]]) -> str:
    """Markdown: a row for the input, one for each experiment, and the verdict on the two losses."""

    def values(experiment: str, metric: str, system: str = "model") -> np.ndarray:
        return np.array([each[system].get(metric) for each in results[experiment]], float)

    def cell(numbers: np.ndarray, digits: int) -> str:
        spread = f" ± {numbers.std(ddof=1):.{digits}f}" if len(numbers) > 1 else ""
        return f"{numbers.mean():.{digits}f}{spread}"

    rows = [["experiment", "seeds", *(title for title, _ in METRICS.values())], ["---"] * 5]
    first = next(iter(results))
    noisy = [cell(values(first, name, "noisy")[:1], d) for name, (_, d) in METRICS.items()]
    rows.append(["unprocessed", "", *noisy])
    for experiment, seeds in results.items():
        cells = [cell(values(experiment, name), d) for name, (_, d) in METRICS.items()]
        rows.append([f"`{experiment}`", str(len(seeds)), *cells])
    lines = [f"| {' | '.join(row)} |" for row in rows]

    if BASELINE in results and RELATIVE in results:
        lines += ["", "± is the standard deviation over seeds. Relative loss minus MSE:", ""]
        for name, (title, digits) in METRICS.items():
            relative, plain = values(RELATIVE, name), values(BASELINE, name)
            gain = relative.mean() - plain.mean()
            p = ttest_ind(relative, plain, equal_var=False).pvalue
            winner = ("the relative loss" if gain > 0 else "MSE") if p < 0.05 else "neither"
            lines.append(
                f"- {title}: {gain:+.{digits}f}, {winner} wins (Welch's test, p = {p:.3f})"
            )
    return "\n".join(lines)


def main() -> None:
    """Run the trials and print the table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("data", type=Path, help="a folder with clean/ and noise/")
    add("--minutes", type=float, default=2, help="training time of each trial")
    add("--jobs", type=int, default=2, help="trials that run at once")
    add("--test-examples", type=int, default=80, help="mixtures in each test set")
    add("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS, help="fewer experiments")
    add("--runs", type=Path, default=Path("runs/speech_table"), help="where the runs go")
    flags = parser.parse_args()
    if flags.jobs < 1:
        parser.error("--jobs must be at least 1")
    configure_tensorflow(onednn=True)

    settings = equal_terms(flags.data, flags.test_examples)
    trials: dict[str, list[Any]] = {experiment: [] for experiment in flags.only}
    pool = ThreadPoolExecutor(flags.jobs)
    try:
        for experiment, futures in trials.items():
            for seed in range(SEEDS.get(experiment, 1)):
                folder = flags.runs.resolve() / f"{Path(experiment).name}_seed{seed}"
                steps = commands(experiment, settings | {"seed": seed}, flags.minutes, folder)
                futures.append(pool.submit(run_trial, steps, folder))
        print(table({name: [each.result() for each in some] for name, some in trials.items()}))
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
