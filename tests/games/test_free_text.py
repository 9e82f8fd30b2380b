"""Free-text actions, from a reply to the record; and the two word games that take them."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
import games
from agents import Reply
from agents.prompts.samples import sample_turns
from agents.replies.free_text import read_text
from arena.analysis.playback import play_back
from arena.engine.judging import judge
from arena.engine.referee import Limits, Referee
from arena.engine.runner import play_in_order
from arena.measures.conformance import replay
from arena.records import Fixture
from games.library import words
from games.rules import TEXT_LIMIT
from tests.support import Bot, cli, export, first_decision, self_play

PASSWORD = """
import games
from gymnasium import spaces
from pettingzoo import AECEnv
import numpy as np

class Password(AECEnv):
    metadata = {"name": "password", "kind": "cooperative", "version": 1, "return_range": (0, 1),
                "rules": "Each writes a word that begins with s.", "needs_text": True,
                "has_examples": True}
    possible_agents = ["a", "b"]
    seen = spaces.Dict(text=games.TextSpace(), action_mask=spaces.Box(0, 1, (1,), np.int8))
    numbers = spaces.Discrete(1)

    def observation_space(self, agent): return self.seen
    def action_space(self, agent): return self.numbers
    def observe(self, agent):
        return {"text": f"So far: {self.said}", "action_mask": np.zeros(1, np.int8)}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.said = ["a", "b"], "a", []
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in range(2))
        info = {"moves": {}, "free_text": "your word", "view": {"examples": ["sun", "sea"]}}
        self.infos = {"a": info, "b": info}

    def step(self, text):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(text)
        if not text.startswith("s"):
            raise games.IllegalMove("It must begin with s.")
        self.said.append(text)
        self.agent_selection = "ab"[len(self.said) % 2]
        if len(self.said) == 2:
            self.rewards, self.terminations = {"a": 1, "b": 1}, {"a": True, "b": True}
            self._accumulate_rewards()
