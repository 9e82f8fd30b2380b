"""Merging the adapters of several checkpoints."""

import pytest
import torch
from safetensors.torch import load_file

import agents
import selfplay
from games import InputError
from selfplay.learning.merging import METHODS
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from tests.support import cli, first_decision


def checkpoint(folder, model, seed, **keys):
    policy = Policy(PolicyOptions(model=model, seed=seed, **keys))
    generator = torch.Generator().manual_seed(seed)
    for weight in policy.weights:
        weight.detach().normal_(std=0.05, generator=generator)
    folder.mkdir()
    policy.save(folder)
    return folder


def changes(folder):
    """What an adapter adds to each matrix, before its scale."""
    tensors = load_file(folder / "adapter_model.safetensors")
    return {n: tensors[n.replace("_A", "_B")] @ a for n, a in tensors.items() if "lora_A" in n}


def policy_of(model):
    return agents.make(f"hf:{model}").act([first_decision("kuhn_poker")])[0].probabilities


@pytest.fixture(scope="module")
def two(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    return [checkpoint(folder / str(seed), tiny_model, seed) for seed in (1, 2)]


def test_cat_is_the_weighted_sum(two, tmp_path):
    weights = ["--weight", 1, "--weight", -0.5]
    assert cli("merge", *two, *weights, "--out", tmp_path, command="selfplay").exit_code == 0
    first, second, merged = map(changes, [*two, tmp_path])
    assert merged.keys() == first.keys()
    for name, change in merged.items():  # The sources have a scale of 2, and the result of 1.
        torch.testing.assert_close(change, 2 * first[name] - second[name])


def test_a_merged_answer_adapter_still_acts_on_the_answer_alone(tiny_model, tmp_path):
    job = {"games": "kuhn_poker", "steps": 1, "matches_per_step": 16, "evaluation_deals": 1}
    two = [tmp_path / "runs" / str(seed) for seed in (0, 1)]
    for seed, run in enumerate(two):
        selfplay.train("rae_table", run, model=tiny_model, seed=seed, learning_rate=0.05, **job)
    selfplay.merge(two, tmp_path := tmp_path / "merged", weights=[0, 1])
    assert policy_of(tmp_path) == pytest.approx(policy_of(two[1]), abs=1e-4)
    assert policy_of(tmp_path) != pytest.approx(policy_of(tiny_model), abs=1e-3)


@pytest.mark.parametrize("method", METHODS[1:])
def test_the_other_methods_keep_the_rank_and_point_the_way_of_the_sum(two, tmp_path, method):
    selfplay.merge(two, tmp_path, method=method)
    first, second, merged = map(changes, [*two, tmp_path])
    for name, change in merged.items():
        assert torch.linalg.matrix_rank(change) <= 16
        assert (change * (first[name] + second[name])).sum() > 0


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"adapter": "answer"}, "a table of its own"),
        ({"system": "Bluff."}, "differ in their system"),
        ({"lora_layers": 1}, "adapt different matrices"),
        ({"lora_rank": 0}, "no single LoRA adapter"),
        ({"lora_rank": 4}, "same r value"),
    ],
)
def test_checkpoints_that_do_not_fit_together_are_refused(two, tiny_model, tmp_path, keys, why):
    other = checkpoint(tmp_path / "other", tiny_model, 3, **keys)
    with pytest.raises(InputError, match=why):
        selfplay.merge([other, two[0]], tmp_path / "out", method="linear")
    assert not (tmp_path / "out").exists()


def test_bad_arguments_are_refused(two, tmp_path):
    for arguments, why in [
        ([two[0], "--out", tmp_path], "at least 2"),
        ([*two, "--weight", 1, "--out", tmp_path], "weight for each of the 2"),
        ([*two, "--method", "mean", "--out", tmp_path], "dare_ties"),
        ([*two, "--density", 0, "--out", tmp_path], "density"),
        ([*two, "--out", two[0]], "already exists"),
    ]:
        result = cli("merge", *arguments, command="selfplay")
        assert (result.exit_code, why in result.stderr) == (2, True), result.stderr
