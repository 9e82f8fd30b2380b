"""The prompt cache and the answer adapter, against plain peft."""

from random import Random

import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import agents
import games
from agents.local.packing import Choice, Continuation
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from tests.agents.test_local_models import DEVICES, plain_log_probabilities, sample_choices, scored
from tests.support import cli, first_decision, save_tiny_model, self_play

ANSWER = {"adapter": "answer", "lora_layers": 1, "device": "cpu"}


def disturbed(model, folder, size=0.05, **settings):
    """A policy whose adapter is no longer neutral, and the same adapter as plain peft loads it."""
    policy = Policy(PolicyOptions(model=str(model), **{**ANSWER, **settings}))
    torch.manual_seed(0)
    for weight in policy.weights:
        weight.data += size * torch.randn_like(weight)
    policy.save(folder)
    plain = peft.AutoPeftModelForCausalLM.from_pretrained(
        folder / "fitted" if policy.is_fitted else folder, is_trainable=True
    )
    return policy, plain.float().to(policy.options.device).eval()


def assert_scores_and_gradients_match(policy, plain):
    choices = sample_choices(policy.member(None))
    ours = scored(policy.model.scorer, choices)
    theirs = torch.cat([plain_log_probabilities(plain, choice) for choice in choices])
    with plain.disable_adapter():
        untrained = torch.cat([plain_log_probabilities(plain, choice) for choice in choices])
    assert (ours - theirs).abs().max() < 1e-4 < 1e-2 < (untrained - theirs).abs().max()
    mix, weights = torch.randn_like(ours), [w for w in plain.parameters() if w.requires_grad]
    ours, theirs = (
        torch.cat([gradient.flatten() for gradient in torch.autograd.grad(scores @ mix, own)])
        for scores, own in ((ours, policy.weights), (theirs, weights))
    )
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_plain_peft_agrees_on_the_real_model(real_model, tmp_path):
    assert_scores_and_gradients_match(*disturbed(real_model, tmp_path, 0.01, lora_layers=3))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [{}, {"lora_layers": 2}, {"adapter": "lora", "prompt_cache_mb": 1}, {"batch_tokens": 1}],
    ids=str,
)
def test_plain_peft_agrees(tiny_model, tmp_path, settings, device):
    policy, plain = disturbed(tiny_model, tmp_path, device=device, **settings)
    assert policy.model.cache is not None
    assert bool(plain.active_peft_config.alora_invocation_tokens) == ("adapter" not in settings)
    assert_scores_and_gradients_match(policy, plain)


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "mistral", "gemma3_text"])
def test_other_architectures(tmp_path, architecture):
    model = save_tiny_model(tmp_path / "model", architecture=architecture)
    assert_scores_and_gradients_match(*disturbed(model, tmp_path / "adapter"))


@pytest.mark.parametrize(
    ("architecture", "overrides"), [("gpt2", {}), ("gemma2", {"final_logit_softcapping": 1.0})]
)
def test_a_model_that_cannot_be_cached_says_what_to_do(tmp_path, architecture, overrides):
    model = save_tiny_model(tmp_path / "model", architecture=architecture, **overrides)
    with pytest.raises(games.InputError, match="adapter=lora"):
        disturbed(model, tmp_path / "answer")
    policy, plain = disturbed(model, tmp_path / "lora", adapter="lora", prompt_cache_mb=1)
    assert policy.model.cache is None
    assert_scores_and_gradients_match(policy, plain)


@pytest.fixture(scope="module")
def small_cache(tiny_model, tmp_path_factory):
    policy, plain = disturbed(tiny_model, tmp_path_factory.mktemp("adapter"), prompt_cache_mb=1)
    policy.model.cache.capacity = 40
    return policy, plain


_TOKENS = st.lists(st.integers(2, 4), min_size=1, max_size=5).map(tuple)


@given(st.lists(st.tuples(_TOKENS, _TOKENS), min_size=1, max_size=8), st.integers(1, 30))
def test_any_replies_in_a_cache_that_keeps_filling_up(small_cache, pairs, budget):
    policy, plain = small_cache
    scorer, cache = policy.model.scorer, policy.model.cache
    scorer.pack_tokens = budget
    items = [Continuation(prompt + cache.invocation, written) for prompt, written in pairs]
    with torch.no_grad():
        found = {
            i: own for pack in scorer.score_replies(items, 1, False) for i, own in pack.items()
        }
        for item in items:
            logits = plain(torch.tensor([item.prompt + item.written[:-1]])).logits[0]
            every = logits[-len(item.written) :].log_softmax(1)
            assert torch.allclose(found[item][0], every[range(len(every)), item.written], atol=1e-4)
    assert cache.size <= 40