"""


def password(folder, *change):
    assert not change or change[0] in PASSWORD
    (folder / "password.py").write_text(PASSWORD.replace(*change) if change else PASSWORD)
    return f"py:{folder}/password.py:Password"


def start(game, seed=0):
    return Referee(Fixture(game, 0, seed, ("a",) * games.info(game).players), Limits())


def play(referee, *moves):
    for move in moves:
        referee.decision()
        referee.submit(Reply(move))


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("They are all wet. <answer> ocean 2 </answer>", "ocean 2"),
        ("<answer>sea 1</answer> Better: <answer>ocean 2</answer>", "ocean 2"),
        (r"So \boxed{\text{ocean 2}}", "ocean 2"),
        ('{"why": "wet", "answer": "the \\"big\\" sea"}', 'the "big" sea'),
        ("<answer>ocean 2</answer><think><answer>trap 1</answer></think>", "ocean 2"),
        ("<answer>ocean 2</answer><say><answer>trap 1</answer></say>", "ocean 2"),
        ("I will use <answer> tags. My secret is 7. <answer>ocean 2</answer>", "ocean 2"),
        ("That is fair. [Offer: 3 Sheep -> 2 Ore]", "[Offer: 3 Sheep -> 2 Ore]"),
        ("[Bid 0: 5] [Bid 1: 9]", "[Bid 0: 5] [Bid 1: 9]"),
        ("[Propose] $1.20", "[Propose] $1.20"),
        ("I must not play [Accept]", None),
        ("The trap is whale, so ocean 2", None),
        ("<answer>ocean 2 and the trap is whale", None),
        ("<answer>ocean 2</answer> Wait, that is wrong.", None),
        ("<think><answer>ocean 2</answer>", None),
    ],
)
def test_only_an_explicit_answer_is_read(reply, text):
    assert read_text(reply) == text


PIECES = ["<answer>", "</answer>", "\\boxed{", "}", '"answer": "', '"', "[", "]", "x", " ", "\\"]


@given(*[st.lists(st.sampled_from(PIECES), max_size=8).map("".join)] * 3)
def test_thinking_is_never_part_of_the_text(before, inside, after):
    assert "SECRET" not in (read_text(f"{before}<think>{inside}SECRET</think>{after}") or "")


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        (Reply(text="<answer>Pass.</answer>"), "pass"),
        (Reply(text="I play pass."), "pass"),
        (Reply(text="I could pass. <answer>mountain pass</answer>"), "mountain pass"),
        (Reply("I pass the salt"), "I pass the salt"),
        (Reply("<think>a secret</think>salt"), "salt"),
        (Reply("x" * TEXT_LIMIT), "x" * TEXT_LIMIT),
        (Reply("x" * (TEXT_LIMIT + 1)), None),
        (Reply(text="<answer> </answer>"), None),
        (Reply(text="salt"), None),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_turn_may_offer_both_moves_and_text(reply, move):
    verdict = judge(reply, replace(first_decision("word_clues"), legal_moves=("pass",)))
    assert (verdict.move, verdict.problem is None) == (move, move is not None)


def test_a_refusal_gets_its_reason_a_retry_and_then_a_forfeit(tmp_path):
    game = password(tmp_path)
    bot = Bot(lambda d: Reply("star" if d.refused and d.seat == 0 else "moon"))
    (match,) = self_play(game, bot)
    assert bot.decisions[1].refused[0].problem == "It must begin with s."
    assert [(turn.move, len(turn.attempts)) for turn in match.turns] == [("star", 2), (None, 2)]
    assert (match.outcome, match.offender, match.reason) == ("forfeit", 1, "It must begin with s.")
    assert replay(match).said == ["star"]


def test_any_other_error_of_the_game_voids_the_match(tmp_path):
    (match,) = self_play(password(tmp_path, "games.IllegalMove", "KeyError"), Bot(lambda _: "[x]"))
    assert (match.outcome, match.offender) == ("void", None)


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ((), []),
        (("raise games", "self.said.append(0); raise games"), ["a refused text changes nothing"]),
        (('"needs_text": True', '"x": 0'), ["needs_text is declared"]),
    ],
)
def test_the_check_covers_free_text(tmp_path, change, failed):
    problems = arena.check_game(password(tmp_path, *change), matches=1)
    ours = [name for name, problem in problems.items() if problem]
    assert [name for name in ours if not (change and "PettingZoo" in name)] == failed


def test_random_is_refused_where_it_has_nothing_to_play(tmp_path):
    game = password(tmp_path, '"has_examples": True', '"x": 0')
    for command in (["play", game, "random", "random"], ["check", game]):
        result = cli(*command)
        assert (result.exit_code, "offers no example texts" in result.stderr) == (2, True)


def test_texts_are_stored_exported_played_back_and_branched(tmp_path):
    arena.tournament("word_clues", ["a=random", "b=random"], tmp_path, deals=2)
    with arena.open_run(tmp_path) as run:
        match = next(iter(run.matches()))
    clue = match.turns[0]
    assert (clue.legal_moves, clue.free_text) == ((), "your clue, one word and a number")
    exported, guess, *_ = export(tmp_path)[0]["turns"]
    assert (exported["move"], exported["free_text"]) == (clue.move, clue.free_text)
    assert "free_text" not in guess
    assert clue.move.split()[0] in json.dumps(play_back(match).view(1, 1))
    (branch,) = play_in_order([match.branch(1, 0)], dict.fromkeys("ab", Bot()))
    assert (branch.prefix, branch.outcome) == ((clue.move,), "finished")
    assert branch.turns[0].observation == match.turns[1].observation
    assert play_back(branch) is not None


@pytest.mark.parametrize("game", ["word_clues", "hidden_word"])
def test_a_template_is_tried_on_the_turns_that_follow_a_text(game):
    played = {turn.move for sample in sample_turns(games.info(game)) for turn in sample.earlier}
    assert {turn.seat for turn in sample_turns(games.info(game))} >= {0, 1}
    assert len(played) > 4


def test_a_person_types_text_at_the_terminal():
    result = cli("play", "word_clues,clues=1", "human", "random", typed="\nno number\nshiny 2\n")
    assert "Refused: A clue is one word" in result.stdout
    assert "plays: shiny 2" in result.stdout


def test_the_word_lists_are_distinct_and_every_example_is_legal():
    assert len(set(words.WORDS)) == len(words.WORDS) == 12 * len(words.TOPICS)
    assert len(words.PLAIN_WORDS) > 8 * 3
    for word in words.PLAIN_WORDS:
        words.check_word(word, words.WORDS)


def test_word_clues_scores_the_share_found_and_nothing_after_the_trap():
    truth = start("word_clues").env.describe()
    targets, (trap,), neutral = (
        [word for word, its in zip(truth["words"], truth["key"], strict=True) if its == kind]
        for kind in ("target", "trap", "neutral")
    )
    for game, moves, score in (
        ("word_clues", ["Shiny, 6", *targets], 1),
        ("word_clues", ["shiny 6", *targets[:5], trap], 0),
        ("word_clues,clues=1", ["shiny 1", *targets[:2]], 2 / 6),
        ("word_clues,clues=2", ["shiny 3", targets[0], "stop", "old 3", neutral[0]], 1 / 6),
    ):
        play(referee := start(game), *moves)
        assert (referee.result.outcome, referee.result.returns) == ("finished", (score, score))
    env = start("word_clues").env
    long = max(targets, key=len)
    for clue in (f"{trap} 1", f"{trap}s 1", f"{long[:4]} 1", "a b 1", "old 0", "old 7", "b4 1", 0):
        with pytest.raises(games.IllegalMove):
            env.step(clue)
    assert env.describe() == truth


@pytest.mark.parametrize(
    ("caught", "guesses_right", "outsider_wins"),
    [(False, False, True), (True, True, True), (True, False, False)],
)
def test_hidden_word_is_won_by_escaping_or_by_guessing(caught, guesses_right, outsider_wins):
    referee = start("hidden_word,players=3,rounds=1,talk=false")
    truth = referee.env.describe()
    outsider = truth["outsider"]
    play(referee, "big", "Big")
    assert "already" in referee.decision().refused[0].problem
    play(referee, "old", "wet")
    for _ in range(3):
        seat = referee.decision().seat
        play(referee, f"vote {(outsider if caught and seat != outsider else (seat + 1) % 3) + 1}")
    if caught:
        play(referee, next(w for w in truth["words"] if (w == truth["secret"]) == guesses_right))
    expected = [1 if (seat == outsider) == outsider_wins else -1 for seat in range(3)]
    assert list(referee.result.returns) == expected
