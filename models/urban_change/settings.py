"""The settings of the change network, its maps and its scores."""

from dataclasses import dataclass
from typing import Any, Literal

from newbob.data.urban_change.settings import UrbanChangeDataParams
from newbob.models.urban_change.model import ChangeNet
from newbob.utils.errors import UserError
from newbob.utils.params import setting
from newbob.utils.params.base import OptimizerName, ScheduleName


@dataclass(frozen=True, kw_only=True)
class UrbanChangeParams(UrbanChangeDataParams):
    """Settings of the urban change recipe. The defaults are those published for Sentinel."""

    model: type[Any] | None = ChangeNet
    batch_size: int = 32
    optimizer: OptimizerName = "sgd"
    momentum: float = 0.8
    clip_norm: float | None = None
    schedule: ScheduleName = "constant"
    rollback: bool = False
    max_epochs: int = 500
    histograms: bool = True

    sar_filters: int = setting(10, "Filters of the SAR branch.", minimum=1, maximum=512)
    optical_filters: int = setting(26, "Filters of the optical branch.", minimum=1, maximum=512)
    head_filters: int = setting(8, "Filters after the branches join.", minimum=1, maximum=512)
    kernel_size: int = setting(3, "Pixels along each kernel; odd.", minimum=1, maximum=9)
    recurrent_dropout: float = setting(
        0.4, "The share of the ConvLSTMs' state that is dropped.", minimum=0, below=1
    )

    scored_sets: tuple[Literal["validation", "test"], ...] = setting(
        ("validation", "test"), "The sets that --infer scores if given no files.", free=True
    )
    map_margin: int = setting(
        16, "Pixels of context around each piece of a map.", minimum=1, maximum=256, free=True
    )
    threshold: float = setting(
        0.5, "F1 counts predictions from here up as change.", above=0, below=1, free=True
    )

    def check(self) -> None:
        super().check()
        if self.kernel_size % 2 == 0:
            raise UserError(f"The setting kernel_size must be odd, not {self.kernel_size}.")


ChangeNet.params_class = UrbanChangeParams
