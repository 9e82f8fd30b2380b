"""The worked example of each distillation loss, and runs with each kind of teacher."""

import json
import math
import shutil
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
import games
import selfplay
from agents.registry import parse_spec
from arena.engine.runner import play_in_order
from arena.records import Fixture
from arena.store import RunWriter
from games import InputError
from selfplay.credit.advantages import assign_credit
from selfplay.credit.table import ESTIMATORS
from selfplay.credit.trajectories import POLICY, trajectories
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.losses.segments import PlayedTurn, Scores
from selfplay.losses.teaching import Distil, FadingDistil, SelfDistil, Serl, StepOpsd
from selfplay.losses.terms import LossSum, PolicyGradient
from selfplay.rollouts.stored_prefixes import StoredPrefixes
from selfplay.teaching.teachers import ToldAnchor, shown_to, teacher_for
from tests.selfplay.teaching_support import (
    QUICK,
    experience_of,
    rollout,
    same_after_a_stop,
    total,
    values,
)
from tests.support import KUHN, Bot, cli, flags, self_play

# The student gives a and b 0.8 and 0.2, and the teacher 0.5 each.
REVERSE = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
FORWARD = -0.5 * math.log(1.6) - 0.5 * math.log(0.4)
GRADIENT_LOSS = -math.log(0.8)


def taught(*rollouts, teacher=(0.5, 0.5), progress=0.0):
    experience, log_p = experience_of(*rollouts, progress=progress), tuple(map(math.log, teacher))
    experience.taught = [replace(each, teacher_log_p=log_p) for each in experience.played_turns()]
    return experience


@pytest.mark.parametrize(
    ("terms", "progress", "loss"),
    [
        ([Distil(teacher="t")], 0, REVERSE),
        ([Distil(teacher="t", divergence="forward")], 0, FORWARD),
        (
            [PolicyGradient(), FadingDistil(teacher="t")],
            0.25,
            0.75 * REVERSE + 0.25 * GRADIENT_LOSS,
        ),
        ([PolicyGradient(), SelfDistil(self_distil_weight=0.5)], 0, GRADIENT_LOSS + 0.5 * REVERSE),
    ],
)
def test_the_loss_of_each_kind_of_distillation(terms, progress, loss):
    found = total(terms, taught(rollout("aa", 1), progress=progress), (0.8, 0.2))
    assert found.item() == pytest.approx(loss)


def test_a_turn_is_taught_as_much_as_its_sampler_lets_it_count():
    experience = taught(replace(rollout("aa", 0), weights=[3, 1]))
    scores = Scores(torch.tensor([0.8, 0.2]).log(), None)
    found = values(LossSum([Distil(teacher="t")]), experience, lambda _: scores)
    assert found == pytest.approx([0.75 * REVERSE, 0.25 * REVERSE])


def test_a_move_that_the_teacher_never_plays_has_a_finite_cost():
    term = Distil(teacher="t", teacher_smoothing=0.1)
    found = total([term], taught(rollout("a", 0), teacher=(1, 1e-30)), (0.8, 0.2))
    assert found.item() == pytest.approx(0.8 * math.log(0.8 / 0.95) + 0.2 * math.log(0.2 / 0.05))


def test_each_written_token_is_pushed_by_its_gap_from_the_teacher():
    log_p = torch.tensor([0.8, 0.2]).log().requires_grad_()
    loss = total([Distil(teacher="t")], taught(rollout("a", 0, tokens=(5, 6))), log_p)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(1.6 * 0.4))
    assert log_p.grad.tolist() == pytest.approx([math.log(1.6), math.log(0.4)])


def test_each_taught_depth_lasts_as_long():
    objective = Distil(teacher="t", taught_turns_start=1, taught_turns_end=3)
    assert [objective.taught_turns(step / 5) for step in range(6)] == [1, 1, 2, 2, 3, 3]


def advantages_under(objective, experience):
    """What each segment's entries are pushed by, in units of one turn."""
    objective.prepare(experience, None)
    return [each for segment in experience.segments for each in segment.advantage_sums]


@pytest.mark.parametrize(
    ("objective", "payoff", "progress", "wanted"),
    [
        # The teacher finds a 0.9 times and b 1.4 times as likely, which is clipped to 1.2.
        (Serl(), 1, 0, [0.95, 0, 0, 1.1]),
        (Serl(), -1, 0, [-(1 + 1 / 0.9) / 2, 0, 0, -0.9]),
        (Serl(), 1, 0.5, [0.975, 0, 0, 1.05]),
        (StepOpsd(), 1, 0.5, [0.95 / 1.025, 0, 0, 1.1 / 1.025]),
    ],
)
def test_the_teachers_gap_rescales_advantages(objective, payoff, progress, wanted):
    experience = taught(rollout("ab", payoff), teacher=(0.72, 0.28), progress=progress)
    assert advantages_under(objective, experience) == pytest.approx(wanted)


def test_serl_rescales_a_replys_tokens_but_not_a_thought():
    reply, thought = (rollout("b", 1, tokens=(5, 6), chooses=c) for c in (False, True))
    found = [advantages_under(Serl(), taught(p, teacher=(0.72, 0.28))) for p in (reply, thought)]
    assert found == [pytest.approx([0.95, 1.1]), pytest.approx([1, 1, 0, 1.1])]


