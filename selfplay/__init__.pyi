from .api import train
from .merging import export
from .recipe import recipes
from .trajectories import Trajectory
from .transferring import transfer

__all__ = ["Trajectory", "export", "recipes", "train", "transfer"]
