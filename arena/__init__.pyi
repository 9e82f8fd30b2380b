from .analysis.losses import analyse
from .api import play, tournament
from .importing.storing import import_matches
from .measures.conformance import check_game
from .measures.diagnosis.playing import diagnose
from .measures.exploitability import exploitability
from .measures.population import population
from .records import Match, Turn
from .reports.data.formats import data_frame
from .reports.paper.making import report
from .standings import leaderboard
from .store import Run, open_run
from .viewer.site.publishing import publish

__all__ = [
    "Match",
    "Run",
    "Turn",
    "analyse",
    "check_game",
    "data_frame",
    "diagnose",
    "exploitability",
    "import_matches",
    "leaderboard",
    "open_run",
    "play",
    "population",
    "publish",
    "report",
    "tournament",
]
