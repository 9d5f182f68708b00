"""Process-wide settings, for a quiet start and for speed."""

import contextlib
import ctypes
import gc
import importlib
import logging
import os
import platform
import subprocess
import sys
from collections.abc import Iterator

# glibc's settings: environment variable, number for `mallopt`, bytes.
_ALLOCATOR = (
    ("MALLOC_TRIM_THRESHOLD_", -1, 2**30),
    ("MALLOC_TOP_PAD_", -2, 2**26),
    ("MALLOC_MMAP_THRESHOLD_", -3, 2**25),
)
#: Without this, the first session or eager operation makes a pool of threads for all sessions.
#: TensorFlow reads it once, at that moment.
OWN_POOLS = "TF_OVERRIDE_GLOBAL_THREADPOOL"
#: TensorFlow reads this as it loads. Left alone, it turns oneDNN on for few processors.
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
USER_SET_ONEDNN = ONEDNN in os.environ
# TensorFlow imports this in advance, and goes on without it if that fails.
_KERAS_PRELOAD = "keras.src.optimizers"
#: Copies all lines but absl's notices, which begin with I or W and a date, to standard error.
_SIEVE = r"""
import os, re, sys
for line in sys.stdin.buffer:
    if not re.match(rb"WARNING: All log messages|[IW]\d{4} |[-\d]+ [:.\d]+ [IW] ", line):
        os.write(2, line)
"""


def configure_tensorflow(onednn: bool | None = None) -> None:
    """Call this before TensorFlow loads. The user's own environment settings win.

    `onednn` turns it on or off for x86 processors; None leaves that to TensorFlow.
    """
    if onednn is not None and platform.machine() in ("x86_64", "AMD64"):
        os.environ.setdefault(ONEDNN, str(int(onednn)))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # The eager context, which tf.data starts, makes the GPUs' allocators before any session can.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault(OWN_POOLS, "1")
    # TensorFlow calls its own graph-mode functions deprecated, which users cannot mend.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    _keep_freed_memory()


def import_tensorflow() -> None:
    """Load TensorFlow without Keras, which takes a third of the time. `tf.keras` loads on use."""
    if "tensorflow" in sys.modules or _KERAS_PRELOAD in sys.modules:
        return
    sys.modules[_KERAS_PRELOAD] = None  # type: ignore[assignment]  # makes its import fail
    try:
        with collector_paused(), _load_notices_dropped():
            importlib.import_module("tensorflow")
            # Its objects last as long as the process, and each search of them takes 0.2 s.
            gc.freeze()
    finally:
        del sys.modules[_KERAS_PRELOAD]


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For imports and graphs: Python would search their many lasting objects again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def _load_notices_dropped() -> Iterator[None]:
    """TensorFlow's libraries announce oneDNN as they load, before they read their log level.

    Another process passes on all other lines, so that those of a native abort are shown too.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3" or sys.__stderr__ is None:
        yield
        return
    command = [sys.executable, "-I", "-S", "-c", _SIEVE]
    sieve = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    assert sieve.stdin
    with sieve, open(os.dup(2), "wb") as stderr:
        os.dup2(sieve.stdin.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel; mapping them anew takes a quarter of a step."""
    if platform.libc_ver()[0] != "glibc":
        return
    for variable, parameter, size in _ALLOCATOR:
        if variable not in os.environ:
            os.environ[variable] = str(size)  # for child processes: this one has read it already
            ctypes.CDLL(None).mallopt(parameter, size)
