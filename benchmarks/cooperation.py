"""Trains the recipe `cooperate`, and gives its return a round with itself and against a defector.

python -m benchmarks.cooperation prisoners_dilemma,show_rounds=false model=small seed=0
"""

import sys
from statistics import fmean
from tempfile import TemporaryDirectory

import agents
import games
import selfplay
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from selfplay.recipe.files import parse_overrides

DEALS = range(-200, 0)


class Defector:
    def act(self, decisions):
        return [decision.legal_moves[-1] for decision in decisions]


def return_a_round(game, model, other):
    fixtures = schedule.fixtures(games.info(game).spec, [("model", "other")], DEALS, 0)
    matches = play_in_order(fixtures, {"model": model, "other": other})
    return fmean(2 * m.returns[m.seats.index("model")] / len(m.turns) for m in matches)


def main(game, *assignments):
    with TemporaryDirectory() as run:
        selfplay.train("cooperate", run, games=game, **parse_overrides(assignments))
        model = agents.make(f"hf:{run},batch_size=4096")
        found = [return_a_round(game, model, other) for other in (model, Defector())]
    print(game, *assignments, "with itself {:.2f}, against a defector {:.2f}".format(*found))


if __name__ == "__main__":
    main(*sys.argv[1:])
