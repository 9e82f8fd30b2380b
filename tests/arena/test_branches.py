"""A branch repeats a match up to a turn, talk included, and then draws its own chance."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest

import games
from agents import Reply
from arena.analysis.playback import play_back
from arena.engine.runner import play_in_order
from arena.measures.conformance import replay
from arena.records import Fixture, digest
from arena.reports.exports import as_data, write_pgn
from arena.store import RunWriter, encoding, open_run
from games import InputError
from tests.support import ROOT

PIG = "pig,target=30"
GAMES = [PIG, "leduc_poker", "mini_hanabi", "negotiation", "avalon", "werewolf"]


class Talker:
    """Plays at random, but never ends a game early, and mostly says something."""

    def act(self, decisions):
        return [self.reply(decision) for decision in decisions]

    def reply(self, decision):
        moves = [move for move in decision.legal_moves if move != "fold" and "play" not in move]
        message = decision.rng.choice(["", "Trust me.", f"I count {decision.rng.randrange(99)}."])
        return Reply(decision.rng.choice(moves or decision.legal_moves), message)


class Steady:
    """Always makes the same choice, so that only chance can tell its matches apart."""

    def act(self, decisions):
        wanted = ("roll", "call", "check")
        return [
            next((move for move in wanted if move in d.legal_moves), d.legal_moves[0])
            for d in decisions
        ]


def play(fixtures, agent=None):
    matches = play_in_order(fixtures, dict.fromkeys(["a", "b"], agent or Talker()))
    assert [match.reason for match in matches if match.outcome != "finished"] == []
    return matches


def fresh(game, agent=None, prefix=()):
    seats = ("a",) * games.info(game).players
    return play([Fixture(game, 0, 7, seats, prefix=prefix)], agent)[0]


def family(game):
    """A match, branches of it, and branches of those."""
    root = fresh(game)
    children = play([root.branch(turn, 0) for turn in {0, len(root.turns) // 2}])
    starts = [child.branch(turn, 1) for child in children for turn in {0, len(child.turns) - 1}]
    return [root, *children, *play(starts)]


def texts(match):
    return tuple(turn.observation for turn in match.turns)


@pytest.mark.parametrize("game", GAMES)
def test_a_branch_begins_where_its_parent_stood(game):
    for parent in family(game):
        turns = sorted({0, len(parent.turns) // 2, len(parent.turns) - 1})
        for turn, branch in zip(turns, play([parent.branch(t, 2) for t in turns]), strict=True):
            assert branch.turns[0].observation == parent.turns[turn].observation
            assert replay(branch, 0).describe() == replay(parent, turn).describe()


@pytest.mark.parametrize("game", ["negotiation", "avalon"])
def test_a_branch_carries_the_talk(game):
    root = fresh(game)
    turn = next(n for n, turn in enumerate(root.turns) if turn.message)
    (branch,) = play([root.branch(turn + 1, 0)])
    assert root.turns[turn].message in branch.turns[0].observation


@pytest.mark.parametrize("game", [PIG, "leduc_poker"])
@pytest.mark.parametrize("turn", [0, 1])
def test_each_rollout_draws_its_own_chance_whatever_the_names(game, turn):
    root = fresh(game, Steady())
    branches = play([root.branch(turn, rollout) for rollout in range(12)], Steady())
    assert len({texts(branch)[0] for branch in branches}) == 1
    assert len(set(map(texts, branches))) > 1
    renamed = replace(root, seats=("b", "b"))
    again = play([renamed.branch(turn, rollout) for rollout in range(12)], Steady())
    assert list(map(texts, again)) == list(map(texts, branches))


def test_a_branch_of_a_branch_does_not_repeat_its_dice():
    (child,) = play([fresh(PIG, Steady()).branch(1, 0)], Steady())
    (grandchild,) = play([child.branch(0, 0)], Steady())
    assert texts(grandchild) != texts(child)


def test_a_plain_prefix_keeps_its_id_dice_and_records_and_can_be_branched():
    root = fresh(PIG, Steady())
    later = fresh(PIG, Steady(), prefix=("roll", "roll"))
    assert later.id == digest(PIG, 0, ("a", "a"), 0, "roll", "roll")
    assert texts(later) == texts(root)[2:]
    assert list(json.loads(encoding.transcript(later))) == ["prefix", "reason", "turns"]
    assert list(as_data(later))[-2:] == ["turns", "prefix"]
    assert replay(later).agents == []
    assert texts(*play([later.branch(1, 4)], Steady())) == texts(
        *play([root.branch(3, 4)], Steady())
    )


def test_ids_tell_apart_turns_rollouts_and_talk():
    root = fresh("negotiation")
    reworded = replace(root, turns=(replace(root.turns[0], message="Other."), *root.turns[1:]))
    fixtures = [root, root.branch(0, 0), root.branch(1, 0), root.branch(1, 1)]
    assert len({fixture.id for fixture in [*fixtures, reworded.branch(1, 0)]}) == 5
    assert root.branch(np.int64(1), np.int64(1)).id == root.branch(1, 1).id


@pytest.mark.parametrize("game", GAMES)
def test_branches_are_stored_replayed_and_played_back(game, tmp_path):
    root, *branches = matches = family(game)
    with RunWriter(tmp_path) as writer:
        writer.add_game(games.info(game))
        writer.add_agent("a", {})
        writer.add_matches(matches)
    with open_run(tmp_path) as run:
        assert {match.id: match for match in run.matches()} == {m.id: m for m in matches}
        assert [summary.id for summary in run.summaries() if summary.rated] == [root.id]
        stored = [run.match(branch.id) for branch in branches]
    for branch in stored:
        assert play_back(branch).view(len(branch.turns), None) == replay(branch).describe()


def test_exports_hold_what_leads_to_a_branch():
    root = fresh("negotiation")
    (branch,) = play([root.branch(1, 3)])
    data = json.loads(json.dumps(as_data(branch)))
    assert data["prefix"] == [root.turns[0].move]
    origin = {"redraws": [[1, 3]], "parent": root.id, "turn": 1}
    assert data["branching"] == {"messages": [root.turns[0].message], **origin}

    chess = fresh("chess", Steady(), prefix=("f3", "e5", "g4"))
    out = io.StringIO()
    write_pgn(play([chess.branch(0, 0)], Steady()), out)
    assert "\n1. f3 e5 2. g4 " in out.getvalue()


def test_a_users_game_without_reseed_can_be_branched():
    root = fresh(f"py:{ROOT / 'examples/take_away.py'}:env")
    (branch,) = play([root.branch(1, 0)])
    assert texts(branch)[0] == texts(root)[1]
    assert replay(branch).agents == []


def test_a_turn_or_rollout_out_of_range_is_refused():
    root = fresh("leduc_poker")
    for turn in (-1, len(root.turns), 0.5):
        with pytest.raises(InputError, match=f"cannot branch at turn {turn}"):
            root.branch(turn, 0)
    with pytest.raises(InputError, match="a rollout is a whole number"):
        root.branch(0, -1)
