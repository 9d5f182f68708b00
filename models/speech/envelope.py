"""Itakura's (1975) distance between the shapes of two spectra, as a loss.

It ignores the level, so the faint sound in a pause counts as much as a vowel. Other losses let a
network empty whole bands there. Shapes: B clips, T frames, F bins, K bands.
"""

import numpy as np
import tensorflow as tf

#: The first bands' lower edges, and the width of all further ones.
LOW_EDGES_HZ, WIDTH_HZ = (90, 250), 500
#: Added to a bin's power. It is a few times the rounding noise of 16 bits.
FLOOR = 1e-7


def envelope_distance(estimate: tf.Tensor, clean: tf.Tensor, rate: int) -> tf.Tensor:
    """For powers [B, T, F], each frame's distance [B, T]; 0 where `clean` is digital silence."""
    hertz = np.linspace(0, rate / 2, clean.shape[-1])[:, None]
    edges = np.r_[LOW_EDGES_HZ, WIDTH_HZ : rate / 2 : WIDTH_HZ, rate / 2]
    members = (edges[:-1] <= hertz) & (hertz < edges[1:])
    members = members[:, members.any(0)]
    means, shares = np.float32(members / members.sum(0)), np.float32(members.sum(0) / members.sum())

    heard, wanted = estimate @ means, clean @ means
    ratios = (wanted + FLOOR) / (heard + FLOOR)
    log_of_mean = tf.math.log(tf.reduce_sum(ratios * shares, -1))
    mean_of_logs = tf.reduce_sum(tf.math.log(ratios) * shares, -1)
    return tf.where(tf.reduce_max(wanted, -1) > 10 * FLOOR, log_of_mean - mean_of_logs, 0.0)