def test_the_memory_bound_holds_and_a_longer_prompt_voids_only_its_match(tiny_model, tmp_path):
    policy, _ = disturbed(tiny_model, tmp_path, prompt_cache_mb=1)
    matches = self_play("tic_tac_toe", policy, deals=40)
    assert {match.outcome for match in matches} == {"finished"}
    tensors = policy.model.cache._store._tensors.values()
    assert 0.9 < sum(tensor.nbytes for tensor in tensors) / 2**20 <= 1
    policy.model.cache.capacity = 50
    (match,) = self_play("chess", policy)
    assert (match.fault, "prompt_cache_mb" in match.reason) == ("context", True)


def count_tokens(layer):
    counts = []
    layer.mlp.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].shape[1]))
    return counts


def test_a_prompt_is_read_once_however_the_weights_change(tiny_model, tmp_path):
    policy, _ = disturbed(tiny_model, tmp_path)
    self_play("kuhn_poker", policy, deals=200)
    lower, upper = map(count_tokens, policy.model.network.model.layers)
    policy.weights_changed()
    self_play("kuhn_poker", policy, deals=200)
    assert (sum(lower), sum(upper)) == (0, 12 * len(policy.model.cache.invocation))


@pytest.mark.parametrize("settings", [{}, {"adapter": "lora"}], ids=["cached", "rows"])
def test_equal_replies_share_their_forward_passes(tiny_model, tmp_path, settings):
    options = {"mode": "reply", "max_tokens": 4, "temperature": 0.1, "batch_size": 300}
    policy, plain = disturbed(tiny_model, tmp_path, **options, **settings)
    policy.act([first_decision("pig")])  # The first reply tries the engine out.
    rows = []
    policy.model.network.lm_head.register_forward_hook(
        lambda _, inputs, __: rows.append(inputs[0][..., 0].numel())
    )
    replies = policy.act([first_decision("kuhn_poker", seed) for seed in range(300)])
    points = {(r.prompt, r.tokens[:done]) for r in replies for done in range(len(r.tokens))}
    assert 12 < sum(rows) == len(points) < 400
    rows.clear()
    items = [Continuation(policy.model.prompt_tokens(r.prompt, 0), r.tokens) for r in replies]
    list(policy.model.scorer.score_replies(items, 0.1, False))
    assert sum(rows) == len(points)
    for item, reply in Random(0).sample(list(zip(items, replies, strict=True)), 20):
        logits = plain(torch.tensor([item.prompt + item.written[:-1]])).logits[0] / 0.1
        every = logits[-len(item.written) :].log_softmax(1)
        expected = every[range(len(every)), item.written].tolist()
        assert reply.log_probabilities == pytest.approx(expected, abs=2e-3)


def test_an_earlier_answer_in_the_prompt_is_not_adapted(tiny_model, tmp_path):
    policy, plain = disturbed(tiny_model, tmp_path)
    first = (5, 6, *policy.model.cache.invocation)
    choices = [Choice(prompt, ((7,), (8,))) for prompt in (first, (*first, 9, *first))]
    expected = torch.cat([plain_log_probabilities(plain, choice) for choice in choices])
    assert torch.allclose(scored(policy.model.scorer, choices), expected, atol=1e-4)


def test_a_saved_answer_adapter_plays_but_is_not_merged(tiny_model, tmp_path):
    policy, _ = disturbed(tiny_model, tmp_path / "saved")
    trained, loaded = (
        agent.act([first_decision("tic_tac_toe")])[0].probabilities
        for agent in (policy, agents.make(f"hf:{tmp_path}/saved,device=cpu"))
    )
    assert loaded == pytest.approx(trained, abs=1e-5)
    result = cli("export", tmp_path / "saved", "--out", tmp_path / "whole", command="selfplay")
    assert result.exit_code == 2
    assert all(words in " ".join(result.stderr.split()) for words in ("merged", "adapter=lora"))
    result = cli("play", "kuhn_poker", f"hf:{tmp_path}/saved,chat_template=false", "random")
    assert (result.exit_code, "template" in result.stderr) == (2, True)
