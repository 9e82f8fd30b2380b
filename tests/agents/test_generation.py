"""The embedded engine: whatever it shares or keeps, it samples from the plain model."""

from collections import Counter
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
from agents.local.generation import Draft, Sampler
from agents.local.packing import Continuation
from agents.local.padded_batch import PaddedBatch
from agents.local.paged_sampler import PagedSampler
from agents.local.row_batch import RowBatch
from tests.agents.test_chat_templates import policy_of
from tests.agents.test_local_models import DEVICES
from tests.support import save_tiny_model

ENDS = frozenset(range(0, 1000, 6))
RULES = tuple(range(100, 260))
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
FAMILIES = {
    "llama": ({}, RowBatch),
    "qwen2": ({}, RowBatch),
    "qwen3": ({}, RowBatch),
    "qwen3_moe": (EXPERTS, RowBatch),
    "gpt2": ({}, RowBatch),
    "gpt_neox": ({}, RowBatch),
    "phi3": ({}, RowBatch),
    "mistral": ({"sliding_window": 16}, PaddedBatch),
    "gemma2": ({"final_logit_softcapping": 30.0}, PaddedBatch),
    "gpt_oss": ({"num_local_experts": 2, "num_experts_per_tok": 1}, PaddedBatch),
    "llama4_text": ({"num_local_experts": 2, "intermediate_size_mlp": 32}, PaddedBatch),
    "mamba": ({"state_size": 4}, PaddedBatch),
}


def scorer_of(folder, options=""):
    return agents.make(f"hf:{folder},mode=reply,device=cpu{options}").scorer


def plain_scores(network, prompt, tokens, temperature=1.0):
    logits = network(torch.tensor([(*prompt, *tokens[:-1])], device=network.device)).logits[
        0, -len(tokens) :
    ]
    every = (logits.float() / temperature).log_softmax(1)
    return every[range(len(tokens)), list(tokens)], -(every.exp() * every).sum(1)


def assert_plain(network, drafts, temperature=1.0, tolerance=1e-4):
    for draft in drafts:
        plain, _ = plain_scores(network, draft.prompt, draft.written.tokens, temperature)
        assert draft.written.log_probabilities == pytest.approx(plain.tolist(), abs=tolerance)


def write_in_turn(sampler, prompts, rows):
    """Each prompt joins as soon as one of `rows` is free."""
    drafts = [Draft(prompt, Random(seed)) for seed, prompt in enumerate(prompts)]
    while unfinished := [draft for draft in drafts if not draft.ended]:
        sampler.advance(unfinished[:rows])
    return drafts


def tokens_read(network, work):
    counts = []
    hook = network.get_input_embeddings().register_forward_hook
    with hook(lambda _, ids, __: counts.append(ids[0].numel())):
        work()
    return counts


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_samples_and_scores_as_a_plain_pass(tmp_path, monkeypatch, family):
    monkeypatch.setattr("agents.local.row_attention._SPARE_TOKENS", 2)  # So that rows must grow.
    overrides, batch = FAMILIES[family]
    scorer = scorer_of(save_tiny_model(tmp_path, architecture=family, **overrides))
    sampler = Sampler(scorer, 0.7, 9, ENDS)
    endings = [(7,), (7,), (7, 8, 9), (7, 8, 10, 11), (12,), (13, 14), (7,), (15, 16, 17)]
    drafts = write_in_turn(sampler, [*(RULES + ending for ending in endings), (3, 4)], rows=6)
    assert type(sampler._batch) is batch
    assert len({len(draft.written.tokens) for draft in drafts}) > 2
    assert_plain(scorer.network, drafts, 0.7)
    sampled = {Continuation(d.prompt, tuple(d.written.tokens)): d.written for d in drafts}
    for pack in scorer.score_replies(list(sampled), 0.7, False):
        for item, (log_p, _) in pack.items():
            assert log_p.tolist() == pytest.approx(sampled[item].log_probabilities, abs=1e-4)


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return scorer_of(tiny_model)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    prompts=st.lists(st.lists(st.integers(2, 4), min_size=1, max_size=6), min_size=1, max_size=9),
    rows=st.integers(1, 6),
    most_saved=st.integers(0, 4),
    pack_tokens=st.integers(1, 12),
    top_k=st.sampled_from([2, None]),
)
def test_any_order_of_joining_and_leaving(scorer, prompts, rows, most_saved, pack_tokens, top_k):
    """With two tokens to draw from, replies stay together for a while and then part."""
    sampler = Sampler(scorer, 1.0, 5, ENDS, top_k=top_k, most_saved=most_saved)
    usual, scorer.pack_tokens = scorer.pack_tokens, pack_tokens
    try:
        drafts = write_in_turn(sampler, list(map(tuple, prompts)), rows)
    finally:
        scorer.pack_tokens = usual
    assert_plain(scorer.network, drafts)


def test_bfloat16_is_plain_within_its_rounding(tiny_model):
    scorer = scorer_of(tiny_model, ",dtype=bfloat16")
    sampler = Sampler(scorer, 1.0, 4, ENDS)
    drafts = write_in_turn(sampler, [(*RULES, last) for last in range(2, 10)], rows=8)
    assert type(sampler._batch) is RowBatch
    assert_plain(scorer.network, drafts, tolerance=0.08)


