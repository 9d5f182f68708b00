"""Settings: declared as frozen dataclasses, loaded from a params file, stored as JSON."""

from newbob.utils.params.base import Params, Stage
from newbob.utils.params.fields import setting

__all__ = ["Params", "Stage", "setting"]
