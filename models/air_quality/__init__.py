"""Ozone forecasts from a station's recent chemistry and weather."""

from newbob.models.air_quality.model import OzoneNet
from newbob.models.air_quality.settings import AirQualityParams

__all__ = ["AirQualityParams", "OzoneNet"]
