"""Process-wide settings that must be made before TensorFlow loads."""

import os


def configure_tensorflow() -> None:
    """Silence TensorFlow's start-up. The user's own environment settings win."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
