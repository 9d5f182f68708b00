"""--infer for speech: the run's test sets, the user's recordings, or a pipe."""

from newbob.models.speech.inference.command import infer

__all__ = ["infer"]