@given(st.floats(1e-30, 1), st.floats(1e-30, 1), st.sampled_from([-2, 3]), st.booleans())
def test_rescaling_never_flips_a_sign(first, second, payoff, by_turn):
    objective = (StepOpsd if by_turn else Serl)(rescale_share=1, rescale_clip=0.99)
    found = advantages_under(objective, taught(rollout("ab", payoff), teacher=(first, second)))
    assert min(found[0] * payoff, found[3] * payoff) > 0


def played_by(policy, game, deals):
    matches = self_play(game, policy, deals)
    return experience_of(*trajectories(replace(m, seats=(POLICY,) * 2) for m in matches))


def lessons_of(teacher, experience, learner):
    teacher.teach(experience, learner)
    return experience.taught


def test_minimax_is_asked_about_the_very_position_and_only_as_deep_as_is_taught(tiny_model):
    policy, played = Policy(PolicyOptions(model=tiny_model)), [games.info("tic_tac_toe")]
    objective = Distil(teacher="minimax", taught_turns_start=2, taught_turns_end=2)
    teacher = teacher_for([objective], "choose", played)
    teacher.load(policy)
    solver, seen = agents.make("minimax"), {}

    def explore(decision):
        seen[decision.text] = solver.act([decision])[0].probabilities
        return decision.rng.choice(decision.legal_moves)

    experience = played_by(Bot(explore), "tic_tac_toe", 3)
    experience.reweigh({own: [0.0] * len(own.entries) for own in experience.segments}, cap=1)
    lessons = lessons_of(teacher, experience, None)
    assert Counter(each.number for each in lessons) == {0: 6, 1: 6}
    for each in lessons:
        wanted = [seen[each.turn.observation].get(move, 0) for move in each.segment.entries]
        assert list(map(math.exp, each.teacher_log_p)) == pytest.approx(wanted)


@pytest.mark.parametrize("mode", ["reply", "reason"])
def test_a_model_that_teaches_its_own_copy_has_nothing_to_add(tiny_model, mode):
    policy = Policy(PolicyOptions(model=tiny_model, mode=mode, max_tokens=3, temperature=0.7))
    objective, played = Distil(teacher=f"hf:{tiny_model}"), [games.info("kuhn_poker")]
    teacher = teacher_for([objective], mode, played)
    teacher.load(policy)
    experience = played_by(policy, "kuhn_poker", 3)
    lessons = lessons_of(teacher, experience, None)
    assert {each.segment for each in lessons} == set(experience.segments)
    assert max(abs(gap) for each in lessons for gap in each.gaps) < 1e-3


def test_a_teacher_is_shown_what_the_student_was_in_retries_and_branches(tmp_path):
    arena.tournament("leduc_poker", {"a": "random", "b": "random"}, tmp_path, deals=3, seed=1)
    settings, shown = parse_spec(f"openai:m,experience={tmp_path}").settings, []

    def stumble(decision):
        shown.append(replace(decision, rng=None))
        return "?" if not decision.refused else decision.legal_moves[-1]

    def play(fixture):
        return play_in_order([fixture], {POLICY: Bot(stumble)})[0]

    first = play(Fixture("leduc_poker", 0, 0, (POLICY,) * 2))
    matches = [first, play(first.branch(1, rollout=1))]
    batch, _ = assign_credit(matches, {}, [], ESTIMATORS["none"](), None)
    played = [PlayedTurn(own, n, None, []) for own in batch for n in range(len(own.turns))]

    def described(decisions):
        return sorted((d.match_id, d.text, len(d.refused), len(d.earlier)) for d in decisions)

    assert described(shown_to(None, each) for each in played) == described(shown)
    assert "Experience from other matches" in shown_to(settings, played[0]).text


@pytest.mark.parametrize("source", ["outcome", "evolution", "file"])
def test_the_anchor_is_told_what_the_policy_was_not(tiny_model, tmp_path, monkeypatch, source):
    (tmp_path / "file").write_text("Bet the king.\r\n", encoding="utf-8-sig")
    with RunWriter(tmp_path / "evolution") as run:
        run.add_artefact("generation", 1, {"memory": [{"text": "Bet the king.", "matches": []}]})
    policy = Policy(PolicyOptions(model=tiny_model))
    learner, asked = Learner(policy, LearnerOptions(), ["anchor"]), []
    scores = learner.scores_under
    monkeypatch.setattr(
        learner, "scores_under", lambda name, told: asked.extend(told) or scores(name, told)
    )
    teacher = ToldAnchor(None if source == "outcome" else str(tmp_path / source))
    lessons = lessons_of(teacher, played_by(policy, "kuhn_poker", 1), learner)
    for each, told in zip(lessons, asked, strict=True):
        ending = f"was {each.turn.move}, and the match ended with a return of "
        hint = f"{ending}{each.trajectory.payoff:+g}" if source == "outcome" else "Bet the king."
        assert hint in told.prompt
        assert hint not in each.turn.prompt
        assert each.gaps != [0]


