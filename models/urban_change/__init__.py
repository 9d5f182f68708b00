"""Urban change from SAR and optical time series (ERCNN-DRS; Zitzlsberger et al., 2021)."""

from newbob.models.urban_change.model import ChangeNet
from newbob.models.urban_change.settings import UrbanChangeParams

__all__ = ["ChangeNet", "UrbanChangeParams"]
