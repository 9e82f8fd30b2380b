"""Training in reason mode, and training and evolution with templates, formats and history."""

import shutil

import pytest
import torch

import arena
import selfplay
from agents.local.generation import Sampler
from agents.local.packing import Continuation
from agents.local.scoring import Scorer
from agents.registry import parse_spec
from agents.settings import FINGERPRINT
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from games import InputError
from selfplay.credit.trajectories import POLICY, trajectories
from selfplay.learning import checkpoints
from selfplay.learning.examples import as_own_reply, examples_in
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.learning.rescoring import Rescorer
from selfplay.losses.segments import Experience
from selfplay.losses.terms import LossSum, PolicyGradient
from tests.agents.test_generation import plain_scores, tokens_read
from tests.agents.test_local_prompts import DROPS_THINKING, PLAIN
from tests.agents.test_reason_mode import KUHN_TURN, plain_choice, script
from tests.selfplay.teaching_support import values
from tests.support import KUHN, cli, export, flags, self_play

OPENS_AND_DROPS_THINKING = DROPS_THINKING.replace("assistant\n{%", "assistant\n<think>\n{%")
OTHER_FILES = {"model": None, FINGERPRINT: None}
SMALL = {"matches_per_step": 4, "evaluation_deals": 1, "max_tokens": 3, "device": "cpu"}


def trained_policy(model, **options):
    """A policy whose adapter is no longer zero."""
    policy = Policy(PolicyOptions(model=str(model), max_tokens=4, device="cpu", **options))
    with torch.no_grad():
        for weight in policy.weights:
            weight.normal_(std=0.05, generator=torch.Generator().manual_seed(0))
    return policy


def experience_of(policy, game, turns):
    """The first seat's turns in one match against itself, each with an advantage of 1."""
    fixtures = schedule.fixtures(game, [(POLICY, POLICY)], range(1), 0)
    played = trajectories(play_in_order(fixtures, {POLICY: policy}, Limits(0, turns)))[0]
    return Experience([played], [[[1.0]] * len(played.turns)])


def gradient(policy, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, policy.weights)])


def policy_gradient(policy, experience):
    scored = {
        s: v for pack in Rescorer(policy).score(experience.segments) for s, v in pack.each.items()
    }
    return -gradient(policy, sum(values(LossSum([PolicyGradient()]), experience, scored.get)))


def test_the_gradient_is_that_of_the_thought_and_of_the_choice(tiny_model):
    policy = trained_policy(tiny_model, mode="reason")
    experience = experience_of(policy, "kuhn_poker", turns=1)
    (reply,) = (turn.reply for turn in experience.trajectories[0].turns)
    prompt = policy.model.prompt_tokens(reply.prompt, 0)
    thought = gradient(policy, plain_scores(policy.model.network, prompt, reply.tokens)[0].sum())
    odds = plain_choice(policy, reply.prompt, reply.tokens)
    choice = gradient(policy, odds[KUHN_TURN.legal_moves.index(reply.move)])
    assert min(thought.abs().max(), choice.abs().max()) > 0.01
    expected = (thought + choice) / len(experience.segments)
    assert torch.allclose(policy_gradient(policy, experience), expected, atol=1e-4)


def test_notes_are_trained_with_their_reply_and_are_only_read_at_the_next_turn(
    tiny_model, monkeypatch
):
    policy = trained_policy(tiny_model, mode="reply", history="notes")
    written = "<notes>Keep left.</notes><answer>1</answer><|end|>"
    script(monkeypatch, policy, lambda: written)
    monkeypatch.setattr(Policy, "reply_stream", lambda _: None)
    experience = experience_of(policy, "connect_four", turns=3)
    prompts = [turn.prompt for turn in experience.trajectories[0].turns]
    assert ["Your notes:\nKeep left." in prompt for prompt in prompts] == [False, True]
    network, tokens = policy.model.network, policy.model.tokenizer(written).input_ids
    both = (plain_scores(network, policy.model.prompt_tokens(p, 0), tokens)[0] for p in prompts)
    expected = gradient(policy, sum(both).sum() / 2)
    assert torch.allclose(policy_gradient(policy, experience), expected, atol=1e-4)


def test_a_warm_start_teaches_the_format_with_its_place_for_notes(tiny_model):
    policy = trained_policy(tiny_model, mode="reply", answer="json", history="notes")
    example = next(examples_in(self_play("kuhn_poker")[0], KUHN_TURN.rules))
    taught = policy.model.template.decode(as_own_reply(policy, example).tokens)
    assert taught == f'{{"notes": "", "move": "{example.turn.move}"}}'


