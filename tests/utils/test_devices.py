"""What a run says of its device. The GPUs and the driver here are mocks."""

import logging
import os
import re
import shutil

import pytest
import tensorflow as tf

from newbob.utils.devices import log_device
from newbob.utils.runtime import configure_tensorflow


@pytest.fixture
def machine(monkeypatch, caplog):
    def pretend(gpus=0, driver=True, visible=None):
        names = [("CPU", 0), *(("GPU", index) for index in range(gpus))]
        devices = [tf.config.PhysicalDevice(f"/physical_device:{k}:{i}", k) for k, i in names]
        models = {each: {"device_name": f"Mock {each.name[-1]}"} for each in devices[1:]}
        monkeypatch.setattr(
            tf.config,
            "list_physical_devices",
            lambda kind=None: [each for each in devices if kind in (None, each.device_type)],
        )
        monkeypatch.setattr(
            tf.config.experimental, "get_device_details", lambda d: models.get(d, {})
        )
        monkeypatch.setattr(shutil, "which", {"nvidia-smi": "found" if driver else None}.get)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    caplog.set_level(logging.INFO, "newbob")
    return pretend


@pytest.mark.parametrize(
    ("has", "device", "name", "warns"),
    [
        ({"gpus": 2}, None, "GPU:0 (Mock 0)", False),
        ({"gpus": 2}, "gpu:1", "GPU:1 (Mock 1)", False),
        ({"gpus": 2}, "cpu", "CPU:0", False),
        ({}, None, "CPU:0", True),
        ({"visible": "0"}, None, "CPU:0", True),
        ({}, "cpu", "CPU:0", False),
        ({"visible": ""}, None, "CPU:0", False),
        ({"driver": False}, None, "CPU:0", False),
    ],
)
def test_the_device_is_named_and_an_unused_driver_warned_of(
    machine, caplog, has, device, name, warns
):
    machine(**has)
    log_device(device)
    assert caplog.messages[0].startswith(f"Device: {name}. oneDNN is ")
    assert ("[cuda]" in caplog.text) == warns


def test_the_warning_reaches_the_run_log_and_inference_names_its_device(machine, train, cli, toy):
    machine()
    folder, _ = train(max_epochs=1)
    assert re.search(
        "Device: CPU:0.*\nWarning: This machine", (folder.path / "train.log").read_text()
    )
    example = toy.parents[2] / "examples/own_model.py"
    cli("--params", example, max_epochs=1)
    assert "Device: CPU:0." in cli("--infer", "--params", example).out


@pytest.mark.parametrize(("own", "used"), [(None, "true"), ("false", "false")])
def test_gpu_memory_grows_unless_the_user_says_otherwise(monkeypatch, own, used):
    monkeypatch.setattr(os, "environ", {"TF_FORCE_GPU_ALLOW_GROWTH": own} if own else {})
    configure_tensorflow()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == used
