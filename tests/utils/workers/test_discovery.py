import json
import os
import socket

import pytest

from newbob.utils.errors import UserError
from newbob.utils.workers.discovery import find_cluster
from newbob.utils.workers.loopback import keep_to_loopback


def tf_config(cluster, kind="worker", index=0):
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


def test_a_chief_comes_first(monkeypatch):
    monkeypatch.setenv(
        "TF_CONFIG", tf_config({"worker": ["b:1", "c:1"], "chief": ["a:1"]}, index=1)
    )
    assert find_cluster() == (["a:1", "b:1", "c:1"], 2)


@pytest.mark.parametrize(
    "text",
    [
        "{cluster",
        "[]",
        '{"cluster": {"worker": ["a:1", "b:1"]}}',
        tf_config({"worker": ["a:1", "b:1"]}, index=2),
        tf_config({"worker": ["a:1", "b"]}),
        tf_config({"worker": ["a:1", "a:1"]}),
        tf_config({"worker": ["a:1"], "ps": ["b:1"]}),
    ],
)
def test_a_bad_tf_config_is_named(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match="TF_CONFIG"):
        find_cluster()


def test_slurm_without_gpus(monkeypatch):
    variables = {"STEP_NUM_TASKS": "3", "STEP_NODELIST": "n[9-10]", "STEP_TASKS_PER_NODE": "2,1"}
    for name, value in {**variables, "PROCID": "1", "LOCALID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("SLURMD_NODENAME", "n9")
    monkeypatch.setenv("NEWBOB_PORT", "7000")
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    assert find_cluster() == (["n10:7000", "n9:7000", "n9:7001"], 2)
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == devices


@pytest.mark.skipif(not hasattr(socket, "SO_BINDTODEVICE"), reason="needs Linux")
@pytest.mark.parametrize(("peer", "device"), [("127.0.0.1:1", b"lo\0"), ("other:1", b"")])
def test_only_an_all_local_cluster_is_tied_to_loopback(peer, device):
    with socket.create_server(("127.0.0.1", 0)) as server:
        keep_to_loopback([f"127.0.0.1:{server.getsockname()[1]}", peer], 0)
        assert server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == device
