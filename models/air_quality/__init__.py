"""Ozone forecasts from a station's recent chemistry and weather."""

from newbob.models.air_quality.model import AirQualityParams, OzoneNet

__all__ = ["AirQualityParams", "OzoneNet"]
