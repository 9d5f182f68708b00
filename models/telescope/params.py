"""The settings class of the telescope recipe."""

from dataclasses import dataclass
from typing import Any

from newbob.models.telescope.classifiers import (
    MVCNN,
    ArrayClassifier,
    MultiInputModel,
    VariableInputModel,
)
from newbob.models.telescope.settings import NetworkParams
from newbob.utils.errors import UserError


@dataclass(frozen=True, kw_only=True)
class TelescopeParams(NetworkParams):
    """Gamma/proton classification for an array of Cherenkov telescopes."""

    model: type[Any] | None = VariableInputModel

    def check(self) -> None:
        super().check()
        model = self.model or VariableInputModel
        if self.combination != "concatenate" and issubclass(model, MVCNN | MultiInputModel):
            raise UserError(f"{model.__name__} has its own combination. Leave that setting out.")
        if self.share_blocks and not issubclass(model, MultiInputModel):
            raise UserError(f"{model.__name__} always shares its block. Leave share_blocks out.")


ArrayClassifier.params_class = TelescopeParams