@pytest.mark.parametrize(
    ("template", "options"),
    [
        (PLAIN, {}),
        (PLAIN, {"history_tokens": 40}),
        (OPENS_AND_DROPS_THINKING, {}),
        (PLAIN, {"adapter": "answer"}),
    ],
    ids=["plain", "shortened", "drops thinking", "answer adapter"],
)
def test_in_a_chat_the_trained_tokens_are_the_sampled_ones(
    tiny_model, tmp_path, monkeypatch, template, options
):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(template)
    policy = trained_policy(folder, mode="reason", history="chat", **options)
    drafts, trained = [], []
    advance, score_replies = Sampler.advance, Scorer.score_replies
    monkeypatch.setattr(Sampler, "advance", lambda s, own: drafts.extend(own) or advance(s, own))
    monkeypatch.setattr(
        Scorer, "score_replies", lambda s, own, *a: trained.extend(own) or score_replies(s, own, *a)
    )
    experience = experience_of(policy, "prisoners_dilemma", turns=7)
    log_p = Rescorer(policy).log_probabilities(experience.segments)

    assert trained == [Continuation(d.prompt, tuple(d.written.tokens)) for d in drafts[::2]]
    (played,) = experience.trajectories
    for turn in played.turns:
        thought, choice = experience.segments_of(played, turn)
        assert log_p[thought] == pytest.approx(turn.reply.log_probabilities, abs=1e-3)
        assert log_p[choice] == pytest.approx(choice.sampled_from, abs=1e-4)
    first_thought = policy.model.template.decode(played.turns[0].reply.tokens)
    is_kept = template == PLAIN and "history_tokens" not in options
    assert (len(played.turns), first_thought in played.turns[-1].prompt) == (4, is_kept)


def test_a_shared_history_is_read_once(tiny_model):
    policy = trained_policy(tiny_model, mode="reason", history="chat")
    segments = experience_of(policy, "prisoners_dilemma", turns=7).segments
    thoughts = [segment for segment in segments if not segment.thought]
    read = tokens_read(policy.model.network, lambda: Rescorer(policy).log_probabilities(thoughts))
    sizes = [len(policy.model.prompt_tokens(s.prompt, 0)) + len(s.entries) for s in thoughts]
    # A random thought is spelled otherwise when it comes back as text, and is then read again.
    assert sum(read) <= sizes[-1] + sum(len(s.entries) for s in thoughts) < sum(sizes) / 2


def test_a_checkpoint_remembers_how_its_thoughts_were_drawn(tiny_model, tmp_path):
    trained_policy(tiny_model, mode="reason", temperature=0.3, top_k=5).save(tmp_path)
    thinking, choosing = (parse_spec(f"hf:{tmp_path}{m}").settings for m in ("", ",mode=choose"))
    assert (thinking.temperature, thinking.top_k) == (0.3, 5)
    assert (choosing.temperature, choosing.top_k) == (1, None)


