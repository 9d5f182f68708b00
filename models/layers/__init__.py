"""Layers shared by all recipes: plain functions that make variables under the scope `name`."""

from newbob.models.layers.convolution import conv2d, depthwise_conv2d, separable_conv2d
from newbob.models.layers.dropout import dropout
from newbob.models.layers.feedforward import dense, prelu
from newbob.models.layers.normalization import batch_norm, layer_norm
from newbob.models.layers.recurrence import RecurrentOutput, recurrent

__all__ = [
    "RecurrentOutput",
    "batch_norm",
    "conv2d",
    "dense",
    "depthwise_conv2d",
    "dropout",
    "layer_norm",
    "prelu",
    "recurrent",
    "separable_conv2d",
]
