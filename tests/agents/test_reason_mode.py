"""Reason mode in play: a free thought, and then a choice among the legal moves."""

import shutil
from dataclasses import replace
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
from agents.local.generation import Sampler, Written
from agents.replies.thinking import closing_tags, without_thinking
from arena.engine.judging import judge
from arena.engine.referee import Limits
from games import InputError
from tests.agents.test_local_prompts import OPENS_THINKING
from tests.support import Bot, first_decision, self_play

KUHN_TURN = first_decision("kuhn_poker")
KUHN_WITH_TALK = replace(KUHN_TURN, talk=True)
ANALYSIS = "<|channel|>analysis<|message|>"


@pytest.fixture(scope="module")
def reasoner(tiny_model):
    """Builds agents on weights that are loaded once."""
    keeps_the_weights = agents.make(f"hf:{tiny_model}")
    yield lambda options="": agents.make(f"hf:{tiny_model},mode=reason,max_tokens=5{options}")
    del keeps_the_weights


def script(monkeypatch, agent, thought):
    """Have the model write `thought()` and reach its limit there. Its choice stays its own."""

    def write(_, prompts, rngs):
        spelled = [agent.model.tokenizer(thought()).input_ids for _ in prompts]
        return [Written(tokens, [0.0] * len(tokens)) for tokens in spelled]

    monkeypatch.setattr(Sampler, "write", write)


def plain_choice(agent, prompt, thought):
    """The log-probabilities of check and bet, from a plain pass up to where the two part."""
    tokenizer = agent.model.tokenizer
    check, bet = (
        tokenizer(f"\n<answer>{move}</answer>").input_ids for move in KUHN_TURN.legal_moves
    )
    shared = next(at for at, token in enumerate(check) if token != bet[at])
    tokens = [*tokenizer(prompt).input_ids, *thought, *check[:shared]]
    logits = agent.model.network(torch.tensor([tokens])).logits[0, -1]
    return logits[[check[shared], bet[shared]]].log_softmax(0)


@pytest.mark.parametrize("answer", ["boxed", "tool"])
def test_a_random_model_never_forfeits_or_is_asked_again(reasoner, answer):
    agent = reasoner(f",answer={answer}")
    played = self_play("leduc_poker", agent, 2) + self_play("negotiation", agent, 1, Limits(0, 1))
    assert [match.outcome for match in played] == ["finished", "finished", "truncated"]
    assert {len(turn.attempts) for match in played for turn in match.turns} == {1}
    assert any(turn.message for turn in played[-1].turns)


def test_the_move_is_drawn_from_the_models_odds_after_its_own_thought(reasoner):
    agent = reasoner()
    replies = agent.act([replace(KUHN_TURN, rng=Random(seed)) for seed in range(4)])
    for reply in replies:
        expected = plain_choice(agent, reply.prompt, reply.tokens).exp().tolist()
        assert list(reply.probabilities.values()) == pytest.approx(expected, abs=1e-5)
        assert reply.text.endswith(f"\n<answer>{reply.move}</answer>")
        assert reply.usage.output_tokens == len(reply.tokens) == 5
    assert len({round(reply.probabilities["bet"], 4) for reply in replies}) == 4


def test_one_thought_leads_to_each_move_as_often_as_its_probability_says(reasoner, monkeypatch):
    script(monkeypatch, agent := reasoner(), lambda: "Hm.")
    replies = agent.act([replace(KUHN_TURN, rng=Random(seed)) for seed in range(500)])
    share = sum(reply.move == "bet" for reply in replies) / len(replies)
    assert share == pytest.approx(replies[0].probabilities["bet"], abs=0.06)


def test_at_temperature_0_the_thought_and_the_move_are_the_likeliest(reasoner):
    agent = reasoner(",temperature=0")
    replies = agent.act([replace(KUHN_TURN, rng=Random(seed)) for seed in range(8)])
    ((tokens, move),) = {(reply.tokens, reply.move) for reply in replies}
    assert move == KUHN_TURN.legal_moves[plain_choice(agent, replies[0].prompt, tokens).argmax()]


