from .analysis.losses import analyse
from .api import play, tournament
from .checking import check_game
from .population_benchmark import population
from .probing import exploitability
from .records import Match, Turn
from .standings import leaderboard
from .store import Run, open_run

__all__ = [
    "Match",
    "Run",
    "Turn",
    "analyse",
    "check_game",
    "exploitability",
    "leaderboard",
    "open_run",
    "play",
    "population",
    "tournament",
]