def test_distilling_nash_learns_and_is_never_reported_as_self_play(tiny_model, tmp_path):
    keys = QUICK | {"model": tiny_model, "objective": "distil", "teacher": "nash", "steps": 30}
    keys |= {"checkpoint_every": 30, "matches_per_step": 64, "prompts_per_step": 50}
    sets = flags("set", *(f"{key}={value}" for key, value in keys.items()), "learning_rate=0.01")
    out = tmp_path / "taught"
    result = cli(
        "train", "rae_table", "--game", "kuhn_poker", *sets, "--out", out, command="selfplay"
    )
    assert "Not self-play: this run was taught by the solver nash." in result.stdout
    with arena.open_run(out) as run:
        before, after = run.metrics()["exploitability"].values()
    assert "taught by the solver nash" in cli("leaderboard", out).stdout
    assert after < 0.1 < 0.3 < before
    selfplay.merge([out, out / "checkpoints/step-0"], tmp_path / "merged")
    selfplay.train(KUHN, tmp_path / "next", **QUICK, model=str(tmp_path / "merged"))
    for run in (out, tmp_path / "next"):
        assert json.loads((run / "settings.json").read_text())["taught_by"] == ["the solver nash"]


@pytest.mark.parametrize(
    "keys",
    [
        {"objective": "atod", "teacher": "hf:MODEL,system=Bluff.", "adapter_per_role": True},
        {"objective": "step_opsd", "mode": "reason", "max_tokens": 2, "matches_per_step": 4},
    ],
)
def test_a_taught_run_continues_exactly(tiny_model, tmp_path, keys):
    keys = {k: v.replace("MODEL", tiny_model) if k == "teacher" else v for k, v in keys.items()}
    assert all(same_after_a_stop(tmp_path, model=tiny_model, **keys)["teacher kl"].values())


def test_stored_prefixes_favour_early_turns_and_seat_the_policy_to_move(tiny_model, tmp_path):
    stored = str(tmp_path / "stored")
    arena.tournament("tic_tac_toe", {"a": "minimax", "b": "minimax"}, stored, deals=2)
    fresh = [Fixture("tic_tac_toe", deal, 0, (POLICY, "random")) for deal in range(2000)]
    drawn = StoredPrefixes(prefix_run=stored).fixtures(fresh, Random(0))
    assert all(fixture.seats[len(fixture.prefix) % 2] == POLICY for fixture in drawn)
    depths = Counter(len(fixture.prefix) for fixture in drawn)
    assert [depths[t + 1] / depths[t] for t in (0, 1)] == pytest.approx([0.6, 0.6], abs=0.07)

    job = {**QUICK, "model": tiny_model, "sampler": "stored_prefixes", "prefix_run": stored}
    job |= {"games": "tic_tac_toe", "steps": 1, "matches_per_step": 4, "baselines": []}
    with pytest.raises(InputError, match="needs objective=distil"):
        selfplay.train(KUHN, tmp_path / "run", **job)
    job |= {"objective": "distil", "teacher": "minimax"}
    with pytest.raises(InputError, match="needs history=none"):
        selfplay.train(KUHN, tmp_path, **job, history="chat")
    with pytest.raises(InputError, match="no finished match of connect_four"):
        selfplay.train(KUHN, tmp_path, **job | {"games": "connect_four", "teacher": "random"})
    selfplay.train(KUHN, tmp_path / "run", **job)
    with arena.open_run(tmp_path / "run") as run:
        assert any(match.prefix for match in run.matches())
        assert "(with the solver a, the solver b)" in run.settings()["taught_by"][1]


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({}, "needs a teacher"),
        ({"teacher": "minimax"}, "minimax cannot play kuhn_poker"),
        ({"teacher": "mcts:2", "games": "tic_tac_toe"}, "mcts:2 gives none"),
        ({"teacher": "human"}, "human gives none"),
        ({"teacher": "nash", "mode": "reply"}, "scores the student's tokens"),
        ({"teacher": "nash", "taught_turns_end": 2}, "set both"),
        ({"objective": "serl", "insights": "missing.txt"}, "missing.txt cannot be read"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(tiny_model, tmp_path, keys, why):
    with pytest.raises(InputError, match=why):
        selfplay.train(KUHN, tmp_path, **{"model": tiny_model, "objective": "distil"} | keys)
    assert not (tmp_path / "settings.json").exists()


def test_another_tokenizer_can_teach_moves_but_not_tokens(tiny_model, tmp_path):
    from transformers import AutoTokenizer

    other = shutil.copytree(tiny_model, tmp_path / "other")
    tokenizer = AutoTokenizer.from_pretrained(other)
    tokenizer.add_tokens(["<|another|>"])
    tokenizer.save_pretrained(other)
    job = {**QUICK, "steps": 1, "model": tiny_model}
    job |= {"objective": "distil", "teacher": f"hf:{other}"}
    with pytest.raises(InputError, match="has another tokenizer"):
        selfplay.train(KUHN, tmp_path / "run", mode="reply", **job)
    assert abs(selfplay.train(KUHN, tmp_path / "run", **job)["teacher kl"]) < 1e-4
