"""The faster layers for a CPU compute what the plain ones do."""

import copy

import pytest
import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

from agents.local.cpu_layers import _HAS_FBGEMM, prepack_weights, speed_up_layers

IDS = torch.tensor([[3, 9, 4, 7, 1], [2, 2, 8, 5, 6]])


@pytest.fixture(
    params=[
        "as stored",
        "prepacked",
        "prepacked, where MKL is fast",
        "prepacked in 16 bits, where MKL is fast",
    ]
)
def networks(request, monkeypatch):
    """A plain network and a faster copy. Only their embeddings are trained."""
    monkeypatch.setattr("agents.local.cpu_layers._MKL_IS_SLOW", "MKL" not in request.param)
    monkeypatch.setattr("agents.local.cpu_layers._FEWEST_WEIGHTS", 0)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 20}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    plain = Qwen2ForCausalLM(Qwen2Config(**sizes, **heads)).eval().requires_grad_(False)
    for weight in plain.parameters():
        weight.normal_(std=0.3)  # Its biases start at zero, which would hide a dropped one.
        if "16 bits" in request.param:
            weight.copy_(weight.bfloat16())
    plain.get_input_embeddings().requires_grad_()
    fast = copy.deepcopy(plain)
    speed_up_layers(fast)
    if "prepacked" in request.param:
        prepack_weights(fast)
    with torch.inference_mode():
        fast(IDS)
    if _HAS_FBGEMM and "prepacked" in request.param:
        is_halved = not isinstance(fast.lm_head.forward._prepacked, torch.Tensor)
        assert is_halved == ("16 bits" in request.param)
    return plain, fast


def assert_same_loss_and_gradients(networks):
    results = []
    for network in networks:
        loss = network(IDS, labels=IDS).loss
        trained = [weight for weight in network.parameters() if weight.requires_grad]
        results.append((loss, *torch.autograd.grad(loss, trained)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_gradients_pass_through_frozen_layers(networks):
    assert_same_loss_and_gradients(networks)


def test_changed_weights_are_used(networks):
    for network in networks:
        network.lm_head.weight.mul_(2)
    assert_same_loss_and_gradients(networks)


def test_layers_can_be_trained_later(networks):
    for network in networks:
        network.requires_grad_()
    assert_same_loss_and_gradients(networks)
