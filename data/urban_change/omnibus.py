"""The sequential omnibus test for change in SAR intensities (Conradsen et al., 2016)."""

import numpy as np
from scipy.special import chdtr

_FLOOR = 1e-30  # keeps the logarithm of a pixel that was never observed finite


def detect_changes(
    intensities: np.ndarray, looks: float, significance: float, tested: np.ndarray | None = None
) -> np.ndarray:
    """bool [T, ...]: where a frame differs from the run of frames since the last change.

    `intensities` [T, ..., polarisations] are linear. Values where `tested` [T, ...] is false are
    passed over.
    """
    tested = np.ones(intensities.shape[:-1], bool) if tested is None else tested
    changes = np.zeros(tested.shape, bool)
    run_length = np.zeros(tested.shape[1:], int)
    run_sum = np.zeros(intensities.shape[1:])
    for time, frame in enumerate(intensities):
        frame = np.maximum(frame.astype(float), _FLOOR)
        compared = tested[time] & (run_length > 0)
        p = p_values(run_sum[compared], frame[compared], run_length[compared] + 1, looks)
        changes[time, ...][compared] = p <= significance
        run_length[changes[time]] = 0
        run_sum[changes[time]] = 0
        run_length += tested[time]
        run_sum += np.where(tested[time][..., None], frame, 0)
    return changes


def p_values(earlier: np.ndarray, new: np.ndarray, j: np.ndarray, looks: float) -> np.ndarray:
    """[N]: how well `new` [N, f], the jth of its run, fits the sum of the `earlier` ones [N, f]."""
    f = new.shape[-1]

    def log_product(values: np.ndarray) -> np.ndarray:
        return np.log(values).sum(-1)

    log_ratio = looks * (
        f * (j * np.log(j) - (j - 1) * np.log(j - 1))
        + (j - 1) * log_product(earlier)
        + log_product(new)
        - j * log_product(earlier + new)
    )
    rho = 1 - (1 + 1 / (j * (j - 1))) / (6 * looks)
    omega = -f / 4 * (1 - 1 / rho) ** 2
    z = np.maximum(-2 * rho * log_ratio, 0)  # rounding can leave equal values just below zero
    return 1 - (1 - omega) * chdtr(f, z) - omega * chdtr(f + 4, z)


def acquired(intensities: np.ndarray) -> np.ndarray:
    """bool [T, ...]: the values of a stack [T, ..., polarisations] that were not carried forward.

    Stacks hold no such flag, but speckle makes a new value differ from the one before.
    """
    return (np.diff(intensities, axis=0, prepend=0) != 0).any(-1)
