"""Adapters and models that other programs saved play as in peft, or are refused."""

import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import agents
import selfplay
from agents.local.loading import load_model
from agents.local.packing import Continuation
from agents.local.settings import LocalModel
from games import InputError
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from tests.selfplay.test_merging import policy_of

IDS = torch.tensor([[5, 6, 7, 8, 9]])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture(scope="module")
def base(tiny_model, tmp_path_factory):
    """A tiny model whose head is tied to its embeddings."""
    folder = shutil.copytree(tiny_model, tmp_path_factory.mktemp("tied") / "base")
    config = transformers.AutoConfig.from_pretrained(folder, tie_word_embeddings=True)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def adapter(folder, base, seed=0, **config):
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    torch.manual_seed(seed)
    config = {"r": 4, "target_modules": ["q_proj"], "task_type": "CAUSAL_LM"} | config
    adapted = peft.get_peft_model(network, peft.LoraConfig(**config))
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder)
    return folder


def in_peft(folder, base):
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    return peft.PeftModel.from_pretrained(network, folder)


def played(folder):
    return load_model(LocalModel.of_checkpoint(folder)).network


def assert_same(network, expected):
    torch.testing.assert_close(network(IDS).logits, expected(IDS).logits, atol=1e-4, rtol=0)


def rewrite(file, change):
    save_file(change(load_file(file)), file, {"format": "pt"})


@pytest.mark.parametrize(
    "config",
    [
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
        {"trainable_token_indices": [5, 6]},
        {"modules_to_save": ["lm_head"]},
        {"init_lora_weights": "pissa"},
    ],
    ids=str,
)
def test_play_export_and_training_start_from_what_peft_computes(base, tmp_path, config):
    folder = adapter(tmp_path / "adapter", base, **config)
    expected = in_peft(folder, base)
    assert_same(played(folder), expected)
    selfplay.export(folder, tmp_path / "whole")
    assert_same(transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "whole"), expected)
    for rank in (0, 4):
        policy = Policy(PolicyOptions(model=str(folder), lora_rank=rank))
        policy.save(tmp_path / str(rank))
        assert_same(policy.model.network, expected)
        assert_same(played(tmp_path / str(rank)), expected)


@pytest.mark.parametrize(
    "config",
    [
        {"init_lora_weights": "pissa"},
        {"init_lora_weights": "olora", "use_rslora": True},
        {"trainable_token_indices": [5, 6]},
        {"target_modules": ["embed_tokens", "lm_head"]},
    ],
    ids=str,
)
def test_a_merge_adds_up_what_its_sources_change(base, tmp_path, config):
    sources = [adapter(tmp_path / str(seed), base, seed, **config) for seed in (1, 2)]
    selfplay.merge(sources, tmp_path / "out", weights=[1, -0.5])
    start, first, second, merged = (
        played(folder).state_dict() for folder in (base, *sources, tmp_path / "out")
    )
    expected = {name: first[name] - 0.5 * (second[name] - start[name]) for name in start}
    torch.testing.assert_close(merged, expected)


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"trainable_token_indices": [5]}, "differ in their trainable_token_indices"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
        ({"init_lora_weights": "pissa", "target_modules": ["lm_head"]}, "output layer"),
    ],
)
def test_a_merge_that_would_lose_weights_is_refused(base, tmp_path, config, why):
    sources = [adapter(tmp_path / "a", base, **config), adapter(tmp_path / "b", base)]
    with pytest.raises(InputError, match=why):
        selfplay.merge(sources, tmp_path / "out")


def test_every_role_starts_as_a_pissa_adapter_plays(base, tmp_path):
    folder = adapter(tmp_path / "adapter", base, init_lora_weights="pissa")
    policy = Policy(PolicyOptions(model=str(folder), adapter_per_role=True), ["first", "second"])
    policy.save(saved := tmp_path / "saved")
    for role in ("first", "second"):
        policy.member(role)
        assert_same(policy.model.network, in_peft(folder, base))
    assert_same(played(saved), in_peft(folder, base))

    (saved / "chat_template.jinja").write_text("own")
    selfplay.export(saved, tmp_path / "whole", role="second")
    assert_same(played(tmp_path / "whole"), in_peft(folder, base))
    assert (tmp_path / "whole" / "chat_template.jinja").read_text() == "own"

    shutil.rmtree(saved / "role-1")
    with pytest.raises(InputError, match="1 adapters for its 2 roles"):
        played(saved)


def test_replaced_embeddings_play_but_are_not_dropped_from_a_checkpoint(base, tmp_path):
    folder = adapter(tmp_path, base, target_modules=["lm_head"])
    file = folder / "adapter_model.safetensors"
    rewrite(file, lambda saved: {name: 2 * weight for name, weight in saved.items()})
    assert_same(played(folder), in_peft(folder, base))
    with pytest.raises(InputError, match="replaces its base model's embeddings"):
        Policy(PolicyOptions(model=str(folder)))


def test_an_adapter_with_other_names_is_refused_everywhere(base, tmp_path):
    folder = adapter(tmp_path / "adapter", base)
    rewrite(
        folder / "adapter_model.safetensors",
        lambda saved: {n.replace(".layers", ".language_model.layers"): w for n, w in saved.items()},
    )
    for use in (
        lambda: policy_of(folder),
        lambda: agents.make(f"hf:{folder},dtype=bfloat16"),
        lambda: Policy(PolicyOptions(model=str(folder))),
        lambda: selfplay.export(folder, tmp_path / "out"),
        lambda: selfplay.merge([folder, folder], tmp_path / "out"),
    ):
        with pytest.raises(InputError, match=r"4 are missing.* 4 fit no layer.*language_model"):
            use()


def test_a_learned_prompt_does_not_play_as_its_base(base, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(played(base), config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="learned prompt"):
        agents.make(f"hf:{tmp_path},dtype=bfloat16")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda saved: {f"_orig_mod.{n}": w for n, w in saved.items()}, "fit no layer.*_orig_mod"),
        (lambda saved: {n: w for n, w in saved.items() if "lm_head" not in n}, "missing.*lm_head"),
        (lambda saved: saved | {"lm_head.bias": torch.ones(3)}, "fit no layer.*lm_head.bias"),
    ],
)
def test_a_model_with_other_names_is_refused(tiny_model, tmp_path, change, why):
    rewrite(shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors", change)
    with pytest.raises(InputError, match=why):
        policy_of(tmp_path / "model")


def test_a_value_head_beside_a_model_does_no_harm(tiny_model, tmp_path):
    file = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    rewrite(file, lambda saved: saved | {"v_head.weight": torch.ones(3)})
    assert_same(played(file.parent), played(tiny_model))


def test_training_reaches_an_adapter_on_the_head(base, tmp_path):
    folder = adapter(tmp_path, base, target_modules=["q_proj", "lm_head"])
    model = Policy(PolicyOptions(model=str(folder), mode="reply")).model
    (scores,) = model.scorer.score_replies([Continuation((5, 6), (7,))], 1.0, False)
    ((log_p, _),) = scores.values()
    plain = model.network(IDS[:, :2]).logits[0, -1].log_softmax(0)[7]
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    found, expected = (torch.autograd.grad(each.sum(), weights) for each in (log_p, plain))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)
