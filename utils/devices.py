"""Which device computes, and in which way recurrent layers may run on it."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from typing import Any, ClassVar

import tensorflow as tf

from newbob.utils.errors import UserError, install_line
from newbob.utils.log import log
from newbob.utils.tf_internals import uses_onednn

# The values of CUDA_VISIBLE_DEVICES by which people, and Slurm, hide every GPU.
_HIDDEN = ("", "-1", "NoDevFiles")


def placement(device: str | None) -> contextlib.AbstractContextManager[Any]:
    """Place operations on `device`, such as 'cpu' or 'gpu:1'; None leaves it to TensorFlow."""
    if device is None:
        return contextlib.nullcontext()
    return tf.device(f"/device:{_choose(device)[0]}")


def log_device(device: str | None) -> None:
    """Name the device, and warn the owner of a GPU that TensorFlow does not use."""
    name, physical = _choose(device)
    model = tf.config.experimental.get_device_details(physical).get("device_name")
    onednn = "on" if uses_onednn() else "off"
    log.info("Device: %s%s. oneDNN is %s.", name, f" ({model})" if model else "", onednn)
    if device or name != "CPU:0" or os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDDEN:
        return
    if shutil.which("nvidia-smi"):  # it comes with the driver, also in containers and WSL
        log.warning(
            "This machine has an NVIDIA driver, but TensorFlow finds no GPU. On Linux or WSL, add "
            "its CUDA libraries with: %s\nTF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's reason, and "
            "--set device=cpu turns this warning off.",
            install_line("cuda"),
        )


@dataclass(frozen=True)
class Loops:
    """How the recurrent layers of a graph may run."""

    #: The setting `compile_loops`.
    compiled: bool = True
    #: The threads of the fused kernel: None for all cores, 0 for no kernel.
    kernel_threads: int | None = None
    #: Disabling control flow v2 asks for a graph that converts to ONNX, but not under --script.
    fast_with_tf1_control_flow: bool = False
    #: For a graph that was given none, such as a script's own.
    default: ClassVar["Loops"]

    def give_to(self, graph: tf.Graph) -> None:
        """Apply to the layers that are added to `graph` from now on."""
        graph.add_to_collection(Loops, self)  # a key that is no text stays out of stored graphs

    @staticmethod
    def of_graph() -> "Loops":
        """Those of the graph that is being built, also from inside a loop or a function."""
        graph = tf.compat.v1.get_default_graph()
        while graph.building_function:
            graph = graph.outer_graph
        return [Loops.default, *graph.get_collection(Loops)][-1]

    def threads(self) -> int:
        """The number of the kernel's threads."""
        if self.kernel_threads is not None:
            return self.kernel_threads
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return tf.config.threading.get_intra_op_parallelism_threads() or cores or 1


Loops.default = Loops()


def computes_on_cpu() -> bool:
    """Whether operations that are made now will be placed on the CPU."""
    wanted = tf.DeviceSpec.from_string(tf.constant(0.0).device).device_type
    return wanted == "CPU" or not tf.config.get_visible_devices("GPU")


def _choose(device: str | None) -> tuple[str, tf.config.PhysicalDevice]:
    """The short name, such as 'GPU:0', and the device. Left alone, TensorFlow takes a GPU."""
    present = {each.name.split(":", 1)[1]: each for each in tf.config.list_physical_devices()}
    wanted = device if device is not None else "gpu" if "GPU:0" in present else "cpu"
    kind, _, index = wanted.upper().removeprefix("/").removeprefix("DEVICE:").partition(":")
    name = f"{kind}:{index or 0}"
    if name not in present:
        raise UserError(
            f"There is no device '{device}'. Set device to one of {list(present)}, or None."
        )
    return name, present[name]
