"""Two matches that differ only in what a seat may not know must look the same to that seat."""

from random import Random

import pytest

import games
from agents import Reply
from agents.prompts.messages import as_text, choose_messages, reply_messages
from arena.engine.referee import Limits, Referee
from arena.records import Fixture


def reach(game, seed, moves):
    referee = Referee(Fixture(game, 0, seed, ("a",) * games.info(game).players), Limits())
    for move, message in (move if isinstance(move, tuple) else (move, "") for move in moves):
        decision = referee.decision()
        if referee.result or not (decision.free_text or move in decision.legal_moves):
            return None
        referee.submit(Reply(move, message))
    return None if referee.result else referee


def shown(referee):
    d = referee.decision()
    assert d.state is None
    prompts = (
        as_text(reply_messages(d)),
        as_text(choose_messages(d.rules, d.text, d.legal_moves, None)),
    )
    return d.seat, d.role, dict(d.view), prompts


def truth(referee):
    return referee.env.describe()


# What seat s may know of the whole truth t, written out apart from the games' own views.
MAY_KNOW = {
    "kuhn_poker": (["check", "bet"], lambda t, s: t["cards"][s]),
    "leduc_poker": (["bet", "call", "check"], lambda t, s: (t["cards"][s], t["public_card"])),
    "liars_dice": (["1 two"], lambda t, s: t["dice"][s]),
    "tiny_hanabi": (["left"], lambda t, s: t["cards"][s]),
    "mini_hanabi": ([], lambda t, s: t["hands"][1 - s]),
    "simple_hanabi": ([], lambda t, s: t["hands"][1 - s]),
    "bargaining": (["keep 1 book 0 hats 0 balls"], lambda t, s: (t["pool"], t["values"][s])),
    "negotiation": (["offer 1 wood for 2 gold"], lambda t, s: t["values"][s]),
    "hidden_word": (
        [],
        lambda t, s: (t["topic"], s, None if t["outsider"] == s else t["secret"]),
    ),
    "avalon": (
        ["propose 1 2", *["stay silent"] * 4, "approve"],
        lambda t, s: (
            t["leader"],
            t["roles"][s],
            None if t["roles"][s] == "Servant" else t["evil"],
        ),
    ),
    "werewolf": (
        ["kill 1", "kill 1", "protect 1", "inspect 2"],
        lambda t, s: {
            "Villager": "Villager",
            "Doctor": "Doctor",
            "Seer": ("Seer", t["roles"][1] == "Werewolf"),
            "Werewolf": [role == "Werewolf" for role in t["roles"]],
        }[t["roles"][s]],
    ),
}


@pytest.mark.parametrize("game", MAY_KNOW)
def test_hidden_parts_of_the_deal_change_no_prompt(game):
    moves, may_know = MAY_KNOW[game]
    seen, compared = {}, 0
    for seed in range(400):
        if referee := reach(game, seed, moves):
            first = seen.setdefault(
                repr((referee.seat, may_know(truth(referee), referee.seat))), referee
            )
            assert shown(referee) == shown(first)
            compared += truth(referee) != truth(first)
    assert compared >= 10


@pytest.mark.parametrize("players", [2, 3, 5])
def test_a_hanabi_player_cannot_see_their_own_hand(players):
    game = games.registry.definition(f"hanabi,players={players}")

    class Reshuffled(Random):
        """Deals the first hand from red or from yellow cards, and the others from blue onward."""

        def __init__(self, first_hand):
            super().__init__()
            self.points = iter([first_hand] * game.size.hand + [0.999] * 30)

        def random(self):
            return next(self.points)

    one, other = game.deal(Reshuffled(0.0)), game.deal(Reshuffled(0.25))
    assert game.view(one, None)["hands"][0] != game.view(other, None)["hands"][0]
    assert (game.view(one, 0), game.moves(one)) == (game.view(other, 0), game.moves(other))


@pytest.mark.parametrize(
    ("game", "one", "other"),
    [
        ("rock_paper_scissors", ["rock", "rock", "paper"], ["rock", "rock", "scissors"]),
        ("prisoners_dilemma", ["cooperate"], ["defect"]),
        ("stag_hunt", ["stag"], ["hare"]),
        ("avalon,talk=false", ["propose 1 2", "approve"], ["propose 1 2", "reject"]),
        ("openspiel:matrix_rps", ["Rock"], ["Paper"]),
    ],
)
def test_a_pending_move_is_hidden(game, one, other):
    assert shown(reach(game, 0, one)) == shown(reach(game, 0, other))


def test_the_guesser_cannot_see_the_key():
    one, other = reach("word_clues", 0, []), reach("word_clues", 0, [])
    other.env.position.key.reverse()
    assert truth(one) != truth(other)
    for referee in (one, other):
        referee.decision()
        referee.submit(Reply("shiny 2"))
    assert one.decision().role == "guesser"
    assert shown(one) == shown(other)


def test_the_outsider_learns_nothing_of_the_word_even_from_a_refusal():
    def outsiders_turn(secret):
        referee = reach("hidden_word", 0, [])
        referee.env.position.secret = secret
        while referee.decision().role != "Outsider":
            referee.submit(Reply(referee.decision().view["examples"][0]))
        referee.submit(Reply(words[0]))
        assert referee.decision().refused
        return shown(referee)

    words = truth(reach("hidden_word", 0, []))["words"]
    assert outsiders_turn(words[0]) == outsiders_turn(words[1])


def test_an_evil_player_cannot_see_the_other_quest_card():
    evil = truth(reach("avalon,talk=false", 0, []))["evil"]
    start = [f"propose {evil[0] + 1} {evil[1] + 1}", *["approve"] * 5]
    one, other = (reach("avalon,talk=false", 0, [*start, card]) for card in ("fail", "succeed"))
    assert shown(one) == shown(other)


def test_the_night_and_the_ballot_are_hidden_from_villagers():
    compared = 0
    for seed in range(60):
        talk = ["stay silent"] * 7
        one = [("kill 3", "Three."), "kill 3", "protect 3", "inspect 2", *talk, "vote 2"]
        other = ["kill 4", ("kill 4", "Four."), "protect 4", "inspect 5", *talk, "abstain"]
        one, other = reach("werewolf", seed, one), reach("werewolf", seed, other)
        if one and other and one.decision().role == "Villager":
            assert shown(one) == shown(other)
            compared += 1
    assert compared >= 3
