"""The settings of the networks and of their evaluation. The defaults follow MLAir."""

from dataclasses import dataclass
from typing import Any, Literal

from newbob.data.air_quality.settings import AirQualityDataParams
from newbob.models.air_quality.model import OzoneNet
from newbob.utils.errors import UserError
from newbob.utils.params import setting
from newbob.utils.params.base import OptimizerName, ScheduleName


@dataclass(frozen=True, kw_only=True)
class AirQualityParams(AirQualityDataParams):
    """Ozone forecasts from station tables."""

    model: type[Any] | None = OzoneNet
    network: Literal["fcn", "cnn", "inception", "seasonal"] = setting("fcn", "The architecture.")
    dense_units: tuple[int, ...] = setting(
        (64, 32, 16), "Hidden layers of fcn, cnn and seasonal.", minimum=1, maximum=8192
    )
    season_harmonics: int = setting(
        0,
        "Sine and cosine pairs of the day of the year, given to the network and to OLS.",
        minimum=0,
        maximum=12,
    )
    dropout: float = setting(0.1, "The dropout rate; fcn has none.", minimum=0, below=1)
    l2_weight: float = setting(0.0, "Weight of the kernels' sum of squares in the loss.", minimum=0)
    minor_loss_weight: float = setting(
        0.01,
        "inception: the minor tail's share of the loss.",
        minimum=0,
        below=1,
        defines_loss=True,
    )

    # Evaluation
    scored_sets: tuple[Literal["validation", "test"], ...] = setting(
        ("test",), "The sets that --infer scores if given no files.", free=True
    )
    bootstrap_draws: int = setting(
        20, "Draws behind each variable's importance; 0 for none.", minimum=0, free=True
    )

    # Other defaults than the loop's
    batch_size: int = 512
    max_epochs: int = 20
    optimizer: OptimizerName = "sgd"
    learning_rate: float = 0.01
    schedule: ScheduleName = "step"
    halving_factor: float = 0.94
    rollback: bool = False
    export_when_done: tuple[Literal["savedmodel", "onnx", "h5"], ...] = ("h5",)

    def check(self) -> None:
        super().check()
        if self.network == "seasonal" and not self.season_harmonics:
            raise UserError("network='seasonal' needs the season. Set season_harmonics=2.")


OzoneNet.params_class = AirQualityParams