def test_each_shared_beginning_is_read_once_and_ended_replies_leave(scorer):
    sampler = Sampler(scorer, 1.0, 9, ENDS)
    sampler.write([(2,)], [Random(0)])
    prompts = [RULES + ending for ending in [(7, 8, 9), (7, 8, 10), (11, 12), (11, 13), (14,)]]
    drafts = []
    passes = tokens_read(scorer.network, lambda: drafts.extend(write_in_turn(sampler, prompts, 5)))
    lengths = [len(draft.written.tokens) for draft in drafts]
    assert len(set(lengths)) > 1
    still_writing = [sum(length > done for length in lengths) for done in range(1, max(lengths))]
    assert passes == [len(RULES) + 8, *still_writing]


@pytest.mark.parametrize(("megabytes", "expected"), [(1, [3]), (0, [len(RULES) + 6])])
def test_a_later_turn_reads_only_what_is_new_within_the_bound(scorer, megabytes, expected):
    sampler = Sampler(scorer, 1.0, 3, (), most_saved=4, saved_megabytes=megabytes)
    (_, first) = sampler.write([(2, 3), (*RULES, 7)], [Random(0), Random(1)])
    sampler.write([(4, 5)], [Random(2)])
    later = Draft((*RULES, 7, *first.tokens, 8, 9), Random(3))
    passes = tokens_read(scorer.network, lambda: sampler.advance([later]))
    assert passes[:1] == expected
    assert_plain(scorer.network, [later])


@pytest.mark.parametrize(
    ("limits", "count"), [({"top_k": 3}, 3), ({"top_p": 1e-6}, 1), ({"top_k": 4, "top_p": 0.5}, 2)]
)
def test_top_k_and_top_p_draw_the_likeliest_in_proportion(scorer, limits, count):
    written = Sampler(scorer, 1.0, 1, ENDS, **limits).write([RULES] * 3000, [Random(0)] * 3000)
    drawn = Counter(own.tokens[0] for own in written)
    likeliest, tokens = scorer.network(torch.tensor([RULES])).logits[0, -1].topk(count)
    assert set(drawn) == set(tokens.tolist())
    shares = [drawn[token] / 3000 for token in tokens.tolist()]
    assert shares == pytest.approx(likeliest.softmax(0).tolist(), abs=0.03)


@pytest.mark.parametrize(
    ("lora_rank", "entropy_gradient"), [(4, False), (4, True), (0, False), (0, True)]
)
@pytest.mark.parametrize("gradient_checkpointing", [False, True])
def test_chunked_logits_give_the_plain_gradient(
    tiny_model, monkeypatch, lora_rank, entropy_gradient, gradient_checkpointing
):
    monkeypatch.setattr("agents.local.token_scores._FEWEST_ROWS", 3)
    monkeypatch.setattr("agents.local.token_scores._LOGITS_AT_ONCE", {"cpu": 1})
    policy = policy_of(tiny_model, mode="reply", lora_rank=lora_rank)
    network, generator = policy.model.network, torch.Generator().manual_seed(0)
    for weight in policy.weights:
        weight.data += 0.02 * torch.randn(weight.shape, generator=generator)
    replies = [(5, 6, 7, 8), (5, 6, 9), (10,), (11, 12, 13, 14, 15)]
    items = [Continuation(RULES + ending, reply) for ending in [(2,), (3, 4)] for reply in replies]

    def gradient(scores):
        terms = [(n - 2) * p.sum() + entropy_gradient * h.sum() for n, (p, h) in enumerate(scores)]
        return torch.cat([g.flatten() for g in torch.autograd.grad(sum(terms), policy.weights)])

    plain = gradient([plain_scores(network, item.prompt, item.written, 0.6) for item in items])
    if gradient_checkpointing:
        network.activation_checkpointing_enable({"use_reentrant": False})
        network.train()
    held = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: held.append(t) or t, lambda t: t):
        (scored,) = policy.model.scorer.score_replies(items, 0.6, entropy_gradient)
    assert not any(t.shape[-1:] == (network.config.vocab_size,) for t in held)
    assert (gradient([scored[item] for item in items]) - plain).norm() < 1e-4 * plain.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_the_paged_engine_samples_from_the_plain_model(tiny_model, device):
    scorer = agents.make(f"hf:{tiny_model},mode=reply,device={device},dtype=float32").scorer
    sampler, prompts = (
        PagedSampler(scorer, 0.7, 9, ENDS),
        [RULES, RULES, RULES, (*RULES, 7), (3, 4)],
    )
    before = torch.get_rng_state()
    drafts = write_in_turn(sampler, prompts, rows=5)
    assert torch.equal(before, torch.get_rng_state())
    replies = [draft.written.tokens for draft in drafts]
    assert len(set(map(tuple, replies))) == 5
    assert all(not ENDS & set(own[:-1]) and (own[-1] in ENDS or len(own) == 9) for own in replies)
    assert_plain(scorer.network, drafts, 0.7, tolerance=1e-3)
    assert_plain(scorer.network, write_in_turn(Sampler(scorer, 1.0, 3, ENDS), prompts, rows=5))
