import re

import pytest

import arena
from tests.support import TAKE_AWAY, cli

CHECK = "no seat is shown another's secret"
GAME = """
import random
from examples.take_away import TakeAway

class Cards(TakeAway):
    def reset(self, seed=None, options=None):
        self.cards = dict(zip(self.possible_agents, random.Random(seed).sample({deck}, 2)))
        super().reset(seed)
        self.stones = 5
        self._list_moves()

    def observe(self, agent):
        own, other = self.cards[agent], self.cards[self.possible_agents[agent == "player_0"]]
        seen = super().observe(agent)
        return seen | {{"text": f"{{seen['text']}} You hold {{own}}. {{{shown}}}"}}

    def _list_moves(self):
        super()._list_moves()
        for agent in self.agents if {declares} else ():
            self.infos[agent]["secret"] = self.cards[agent]

def env():
    game = Cards(3)
    game.metadata["perfect_information"] = False
    return game
"""


@pytest.mark.parametrize(
    ("deck", "shown", "declares", "verdict"),
    [
        ("'JQK'", "''", True, "ok"),
        ("range(10**6)", "''", True, "ok"),
        ("'JQK'", "other", True, "FAIL.*at the deal"),
        ("'JQK'", "ord(other) * (agent == 'player_1')", True, "FAIL.*Player 2's text"),
        ("range(10**6)", "other if self.stones < 5 else ''", True, "FAIL.*after the moves take"),
        ("'JQK'", "other", False, "FAIL.*gives away all"),
        ("'JQK'", "''", False, 'skip.*"secret"'),
    ],
)
def test_a_leak_is_found_or_the_check_says_that_it_could_not_look(
    tmp_path, deck, shown, declares, verdict
):
    (tmp_path / "cards.py").write_text(GAME.format(deck=deck, shown=shown, declares=declares))
    checked = cli("check", f"py:{tmp_path}/cards.py:env", "--matches", 1)
    (line,) = [line for line in checked.stdout.splitlines() if CHECK in line]
    assert re.match(verdict, line)
    assert checked.exit_code == verdict.startswith("FAIL")


def test_what_is_skipped_is_named():
    found = arena.check_game(TAKE_AWAY, matches=1)
    assert set(found.values()) == {None}
    assert found.skipped[CHECK] == "the game declares perfect information"
    assert "needs_text is declared" in found.skipped
