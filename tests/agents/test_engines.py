"""Which device, precision and engine a model gets, and that a run says so."""

from functools import partial
from random import Random

import pytest
import torch
from torch.backends.cuda import matmul

import agents
from agents.local import devices
from agents.local.generation import Sampler
from agents.local.packing import Choice, Continuation
from agents.local.paged_sampler import PagedSampler
from agents.local.row_attention import RowPass
from games import InputError
from tests.agents.test_chat_templates import policy_of
from tests.agents.test_generation import ENDS, RULES, assert_plain, scorer_of, write_in_turn
from tests.agents.test_local_models import DEVICES, plain_log_probabilities, scored
from tests.support import cli, flags, save_tiny_model

FAST = "with packed scoring. It writes in rows that keep their place"
MAMBA = {"mamba_d_state": 4, "mamba_expand": 2}
RECURRENT = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64, "mamba_n_heads": 4, "mamba_d_head": 16},
    "jamba": MAMBA | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1},
}
LONGROPE = {
    "rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 64,
    "short_factor": [1.0] * 8, "long_factor": [8.0] * 8,
}  # fmt: skip
BY_LENGTH = {
    "phi3": {"rope_parameters": LONGROPE, "original_max_position_embeddings": 64},
    "llama4_text": {
        "num_local_experts": 2, "intermediate_size_mlp": 32, "floor_scale": 64, "attn_scale": 2.0,
        "no_rope_layers": [1, 0],
    },
}  # fmt: skip


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_plain_model_gets_the_fast_engines(tiny_model, device, dtype):
    agent = agents.make(f"hf:{tiny_model},mode=reply,device={device},dtype={dtype}")
    assert agent.runs_on.endswith(f"in {dtype}, {FAST}")
    assert agent.runs_on.startswith("cuda:0 (" if device == "cuda" else "the CPU")


@pytest.mark.parametrize("device", DEVICES[1:])
def test_tf32_keeps_the_fast_engines_and_cudnn_does_no_attention(tmp_path, request, device):
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    torch.backends.cuda.enable_cudnn_sdp(True)
    agent = agents.make(f"hf:{save_tiny_model(tmp_path)},mode=reply,device={device},dtype=float32")
    assert agent.runs_on.endswith(f"in TF32, {FAST}")
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_run_says_once_where_it_runs_and_why_it_fell_back(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(RowPass, "attend", lambda *_: 1 / 0)
    model = f"m=hf:{save_tiny_model(tmp_path / 'model')},mode=reply,max_tokens=2,device=cpu"
    job = ["--game", "kuhn_poker", "--game", "pig", *flags("agent", model, "random"), "--deals", 1]
    cli("tournament", *job, "--out", tmp_path / "run")
    assert [line for line in caplog.messages if "runs on" in line] == [
        "m runs on the CPU in float32, with packed scoring. It writes in padded batches, since the "
        "fast path raised ZeroDivisionError: division by zero."
    ]


@pytest.mark.parametrize("family", RECURRENT)
def test_a_recurrent_state_is_kept_in_bfloat16(tmp_path, family):
    folder = save_tiny_model(tmp_path, architecture=family, **RECURRENT[family])
    agent = agents.make(f"hf:{folder},mode=reply,device=cpu,dtype=bfloat16")
    assert agent.runs_on.count("padded") == agent.runs_on.count("since it has layers of") == 2


@pytest.mark.parametrize("family", BY_LENGTH)
def test_no_text_is_changed_by_the_length_of_the_others(tmp_path, family):
    scorer = scorer_of(save_tiny_model(tmp_path, architecture=family, **BY_LENGTH[family]))
    prompts = [RULES[:20], RULES[10:40], RULES[30:60], RULES[:100]]
    choices = [Choice(prompt, ((3,), (4, 5), (4, 6))) for prompt in prompts]
    for some in (choices[:2], choices[:3], choices):
        plain = torch.cat([plain_log_probabilities(scorer.network, choice) for choice in some])
        torch.testing.assert_close(scored(scorer, some), plain, atol=1e-4, rtol=0)
    assert_plain(scorer.network, write_in_turn(Sampler(scorer, 1.0, 4, ENDS), prompts, rows=4))


def test_a_gpu_that_torch_cannot_use_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(devices, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(InputError, match=r"GPU that torch .* cannot use.*device=cpu"):
        devices.chosen_device("auto")
    assert devices.chosen_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.chosen_device("auto").type == "cpu"


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_casts_each_weight_once_for_all_tokens(tiny_model, device):
    policy = policy_of(tiny_model, mode="reply", lora_rank=0, dtype="bfloat16", device=device)
    sampler, counts = Sampler(policy.model.scorer, 1.0, 1, ()), []
    for sampler.max_tokens in (1, 1, 4):
        with policy.precision(), torch.profiler.profile(record_shapes=True) as profile:
            sampler.write([RULES[:9]], [Random(0)])
        casts = (event for event in profile.events() if event.name == "aten::_to_copy")
        counts.append(sum(event.input_shapes[0] == [128, 64] for event in casts))
    assert counts[1] == counts[2] > 0


@pytest.mark.parametrize("device", DEVICES)
def test_the_paged_engine_computes_in_the_callers_precision(tiny_model, device):
    policy = policy_of(tiny_model, mode="reply", lora_rank=0, dtype="bfloat16", device=device)
    network, seen = policy.model.network, set()
    layer = network.model.layers[0].mlp.up_proj
    layer.register_forward_hook(lambda *call: seen.add(call[2].dtype))
    scorer = policy.model.scorer
    with policy.precision():
        (written,) = PagedSampler(scorer, 1.0, 3, ()).write([RULES], [Random(0)])
    assert seen == {torch.bfloat16}
    (found,) = scorer.score_replies([Continuation(RULES, tuple(written.tokens))], 1.0, False)
    assert next(iter(found.values()))[0].tolist() == pytest.approx(
        written.log_probabilities, abs=0.1
    )


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_tensor_of_the_host_cannot_meet_one_of_the_card(device):
    """So a stand-in for the card would notice one."""
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=device) + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        torch.ones(2).to(device).numpy()
