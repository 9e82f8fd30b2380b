"""`transfer` gives no figure that the matches do not bear out."""

import pytest

import arena
import selfplay
from arena.jobs.fair_measure import check_measures
from games import InputError, Stopped
from tests.support import Bot, play_at_random


def transfer(model, opponent, game="tic_tac_toe"):
    return selfplay.transfer(model, base=str(model), games=[game], opponent=opponent, deals=4)


def test_an_opponent_that_cannot_play_the_game_is_refused(tiny_model):
    with pytest.raises(
        InputError, match=r"Bot cannot play tic_tac_toe.* 8 of 8 .*No single legal move"
    ):
        transfer(tiny_model, Bot(lambda _: "bet"))


def test_void_matches_stop_it_with_their_reason(tiny_model):
    first = []

    def fail_in_one_match(decision):
        first.append(decision.match_id)
        if decision.match_id == first[0]:
            raise OSError("no room")
        return play_at_random(decision)

    with pytest.raises(Stopped, match=r"1 of 8 matches are void.*no room"):
        transfer(tiny_model, Bot(fail_in_one_match), "kuhn_poker")


def test_an_agents_own_forfeits_and_an_opponents_rare_ones_count():
    lost = arena.play("kuhn_poker", [Bot(lambda _: "no move"), "random"])
    fair = [arena.play("kuhn_poker", [Bot(), "random"], seed=seed) for seed in range(2)]
    check_measures([lost], "Bot")
    check_measures([lost, *fair], "random")
    with pytest.raises(InputError, match="Bot cannot play kuhn_poker"):
        check_measures([lost, lost, fair[0]], "random")
