"""The exact answers, against OpenSpiel's own and against games that are solved by hand."""

from collections import defaultdict
from functools import cache
from random import Random

import numpy as np
import pyspiel
import pytest

import arena
import games
from arena.measures.situation_play import decision_in
from games import InputError
from games.registry import definition
from games.solvers import as_vector, move_values, shortfall, situations, solver, why_unsolved
from games.spiel import SpielState
from tests.support import ROOT, TAKE_AWAY


@cache
def information_states(spec):
    """By our text, OpenSpiel's keys for it, each with its actions."""
    rules, found = definition(spec), defaultdict(dict)

    def walk(spiel, dealt, played):
        mover = spiel.current_player()
        if mover >= 0:
            state = SpielState(spiel, None, mover, False, dealt, played)
            text = rules.render(rules.view(state, mover))
            found[text][spiel.information_state_string()] = rules.moves(state)
        for action in spiel.legal_actions():
            after = (
                (dealt, [*played, (mover, action)]) if mover >= 0 else ([*dealt, action], played)
            )
            walk(spiel.child(action), *after)

    walk(rules.spiel.new_initial_state(), [], [])
    return found


def random_policy(spec, rng):
    weights = {s.text: {move: rng.random() ** 4 for move in s.moves} for s in situations(spec)}
    return {t: {m: w / sum(own.values()) for m, w in own.items()} for t, own in weights.items()}


@pytest.mark.parametrize(
    "spec",
    [
        "kuhn_poker",
        "leduc_poker",
        "openspiel:liars_dice(dice_sides=3)",
        "openspiel:dark_hex(board_size=2)",
        "openspiel:nim(pile_sizes=2;3)",
    ],
)
def test_exploitability_equals_openspiels_for_a_random_policy(spec):
    policy, spiel = random_policy(spec, Random(0)), definition(spec).spiel
    table = {
        key: [(action, policy[text][move]) for move, action in moves.items()]
        for text, keys in information_states(spec).items()
        for key, moves in keys.items()
    }
    assert games.exploitability(spec, policy) == pytest.approx(pyspiel.exploitability(spiel, table))


SMALL = ["kuhn_poker", "pig,target=6", "rock_paper_scissors,throws=2", "tic_tac_toe,opening=3"]


@pytest.mark.parametrize("spec", [*SMALL, TAKE_AWAY])
def test_the_equilibrium_cannot_be_exploited_and_forfeits_lose_the_most(spec):
    assert games.exploitability(spec, games.equilibrium(spec)) < 1e-3
    assert games.exploitability(spec, random_policy(spec, Random(1))) > 0.3
    nothing = np.zeros(len(as_vector(spec, games.equilibrium(spec))))
    assert shortfall(spec, nothing) == pytest.approx(games.info(spec).return_range[1], abs=0.1)


@pytest.mark.parametrize("spec", [*SMALL, "leduc_poker", TAKE_AWAY])
def test_each_situation_has_a_real_match_that_leads_to_it(spec):
    for situation in Random(0).choices(situations(spec), k=100):
        decision = decision_in(spec, situation)
        assert (decision.text, decision.legal_moves) == (situation.text, situation.moves)


def test_pig_to_two_has_the_value_that_arithmetic_gives():
    """Who rolls first wins with 5/6, and else is second: p = 5/6 + (1 - p) / 6."""
    first = situations("pig,target=2")[0]
    value = 2 * 6 / 7 - 1
    assert move_values("pig,target=2")[first.text] == pytest.approx({"roll": value, "hold": -value})


def test_a_users_game_has_its_known_strategy_and_exact_prices(tmp_path):
    policy = games.equilibrium(TAKE_AWAY)
    for stones in (5, 6, 7, 9, 10, 11):
        assert policy[f"Stones left: {stones}."][f"take {stones % 4}"] == 1
    arena.tournament(TAKE_AWAY, ["nash", "random"], tmp_path, deals=20)
    (found,) = arena.analyse(tmp_path, trust=[TAKE_AWAY])["games"].values()
    assert (found["estimate"], "2,000 deals" in found["method"]) == (False, True)
    blunders = {row["agent"]: row["blunders"] for row in found["agents"]}
    assert blunders["random"] > blunders["nash"] == 0


GUESS = """
import random
from take_away import TakeAway

class Guess(TakeAway):
    '''A coin is thrown after the move, and the seat wins if it has named it.'''

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.stones, self.coin = 2, random.Random(seed).randrange(2)
        self._list_moves()

    def step(self, action):
        if action is not None:
            self.stones, self.agent_selection = action + 1, self.agents[action != self.coin]
        super().step(action)

def env():
    return Guess(2)
"""


def test_a_best_response_does_not_foresee_chance_that_is_not_listed(tmp_path):
    (tmp_path / "take_away.py").write_text((ROOT / "examples/take_away.py").read_text())
    (tmp_path / "guess.py").write_text(GUESS)
    spec = f"py:{tmp_path}/guess.py:env"
    assert games.exploitability(spec, {"Stones left: 2.": {"take 1": 1}}) < 0.05
    assert solver(spec).graph.deals == 2000


def test_a_game_that_takes_too_long_to_replay_is_refused(monkeypatch):
    monkeypatch.setattr("games.solvers.walk.MOST_REPLAYED", 20)
    assert "over 20 moves" in why_unsolved(f"{TAKE_AWAY},most=4")


def test_the_optimum_of_tiny_hanabi():
    assert games.optimum("tiny_hanabi") == pytest.approx(10)
    middle = {situation.text: {"middle": 1} for situation in situations("tiny_hanabi")}
    assert games.exploitability("tiny_hanabi", middle) == pytest.approx(2)
    with pytest.raises(InputError, match="not cooperative"):
        games.optimum("kuhn_poker")


@pytest.mark.parametrize("spec", ["chess", "pig", "kuhn_match", "hanabi", "openspiel:phantom_ttt"])
def test_a_large_game_is_refused_without_a_walk(spec, monkeypatch):
    monkeypatch.delattr("games.solvers.walk._Walk._walk_from")
    assert "too large" in why_unsolved(spec)
