"""Families whose layout differs from Llama's, as tiny random models."""

import json
import shutil

import pytest
import torch
import transformers

import agents
import games
from agents.local.packing import Choice, Continuation
from selfplay.learning.reader import PolicyReader
from tests.agents.test_chat_templates import policy_of
from tests.agents.test_local_models import plain_log_probabilities, sample_choices, scored
from tests.support import first_decision, save_tiny_model

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def assert_trains_and_plays_again(policy, folder):
    choices = sample_choices(policy.member(None))
    scored(policy.model.scorer, choices)[0].backward()
    assert all(weight.grad is not None for weight in policy.weights)
    asked = [first_decision("kuhn_poker")]
    before = policy.act(asked)[0].probabilities
    torch.manual_seed(0)
    for weight in policy.weights:
        weight.data += 0.05 * torch.randn_like(weight)
    policy.weights_changed()
    policy.save(folder)
    after = policy.act(asked)[0].probabilities
    assert after != pytest.approx(before, abs=1e-3)
    loaded = agents.make(f"hf:{folder},device=cpu").act(asked)[0].probabilities
    assert loaded == pytest.approx(after, abs=1e-4)


def test_capped_logits_are_noticed_in_bfloat16(tmp_path):
    folder = save_tiny_model(tmp_path, architecture="gemma2", final_logit_softcapping=30.0)
    agent = agents.make(f"hf:{folder},device=cpu,dtype=bfloat16")
    assert not agent.scorer.can_pack
    network, choice = agent.model.network, Choice((5, 6, 7), tuple((t,) for t in range(10, 60)))
    network.model.norm.weight.data += 20  # Logits that are large enough for the cap to matter.
    plain = plain_log_probabilities(network, choice)
    assert torch.allclose(scored(agent.scorer, [choice]).exp(), plain.exp(), atol=0.01)


def test_a_plain_head_still_packs_in_bfloat16(tiny_model):
    assert agents.make(f"hf:{tiny_model},device=cpu,dtype=bfloat16").scorer.can_pack


@pytest.mark.parametrize(
    ("architecture", "overrides"),
    [("qwen3_moe", {}), ("qwen2_moe", {"shared_expert_intermediate_size": 16})],
)
def test_lora_layers_limits_the_experts_too(tmp_path, architecture, overrides):
    model = save_tiny_model(tmp_path / "model", architecture=architecture, **EXPERTS, **overrides)
    policy = policy_of(model, lora_layers=1)
    adapted = [name for name, _ in policy.model.network.named_parameters() if "lora_" in name]
    assert {name.split(".")[2] for name in adapted} == {"1"}
    assert any(".experts." in name for name in adapted)
    assert_trains_and_plays_again(policy, tmp_path / "saved")


def test_llama_4_gives_the_value_head_its_states_and_trains(tmp_path):
    sizes = {"num_local_experts": 2, "intermediate_size_mlp": 32}
    policy = policy_of(save_tiny_model(tmp_path / "model", architecture="llama4_text", **sizes))
    (states,) = PolicyReader(policy).states(None, [("Play.", (7, 8))])
    ids = torch.tensor([(*policy.model.prompt_tokens("Play.", 0), 7)])
    expected = policy.model.network.model(ids).last_hidden_state[0, -2:]
    assert torch.allclose(states, expected, atol=1e-4)
    assert_trains_and_plays_again(policy, tmp_path / "saved")


@pytest.mark.parametrize("adapter", ["lora", "answer"])
def test_mistral3_plays_and_trains_its_text_layers(tiny_model, tmp_path, adapter):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
    text = {"vocab_size": 1000, "num_key_value_heads": 2, "initializer_range": 0.08}
    config = transformers.Mistral3Config(
        text_config={"model_type": "mistral", "num_hidden_layers": 2, **sizes, **text},
        vision_config={"model_type": "pixtral", "num_hidden_layers": 1, **sizes},
    )
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    source = folder / "chat_template.jinja"
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": source.read_text()}))
    source.unlink()
    writer = agents.make(f"hf:{folder},mode=reply,max_tokens=3,temperature=0,device=cpu")
    (reply,) = writer.act([first_decision("kuhn_poker")])
    assert reply.prompt.startswith("<|start|> user")
    ids = torch.tensor([writer.model.prompt_tokens(reply.prompt, 0) + reply.tokens[:-1]])
    likeliest = writer.model.network(ids).logits[0, -len(reply.tokens) :].argmax(1)
    assert tuple(likeliest.tolist()) == reply.tokens
    assert_trains_and_plays_again(policy_of(folder, adapter=adapter), tmp_path / "saved")


def test_attention_sinks_rule_out_an_answer_adapter(tmp_path):
    sizes = {"num_local_experts": 2, "num_experts_per_tok": 1}
    with pytest.raises(games.InputError, match="adapter=lora"):
        policy_of(save_tiny_model(tmp_path, architecture="gpt_oss", **sizes), adapter="answer")


@pytest.fixture(scope="module")
def padded(tiny_model):
    """A policy that cannot pack, and the tokens of each of its forward passes."""
    policy, passes = policy_of(tiny_model, batch_tokens=100), []
    policy.model.scorer.can_pack = False
    embeddings = policy.model.network.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: passes.append(ids[0].numel()))
    return policy, passes


@pytest.mark.parametrize("mode", ["choose", "reply"])
def test_padded_rows_keep_to_batch_tokens(padded, mode):
    (policy, passes), prompts = padded, [(*range(10, 39), last) for last in range(50, 70)]
    scorer, sizes = policy.model.scorer, []
    choices = scorer.score([Choice(prompt, ((3,), (4,))) for prompt in prompts])
    replies = scorer.score_replies([Continuation(prompt, (3,)) for prompt in prompts], 1, False)
    passes.clear()
    for _ in choices if mode == "choose" else replies:
        sizes.append(sum(passes))
        passes.clear()
    assert sizes == [90] * 6 + [60]


def test_one_prompt_with_many_branch_points_holds_no_activations(padded):
    policy, _ = padded
    choice = Choice(tuple(range(10, 50)), tuple((a, b) for a in range(2, 9) for b in (2, 3)))
    held = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: held.append(t.numel()) or t, lambda t: t
    ):
        ours = scored(policy.model.scorer, [choice])
    assert sum(held) < 100 * policy.model.network.config.hidden_size
    theirs = plain_log_probabilities(policy.model.network, choice)
    gradients = (torch.autograd.grad(scores[-1], policy.weights) for scores in (ours, theirs))
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(*gradients, strict=True))
