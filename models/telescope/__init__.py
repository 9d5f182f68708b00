"""Telling gamma rays from protons in the images of a Cherenkov telescope array."""

from newbob.data.telescope.camera import Camera, CameraMapping
from newbob.models.telescope.classifiers import (
    MVCNN,
    ArrayClassifier,
    MultiInputModel,
    VariableInputModel,
)
from newbob.models.telescope.settings import TelescopeParams

__all__ = [
    "MVCNN",
    "ArrayClassifier",
    "Camera",
    "CameraMapping",
    "MultiInputModel",
    "TelescopeParams",
    "VariableInputModel",
]
