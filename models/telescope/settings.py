"""The settings of the telescope networks and their scores."""

from dataclasses import dataclass
from typing import Any, Literal

from newbob.data.telescope.settings import TelescopeDataParams
from newbob.models.telescope.classifiers import (
    MVCNN,
    ArrayClassifier,
    MultiInputModel,
    VariableInputModel,
)
from newbob.utils.errors import UserError
from newbob.utils.params import setting

NetworkName = Literal["mobilenet", "alexnet", "resnet", "dense"]


@dataclass(frozen=True, kw_only=True)
class TelescopeParams(TelescopeDataParams):
    """Gamma/proton classification for an array of Cherenkov telescopes."""

    model: type[Any] | None = VariableInputModel
    batch_size: int = 64

    block: NetworkName = setting(
        "mobilenet", "The network for one telescope. 'dense' reads parameters, the others images."
    )
    head: NetworkName | None = setting(None, "The network for the array; None to match the block.")
    combination: Literal["concatenate", "pool"] = setting(
        "concatenate",
        "VariableInputModel: telescopes side by side, or the mean and maximum of those triggered.",
    )
    share_blocks: bool = setting(False, "MultiInputModel: one block serves every telescope.")
    width_multiplier: float = setting(
        1.0, "Scales the filters and units of MobileNet, AlexNet and ResNet.", above=0, maximum=8
    )
    dense_units: tuple[int, ...] = setting(
        (128, 128), "The layers of the dense block.", minimum=1, maximum=16384
    )
    dense_head_units: tuple[int, ...] = setting(
        (64,), "The hidden layers of the dense head.", minimum=1, maximum=16384
    )
    dropout: float | None = setting(
        None,
        "The share of units dropped; None for 0.5 in AlexNet, 0 in ResNet and otherwise 0.1.",
        minimum=0,
        below=1,
    )
    statistics_per_telescope: bool = setting(
        True, "Batch normalisation in the block takes each telescope's images by themselves."
    )
    compress_images: bool = setting(False, "The network sees asinh of each pixel value.")
    position_scale: float = setting(
        100.0, "Telescope positions are divided by this many metres.", above=0
    )
    scale_rate_by_triggers: bool = setting(
        True, "Multiply each step's rate by all telescopes over the mean number triggered."
    )

    scored_sets: tuple[Literal["validation", "test"], ...] = setting(
        ("test",), "The sets that --infer scores if given no files.", free=True
    )
    energy_edges: tuple[float, ...] = setting(
        (0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
        "True energies in TeV at which the scores are split.",
        above=0,
        free=True,
    )

    def check(self) -> None:
        super().check()
        if self.parameter_columns and self.block != "dense":
            raise UserError("Only block='dense' reads parameter_columns. Set it, or drop them.")
        if list(self.energy_edges) != sorted(set(self.energy_edges)):
            raise UserError("energy_edges must rise. Sort them, and give each once.")
        if not (self.dense_units and self.dense_head_units):
            raise UserError("dense_units and dense_head_units each need at least one layer.")
        model = self.model or VariableInputModel
        if self.combination != "concatenate" and issubclass(model, MVCNN | MultiInputModel):
            raise UserError(f"{model.__name__} has its own combination. Leave that setting out.")
        if self.share_blocks and not issubclass(model, MultiInputModel):
            raise UserError(f"{model.__name__} always shares its block. Leave share_blocks out.")


ArrayClassifier.params_class = TelescopeParams
