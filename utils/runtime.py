"""Process-wide settings that must be made before TensorFlow loads."""

import ctypes
import logging
import os
import platform

# glibc's settings: environment variable, number for `mallopt`, bytes.
_ALLOCATOR = (
    ("MALLOC_TRIM_THRESHOLD_", -1, 2**30),
    ("MALLOC_TOP_PAD_", -2, 2**26),
    ("MALLOC_MMAP_THRESHOLD_", -3, 2**25),
)


def configure_tensorflow() -> None:
    """Silence TensorFlow's start-up and tune the process. The user's environment settings win."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Otherwise the first compiled function creates a pool for all cores, and `threads` is ignored.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    # TensorFlow calls its own graph-mode functions deprecated, which users cannot mend.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, so every step pays to map them again."""
    if platform.libc_ver()[0] != "glibc":
        return
    for variable, parameter, size in _ALLOCATOR:
        if variable not in os.environ:
            os.environ[variable] = str(size)  # for child processes: this one has read it already
            ctypes.CDLL(None).mallopt(parameter, size)
