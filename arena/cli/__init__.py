"""The `arena` command. Each command imports what it needs, so that `--help` answers at once."""

from arena.cli import measuring, playing, reading, sharing, tournament
from arena.cli.common import make_app

app = make_app(
    "Play, rate and replay matches between language models.",
    {
        "games": playing.list_games,
        "templates": playing.templates,
        "play": playing.play,
        "serve": playing.serve,
        "check": playing.check,
        "tournament": tournament.tournament,
        "leaderboard": reading.leaderboard,
        "analyse": reading.analyse,
        "replay": reading.replay,
        "export": reading.export,
        "import": sharing.import_matches,
        "report": reading.report,
        "publish": sharing.publish,
        "exploitability": measuring.exploitability,
        "population": measuring.population,
        "diagnose": measuring.diagnose,
        "view": reading.view,
    },
)
