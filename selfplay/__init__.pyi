from .api import evolve, train
from .merging import export
from .recipe import recipes
from .trajectories import Trajectory
from .transferring import transfer

__all__ = ["Trajectory", "evolve", "export", "recipes", "train", "transfer"]
