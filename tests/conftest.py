import gc
import os
import shutil
import threading
from pathlib import Path
from typing import NamedTuple

import pytest

from newbob.utils.runtime import configure_tensorflow
from newbob.utils.workers.team import Team

# The tests expect the CPU's rounding, and no warning about an unused GPU.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
configure_tensorflow(onednn=True)


def pytest_itemcollected(item):
    if "real_data" in item.fixturenames:
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would search TensorFlow and every test again


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Keeps the tests and their subprocesses out of the user's own state and cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEWBOB_STATE", str(tmp_path_factory.mktemp("state")))
        patch.setenv("NEWBOB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """The store of an empty cache, in place of the one that the tests share."""
    from newbob.utils.cache.store import Store

    place = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NEWBOB_CACHE", str(place))
    return Store(place)


class ThreadTeam(Team):
    """One of several workers that are threads of this process."""

    def __init__(self, rank, parts, barrier):
        super().__init__(1)
        self.rank, self.size, self.parts, self.barrier = rank, len(parts), parts, barrier

    def sum(self, values, patient=False):
        self.parts[self.rank] = values
        self.barrier.wait()
        total = sum(self.parts)
        self.barrier.wait()
        return total


@pytest.fixture(scope="session")
def thread_teams():
    """Gives the teams of `count` workers."""

    def make(count):
        parts, barrier = [None] * count, threading.Barrier(count, timeout=120)
        return [ThreadTeam(rank, parts, barrier) for rank in range(count)]

    return make


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, with a subfolder for each recipe."""
    folder = os.environ.get("NEWBOB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set NEWBOB_DATA to its folder")
    return Path(folder)


@pytest.fixture(scope="session")
def fused_kernel():
    """For tests of the kernel. In CI, or beside a compiler, its absence is a failure."""
    from newbob.models.layers.kernel import library

    if not library.VARIANTS:
        expected = os.environ.get("CI") or shutil.which("cc")
        (pytest.fail if expected else pytest.skip)("the fused kernel is not built")


@pytest.fixture(scope="session")
def toy(root):
    """A params file with a small model of its own."""
    return root / "tests" / "toys" / "regression.py"


@pytest.fixture(scope="session")
def outcome():
    """What two equal runs share: the history but for its times, and every variable's bytes."""
    from newbob.utils.runs.folder import RunFolder

    def read(path):
        folder = RunFolder(Path(path))
        latest = folder.checkpoints.latest()
        rows = [repr(sorted({**row, "seconds": 0}.items())) for row in folder.history()]
        groups = latest.current, latest.best_model()
        return rows, [{name: each.tobytes() for name, each in group.items()} for group in groups]

    return read


@pytest.fixture
def train(cli, toy):
    """Trains the toy model with the given settings, and returns the folder and the terminal."""
    from newbob.utils.runs.folder import RunFolder

    def run(name="run", *arguments, **settings):
        result = cli("--params", toy, "--run-dir", name, *arguments, **settings)
        return RunFolder(Path(name)), result.out + result.err

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, from an empty folder."""
    from newbob.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **settings):
        words = [str(argument) for argument in arguments]
        for name, value in settings.items():
            words += ["--set", f"{name}={value}"]
        capsys.readouterr()
        result = Result(main(words), *capsys.readouterr())
        assert result.status == status, result.out + result.err
        return result

    return run
