"""Wordings say the same in other words, for any game, and training never sees the unseen ones."""

import re
from dataclasses import fields, replace

import pytest

import games
from agents.prompts import wordings
from agents.prompts.options import PromptOptions
from agents.prompts.prompter import Prompter
from agents.prompts.samples import sample_turns
from agents.prompts.wordings import training_wording, unseen_wordings
from tests.support import first_decision

TRAINING = [training_wording(number, seed=0) for number in range(64)]
KUHN_TURN = first_decision("kuhn_poker")


def prompt(wording, turn=KUHN_TURN, choosing=True, **options):
    prompter = Prompter(wording.applied_to(PromptOptions(**options)), choosing=choosing)
    return prompter.conversation(turn).as_text()


@pytest.mark.parametrize("game", games.names())
def test_every_wording_gives_the_rules_the_position_and_the_moves(game):
    turns = sample_turns(games.info(game))
    for wording in [*TRAINING[:8], *unseen_wordings(6)]:
        for turn in (turns[0], turns[-1]):
            text = prompt(wording, turn, choosing=False)
            assert turn.rules in text
            assert turn.text in text
            rest = text.replace(turn.rules, "").replace(turn.text, "")
            assert not turn.needs_move or all(move in rest for move in turn.legal_moves)
            assert ("<say>" in rest or '"message"' in rest) == turn.talk


def test_training_varies_each_part_of_a_prompt():
    texts = [prompt(wording).replace(KUHN_TURN.rules, "") for wording in TRAINING]
    assert len(set(texts)) > 55
    assert {wording.answer for wording in TRAINING} == {"tag", "boxed", "json"}
    assert {text.startswith("[system]") for text in texts} == {True, False}
    assert {text.endswith(KUHN_TURN.text) for text in texts} == {True, False}
    assert {text.index("check") < text.index("bet") for text in texts} == {True, False}
    assert TRAINING[0].prompt is None
    assert prompt(training_wording(1, seed=1)) != prompt(TRAINING[1])


def test_no_unseen_phrase_is_trained_on():
    for part in fields(wordings._Phrases):
        seen, unseen = (getattr(own, part.name) for own in (wordings._TRAINING, wordings._UNSEEN))
        assert not set(seen) & set(unseen)
    assert [wording.name for wording in unseen_wordings(3)] == ["brief", "expert", "unseen 3"]
    assert unseen_wordings(8)[:3] == unseen_wordings(3)
    trained = " ".join(prompt(training_wording(n, seed)) for n in range(64) for seed in range(3))
    assert not re.search(r"Rules:|Position:|Options:|expert|helpful assistant", trained)


def test_moves_that_hold_the_separator_get_a_line_each():
    turn = replace(KUHN_TURN, legal_moves=("a, b or c; d / e", "f"))
    for wording in TRAINING[1:16]:
        assert re.search(r"/ e\nf|f\na, b", prompt(wording, turn))


def test_a_format_that_the_user_chose_stays():
    assert all("boxed" in prompt(wording, answer="boxed") for wording in TRAINING[:4])


def test_positions_are_divided_among_a_steps_templates_by_all_but_their_last_line():
    def framing(text):
        return prompt(training_wording(1, 0, 5), replace(KUHN_TURN, text=text)).replace(text, "")

    assert len({framing(f"Turn {number}.\nKing.") for number in range(60)}) == 5
    assert framing("Turn 1.\nKing.") == framing("Turn 1.\nJack.")