@pytest.mark.parametrize(
    ("thought", "closing"),
    [
        ("Hm", ""),
        ("<think>Hm", "</think>"),
        ("<think>Hm</think>So", ""),
        ("[THINK]Hm", "[/THINK]"),
        ("<notes>Hm", "</notes>"),
        (f"{ANALYSIS}Hm", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_what_the_limit_cut_off_is_closed_before_the_answer(
    reasoner, monkeypatch, thought, closing
):
    script(monkeypatch, agent := reasoner(), lambda: thought)
    (reply,) = agent.act([KUHN_TURN])
    assert reply.text == f"{thought}{closing}\n<answer>{reply.move}</answer>"
    scored = agent.choice(reply.prompt, [reply.move], reply.tokens)
    assert agent.model.template.decode(scored.prompt + scored.moves[0]) == reply.prompt + reply.text


PIECES = ["<think>", "</think>", "[THINK]", "<thought>", "<notes>", "</notes>", ANALYSIS, "Hm. "]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.sampled_from(["", "<think>"]))
def test_whatever_follows_the_closing_tags_counts(reply, prompt):
    assert without_thinking(reply + closing_tags(reply, prompt) + "bet", prompt).endswith("bet")


def test_a_block_that_the_template_opens_is_closed_after_a_thought_and_before_a_message(
    tiny_model, tmp_path
):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(OPENS_THINKING)
    silent, talking = agents.make(f"hf:{folder},mode=reason,max_tokens=3").act(
        [replace(decision, rng=Random(0)) for decision in (KUHN_TURN, KUHN_WITH_TALK)]
    )
    assert without_thinking(silent.text, silent.prompt).strip() == f"<answer>{silent.move}</answer>"
    assert talking.prompt.endswith("<think>\n</think><say>")


@pytest.mark.parametrize(
    ("answer", "written", "said"),
    [
        ("tag", "Hello.</say> secret <say>secret</say>", "Hello."),
        ("tag", "Hello.</SAY> secret", "Hello."),
        ("tag", "Hello. <answer>secret", "Hello."),
        ("tag", "Hello. <think>secret</say>secret", "Hello."),
        ("tag", "Hello. <notes>secret", "Hello."),
        ("tag", "</say>secret", ""),
        ("tag", "Hello, and", "Hello, and"),
        ("boxed", "Hello. \\boxed{secret}", "Hello."),
        ("json", 'Say \\"hi\\".", "notes": "secret"}', 'Say "hi".'),
        ("json", "Half \\ud800", "Half ?"),
        ("tool", "Odd \\q, and \\", "Odd \\q, and"),
    ],
)
def test_only_the_message_is_said(reasoner, monkeypatch, answer, written, said):
    script(monkeypatch, agent := reasoner(f",answer={answer}"), lambda: written)
    verdict = judge(agent.act([KUHN_WITH_TALK])[0], KUHN_WITH_TALK)
    assert (verdict.message, verdict.move in KUHN_TURN.legal_moves) == (said, True)


@pytest.mark.parametrize(
    ("answer", "history"), [("tag", "chat"), ("tag", "notes"), ("json", "notes")]
)
def test_a_thought_comes_back_to_its_own_seat_and_reaches_no_other(
    reasoner, monkeypatch, answer, history
):
    agent = reasoner(f",answer={answer},history={history}")

    def thought():
        (decision,) = player.batches[-1]
        secret = f"secret{decision.seat}"
        if answer == "json":
            return ('Hello.", ' if decision.talk else "{") + f'"notes": "{secret}"}} {secret}'
        return "Hello.</say>" * decision.talk + f"{secret} <say>{secret}</say><notes>{secret}"

    script(monkeypatch, agent, thought)
    player = Bot(lambda decision: agent.act([decision])[0])
    (match,) = self_play("avalon", player, limits=Limits(0, 8))
    assert {turn.message for turn in match.turns} == {None, "Hello."}
    has_played = set()
    for turn in match.turns:
        known = {seat for seat in range(len(match.seats)) if f"secret{seat}" in turn.prompt}
        assert known == {turn.seat} & has_played
        has_played.add(turn.seat)


def test_its_policy_is_measured_by_sampling_since_it_depends_on_the_thought(reasoner):
    found = arena.exploitability("kuhn_poker", reasoner(), samples=2)
    assert (found.samples, found.failures, found.interval is None) == (2, 0, False)


def test_it_is_refused_where_a_game_needs_free_text_and_is_not_called_mute(
    tiny_model, tmp_path, caplog
):
    spec = f"hf:{tiny_model},mode=reason,max_tokens=1"
    with pytest.raises(InputError, match="use mode=reply"):
        arena.play("word_clues", [spec, "random"])
    for agent, is_mute in ((spec, False), (f"hf:{tiny_model}", True)):
        arena.tournament("avalon", [agent, "random"], tmp_path / str(is_mute), deals=1, max_turns=1)
        assert ("choose mode is mute" in caplog.text) == is_mute
