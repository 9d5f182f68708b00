import importlib
from pathlib import Path

import pytest

from newbob.utils.params.overrides import apply_overrides


@pytest.fixture
def speech_table(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    return importlib.import_module("benchmarks.speech_table")


def test_every_trial_has_the_same_data_size_and_time(speech_table, tmp_path):
    terms = speech_table.equal_terms(Path("my data"), 10)
    for experiment in speech_table.EXPERIMENTS:
        *trainings, _ = speech_table.commands(experiment, terms, 2, tmp_path / "run")
        runs = [apply_overrides(speech_table.shipped(experiment), each[5::2]) for each in trainings]
        assert all(getattr(params, name) == terms[name] for params in runs for name in terms)
        assert sum(params.max_minutes for params in runs) == 2
        assert [params.init_from for params in runs] == [None, *(f[3] for f in trainings[:-1])]


def test_a_loss_wins_only_beyond_the_spread_of_its_seeds(speech_table):
    def seeds(pesq, stoi, si_sdr):
        means = {"pesq": pesq, "stoi": stoi, "si_sdr": si_sdr}
        return [
            {"noisy": dict.fromkeys(means, 0.5), "model": {k: v + d for k, v in means.items()}}
            for d in (-0.01, 0, 0.01)
        ]

    results = {"speech/mse": seeds(2, 0.8, 9), "speech/relative_loss": seeds(2.2, 0.805, 8)}
    text = speech_table.table(results)
    assert "| `speech/mse` | 3 | 2.00 ± 0.01 | 0.800 ± 0.010 | 9.00 ± 0.01 |" in text
    for verdict in ("+0.20, the relative loss wins", "+0.005, neither wins", "-1.00, MSE wins"):
        assert verdict in text
