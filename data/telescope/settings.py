"""The settings that say which telescope data is read, and how."""

from dataclasses import dataclass
from typing import Literal

from newbob.utils.errors import UserError
from newbob.utils.params import Params, setting

MAX_IMAGE_SIZE = 1024

MappingName = Literal[
    "bilinear", "bicubic", "oversampling", "axial", "shifting", "nearest", "rebinning"
]


@dataclass(frozen=True, kw_only=True)
class TelescopeDataParams(Params):
    """`data` is an HDF5 file or a folder of them."""

    telescopes: tuple[int, ...] = setting((), "The ids of the telescopes used; empty for all.")
    min_triggers: int = setting(
        0,
        "Events with fewer triggered telescopes are neither trained on nor scored.",
        minimum=0,
        defines_loss=True,
    )

    # Labels
    label_column: str | None = setting(
        None,
        "The column of particle codes; None for the usual one of the file's layout.",
        defines_loss=True,
    )
    gamma_codes: tuple[int, ...] = setting((0,), "Particle codes of class 1.", defines_loss=True)
    background_codes: tuple[int, ...] = setting(
        (101,), "Particle codes of class 0.", defines_loss=True
    )
    ignored_codes: tuple[int, ...] = setting(
        (), "Particle codes whose events are left out.", defines_loss=True
    )

    # Sets
    validation_fraction: float = setting(
        0.1, "DL1: share of events that validate.", minimum=0, defines_loss=True
    )
    test_fraction: float = setting(
        0.1, "DL1: share of events that test.", minimum=0, defines_loss=True
    )
    split_seed: int = setting(
        0, "DL1: fixes which events go into which set.", minimum=0, defines_loss=True
    )
    skip_validation: bool = setting(False, "Train without validating.")

    # Inputs
    image_channels: int | None = setting(
        None, "Use only the first channels (1: charge alone); None for all.", minimum=1
    )
    camera_mapping: MappingName = setting("bilinear", "DL1: how hexagons become a square image.")
    image_size: int | None = setting(
        None,
        "DL1: the side of the square image; None to fit the largest camera.",
        minimum=4,
        maximum=MAX_IMAGE_SIZE,
    )
    clean_images: bool = setting(False, "DL1: zero the pixels outside image_mask.")
    parameter_columns: tuple[str, ...] = setting(
        (), "DL1: the columns that the dense block reads; empty for all image parameters."
    )

    # Synthetic data
    demo_events: int = setting(2000, "Events in the synthetic set.", minimum=20, maximum=10**6)
    demo_image_size: int = setting(
        32, "The side of a synthetic image.", minimum=8, maximum=MAX_IMAGE_SIZE
    )

    def check(self) -> None:
        super().check()
        if self.validation_fraction + self.test_fraction >= 1:
            raise UserError("validation_fraction and test_fraction leave no event to train on.")
        if not (self.gamma_codes and self.background_codes):
            raise UserError("gamma_codes and background_codes each need at least one code.")
        lists = {
            "gamma_codes, background_codes and ignored_codes": (
                self.gamma_codes + self.background_codes + self.ignored_codes
            ),
            "telescopes": self.telescopes,
            "parameter_columns": self.parameter_columns,
        }
        for names, values in lists.items():
            if repeated := [value for value in values if values.count(value) > 1]:
                raise UserError(f"{repeated[0]!r} appears twice in {names}. Give it once.")
