"""Advantage Alignment, and the repeated games that hide their rounds."""

import pytest

import games
import selfplay
from selfplay.credit.alignment import aligned
from selfplay.recipe.files import load_recipe
from tests.support import self_play

HIDDEN = "prisoners_dilemma,show_rounds=false"


def test_the_worked_example():
    assert aligned([1, 0.5], [0, -2], beta=0.5, gamma=0.9) == pytest.approx([1, -0.31])


def test_nothing_that_a_seat_is_told_depends_on_the_round_or_their_number():
    short, long = (f"{HIDDEN},rounds={rounds}" for rounds in (2, 30))
    assert games.info(short).rules == games.info(long).rules
    texts = [
        {t.observation for m in self_play(g, deals=20) for t in m.turns} for g in (short, long)
    ]
    assert texts[0] == texts[1]


@pytest.mark.parametrize(("alignment", "cooperates"), [(0.5, True), (0, False)])
def test_only_with_alignment_does_self_play_cooperate(tmp_path, alignment, cooperates):
    job = {"model": "small", "steps": 50, "turns_per_step": 512, "evaluation_deals": 1}
    final = selfplay.train("cooperate", tmp_path, alignment=alignment, **job)
    assert (final["return/player"] > 18) == cooperates


def test_the_audit_finds_its_bias():
    found = selfplay.audit("aligned", "prisoners_dilemma,rounds=3", turns=1, alignment=5)
    assert found.verdict == "biased"


def test_it_needs_two_seats():
    with pytest.raises(games.InputError, match="two seats"):
        load_recipe("cooperate", {"games": "avalon"})
