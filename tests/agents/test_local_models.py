import math

import hypothesis
import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
from agents.local.choosing import ChoosingAgent
from agents.local.loading import load_model
from agents.local.packing import Choice, packs
from agents.local.scoring import Scorer
from agents.prompts.messages import choose_messages
from agents.registry import parse_spec
from arena.engine.referee import Limits
from games.solvers import situations
from tests.support import NAMED_MOVE_GAMES, cli, first_decision, save_tiny_model, self_play

DEVICES = ["cpu", "cuda"]


def plain_log_probabilities(network, choice):
    """Constrained decoding, with one ordinary forward pass for each move."""
    totals = []
    for move in choice.moves:
        ids = torch.tensor([choice.prompt + move], device=network.device)
        logits = network(ids).logits[0, len(choice.prompt) - 1 :].float()
        steps = []
        for depth, token in enumerate(move):
            allowed = sorted({m[depth] for m in choice.moves if m[:depth] == move[:depth]})
            steps.append(logits[depth, allowed].log_softmax(0)[allowed.index(token)])
        totals.append(sum(steps))
    return torch.stack(totals)


def sample_choices(agent):
    asked = [(s.text, tuple(s.moves)) for s in situations("kuhn_poker")[:2]]
    asked.append(("Castle.", ("O-O", "O-O-O", "Nf3", "Nf6")))
    prompts = (agent.model.prompt(choose_messages("Play.", *each, None)) for each in asked)
    return [agent.choice(prompt, moves) for prompt, (_, moves) in zip(prompts, asked, strict=True)]


def scored(scorer, choices):
    found = {choice: scores for pack in scorer.score(choices) for choice, scores in pack.items()}
    return torch.cat([found[choice] for choice in choices])


def assert_packed_equals_plain(spec, prompts=3):
    settings = parse_spec(spec).settings
    agent = ChoosingAgent(load_model(settings), settings)  # Weights that no other agent shares.
    network, choices = agent.model.network, sample_choices(agent)[:prompts]
    torch.manual_seed(0)
    peft.get_peft_model(network, peft.LoraConfig(r=4, target_modules="all-linear"))
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    for weight in weights:
        weight.data += 0.01 * torch.randn_like(weight)
    packed = scored(agent.scorer, choices)
    plain = torch.cat([plain_log_probabilities(network, choice) for choice in choices])
    assert agent.scorer.can_pack
    assert (packed - plain).abs().max() < 1e-4
    mix = torch.randn_like(plain)
    ours, theirs = (
        torch.cat([gradient.flatten() for gradient in torch.autograd.grad(scores @ mix, weights)])
        for scores in (packed, plain)
    )
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_packed_scoring_and_its_gradients_equal_plain_passes_of_the_real_model(real_model):
    assert_packed_equals_plain(f"hf:{real_model},dtype=float32", prompts=2)


@pytest.mark.parametrize("device", DEVICES)
def test_packed_scoring_on_each_device(tiny_model, device):
    assert_packed_equals_plain(f"hf:{tiny_model},device={device},dtype=float32")


@pytest.mark.parametrize("device", DEVICES[1:])
def test_cuda_is_picked_with_bfloat16_and_still_packs(tiny_model, device):
    agent, exact = agents.make(f"hf:{tiny_model}"), agents.make(f"hf:{tiny_model},device=cpu")
    assert (agent.model.network.device.type, agent.model.network.dtype) == (device, torch.bfloat16)
    assert agent.scorer.can_pack
    ours, theirs = (a.act([first_decision("chess")])[0].probabilities for a in (agent, exact))
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(
    ("architecture", "overrides", "can_pack"),
    [
        ("gemma2", {"final_logit_softcapping": 1.0}, False),
        ("granite", {"logits_scaling": 4.0}, False),
        ("mamba", {}, False),
        ("mistral", {"sliding_window": 12}, True),
        ("gpt2", {}, True),
    ],
)
def test_other_architectures_score_as_plain_passes_do(tmp_path, architecture, overrides, can_pack):
    folder = save_tiny_model(tmp_path, architecture=architecture, **overrides)
    agent = agents.make(f"hf:{folder},device=cpu")
    choices = sample_choices(agent)
    plain = torch.cat([plain_log_probabilities(agent.model.network, c) for c in choices])
    assert agent.scorer.can_pack == can_pack
    assert torch.allclose(scored(agent.scorer, choices), plain, atol=1e-4)


@pytest.fixture(scope="module")
def network(tiny_model):
    return agents.make(f"hf:{tiny_model},device=cpu").model.network


_TOKENS = st.lists(st.integers(2, 4), min_size=1, max_size=5).map(tuple)
_MOVES = (
    st.sets(_TOKENS.map(lambda move: (*move, 0)), min_size=1, max_size=4).map(sorted).map(tuple)
)