def test_a_stopped_run_in_reason_mode_ends_like_an_unbroken_one(tiny_model, tmp_path, monkeypatch):
    def train(run):
        keys = {"games": "kuhn_poker", "mode": "reason", "steps": 2, "checkpoint_every": 1}
        selfplay.train("rae_table", tmp_path / run, model=tiny_model, **keys, **SMALL)
        return (tmp_path / run / "final/fitted/adapter_model.safetensors").read_bytes()

    def interrupt(folder, step, *rest):
        """Step 2 is played, learned and stored, but not saved."""
        if step == 2:
            raise KeyboardInterrupt
        save(folder, step, *rest)

    monkeypatch.setattr("selfplay.learning.warm_start._THOUGHTS_TO_WHITEN", 32)
    monkeypatch.setattr("selfplay.rollouts.survey._ENOUGH_TURNS", 32)
    save = checkpoints.save
    monkeypatch.setattr(checkpoints, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train("stopped")
    monkeypatch.setattr(checkpoints, "save", save)
    weights = train("stopped")
    assert weights == train("unbroken")
    first_step = tmp_path / "stopped/checkpoints/step-1/fitted/adapter_model.safetensors"
    assert weights != first_step.read_bytes()
    assert export(tmp_path / "stopped") == export(tmp_path / "unbroken")
    assert {match["outcome"] for match in export(tmp_path / "stopped")} == {"finished"}


@pytest.mark.parametrize(
    ("mode", "answer", "history", "sign"),
    [
        ("choose", "boxed", "chat", "\\boxed{MOVE}"),
        ("reply", "tool", "notes", '"notes"'),
        ("reason", "json", "chat", "JSON"),
    ],
)
def test_training_plays_with_the_prompt_keys_and_its_checkpoint_remembers_them(
    tiny_model, tmp_path, mode, answer, history, sign
):
    file, run = tmp_path / "mine.jinja", tmp_path / "run"
    file.write_text("Mine {{ view.cards }} {{ notes }} {{ text }} {{ instructions }}")
    prompting = {"prompt": file, "answer": answer, "history": history, "history_tokens": 500}
    warm_start = {"warm_start_agent": "random", "warm_start_updates": 1, "warm_start_turns": 2}
    keys = {"model": tiny_model, "mode": mode, "steps": 1, "objective": "reinforce"}
    keys |= {"baselines": "random"} | warm_start | prompting | SMALL
    limit = {"max_tokens": 3} if mode != "choose" else {}
    keys = {key: value for key, value in keys.items() if key != "max_tokens"} | limit
    settings = flags("set", *(f"{key}={value}" for key, value in keys.items()))
    command = ["train", KUHN, "--out", run, *settings]
    assert cli(*command, command="selfplay").exit_code == 0
    given = parse_spec(f"hf:{tiny_model}", {"mode": mode, **limit, **prompting}).identity()

    file.write_text("Another {{ notes }} {{ text }}")
    changed = cli(*command, command="selfplay")
    assert (changed.exit_code, "prompt" in changed.stderr) == (2, True)
    file.unlink()
    remembered = parse_spec(f"hf:{run}").identity()
    assert remembered | OTHER_FILES == given | OTHER_FILES
    prompts = [m["turns"][0]["prompt"] for m in export(run) if m["seats"][0] == POLICY]
    prompts.append(arena.play("kuhn_poker", [f"hf:{run}", "random"]).turns[0].prompt)
    assert len(prompts) == 5
    assert all("Mine " in prompt and sign in prompt for prompt in prompts)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"prompt": {"text": "{{ text }}\n{{ view.board }}"}}, "line 2"),
        ({"history": "notes"}, "choose mode writes nothing"),
        ({"history_tokens": 9}, "needs history=chat"),
    ],
)
def test_prompt_keys_that_cannot_work_are_refused_before_a_model_loads(tmp_path, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        selfplay.train(KUHN, tmp_path / "run", model="./no-such-model", **keys)
    assert not (tmp_path / "run").exists()


def test_training_in_choose_mode_warns_that_it_is_mute_before_a_model_loads(tmp_path, caplog):
    with pytest.raises(InputError, match="no-such-model"):
        selfplay.train(KUHN, tmp_path, model="./no-such-model", games="avalon", mode="choose")
    assert caplog.text.count("choose mode is mute") == 1


@pytest.mark.parametrize(
    ("game", "more"),
    [("kuhn_poker", []), ("kuhn_poker", ["--opponent", "random"]), ("tiny_hanabi", [])],
    ids=["against itself", "against another", "cooperative"],
)
def test_an_evolution_checks_its_template_before_any_request(server, tmp_path, game, more):
    (file := tmp_path / "bad.jinja").write_text("{{ text }}\n{{ view.no_such_key }}")
    job = ["--game", game, "--agent", server.spec(f"prompt={file}"), "--out", tmp_path / "run"]
    result = cli("evolve", *job, *more, command="selfplay")
    assert (result.exit_code, "line 2" in result.stderr) == (2, True)
    assert not server.requests
    assert not (tmp_path / "run").exists()


def test_an_evolutions_players_have_the_prompt_options_and_its_reflector_has_none(server, tmp_path):
    player = server.spec("prompt=expert,answer=tool,history=notes")
    sizes = {"generations": 1, "population": 3, "deals": 2, "final_deals": 1}
    selfplay.evolve("kuhn_poker", player, tmp_path, opponent="random", **sizes)
    asked = [(request, request["messages"][-1]["content"]) for request in server.requests]
    kinds = {("Legal moves: " in text, "tools" in r, "private notes" in text) for r, text in asked}
    assert kinds == {(True, True, True), (False, False, False)}
