"""Navigation without GPS: velocity and position increments from inertial sensors."""

from newbob.models.navigation.network import InertialLSTM
from newbob.models.navigation.settings import NavigationParams

__all__ = ["InertialLSTM", "NavigationParams"]
