"""Navigation without GPS: velocity and position increments from inertial sensors."""

from newbob.models.navigation.model import InertialLSTM
from newbob.models.navigation.settings import NavigationParams

__all__ = ["InertialLSTM", "NavigationParams"]
