from .api import train
from .recipe import recipes

__all__ = ["recipes", "train"]