@hypothesis.settings(max_examples=30)
@given(
    choices=st.lists(st.builds(Choice, _TOKENS, _MOVES), min_size=1, max_size=5),
    budget=st.integers(1, 30),
)
def test_any_trie_at_any_pack_size(network, choices, budget):
    with torch.no_grad():
        plain = [plain_log_probabilities(network, choice) for choice in choices]
        assert torch.allclose(scored(Scorer(network, budget), choices), torch.cat(plain), atol=1e-4)
    assert all(math.isclose(scores.exp().sum(), 1, abs_tol=1e-5) for scores in plain)


def test_repeated_prompts_and_shared_prefixes_are_computed_once(tiny_model):
    agent, lengths = agents.make(f"hf:{tiny_model}"), []
    embeddings = agent.model.network.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: lengths.append(ids[0].numel()))
    turns = [turn for match in self_play("kuhn_poker", agent, deals=500) for turn in match.turns]
    choices = {agent.choice(turn.prompt, turn.legal_moves) for turn in turns}
    assert (len(choices), len(lengths)) == (12, 3)
    (pack,) = packs(list(choices), 768)
    assert len(pack.tokens) < sum(len(choice.prompt) for choice in choices) / 4


@pytest.mark.parametrize("game", NAMED_MOVE_GAMES)
def test_a_local_model_plays_every_game_and_stays_silent(tiny_model, game):
    (match,) = self_play(game, agents.make(f"hf:{tiny_model}"), limits=Limits(max_turns=12))
    assert match.outcome in ("finished", "truncated")
    assert not any(turn.message for turn in match.turns)
    assert all(math.isclose(sum(t.reply.probabilities.values()), 1) for t in match.turns)


def test_chat_and_base_models_get_their_own_prompts(tiny_model, tmp_path):
    base = save_tiny_model(tmp_path, chat=False)
    match = arena.play("kuhn_poker", [f"hf:{tiny_model},system=Be bold.", f"hf:{base}"])
    assert match.turns[0].prompt.startswith("<|start|> system Be bold.")
    assert match.turns[1].prompt.startswith("Kuhn poker.")
    assert match.turns[1].prompt.endswith("\nAnswer:")


def test_a_prompt_that_is_too_long_voids_only_its_match(tmp_path):
    short = save_tiny_model(tmp_path / "model", max_position_embeddings=200)
    arena.tournament(["kuhn_poker", "hanabi"], [f"hf:{short}", "random"], tmp_path / "run", deals=1)
    with arena.open_run(tmp_path / "run") as run:
        faults = {(m.game, m.fault) for m in run.matches() if set(m.seats) != {"random"}}
    assert ("hanabi", "context") in faults
    assert {fault for game, fault in faults if game == "kuhn_poker"} == {None}


@pytest.mark.parametrize("device", DEVICES)
def test_a_written_reply_does_not_depend_on_its_batch(tiny_model, device):
    agent = agents.make(f"hf:{tiny_model},mode=reply,max_tokens=12,device={device},dtype=float32")
    asked = [("kuhn_poker", 0), ("kuhn_poker", 1), ("tic_tac_toe", 0)]
    together = agent.act([first_decision(*each) for each in asked])
    alone = [agent.act([first_decision(*each)])[0] for each in asked]
    assert [reply.text for reply in together] == [reply.text for reply in alone]
    assert len({reply.text for reply in together}) == 3
    assert all(reply.cut_off == (reply.tokens[-1] != 0) for reply in together)
    assert max(reply.usage.output_tokens for reply in together) == 12


def test_agents_on_the_same_weights_share_them(tiny_model, tmp_path):
    (tmp_path / "advice.txt").write_bytes("\ufeffNever fold.\r\n".encode())
    plain = agents.make(f"hf:{tiny_model}")
    advised = agents.make(f"hf:{tiny_model},system=Be brief.,context={tmp_path}/advice.txt")
    assert advised.model is plain.model
    match = arena.play("kuhn_poker", [advised, plain])
    assert match.turns[0].prompt.startswith("<|start|> system Be brief.\n\nNever fold. <|end|>")
    assert "Never fold" not in match.turns[1].prompt


def test_the_real_model_replies_as_transformers_would(real_model):
    agent = agents.make(f"hf:{real_model},mode=reply,max_tokens=8,temperature=0,dtype=float32")
    (reply,) = agent.act([first_decision("kuhn_poker")])
    network, tokenizer = agent.model.network, agent.model.tokenizer
    inputs = tokenizer(reply.prompt, return_tensors="pt").to(network.device)
    written = network.generate(**inputs, do_sample=False, max_new_tokens=8)[
        0, inputs.input_ids.shape[1] :
    ]
    assert reply.text == tokenizer.decode(written, skip_special_tokens=True) != ""


@pytest.mark.parametrize(
    ("options", "cause"), [("mode=chose", "'choose'"), ("device=abacus", "not available")]
)
def test_bad_options(tiny_model, options, cause):
    result = cli("play", "kuhn_poker", f"hf:{tiny_model},{options}", "random")
    assert result.exit_code == 2
    assert cause in result.stderr
