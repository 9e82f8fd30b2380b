"""Sharded learners against one: two processes on gloo or NCCL. test_learners.py adds Ray."""

import os
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest
import torch
from torch import distributed

from selfplay.distributed.sharding import ShardedLearner, join_states, shard_of, split_state
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.learning.references import WeightCopy
from selfplay.losses.penalties import Anchor, StartingModel
from selfplay.losses.segments import Segment
from selfplay.losses.terms import LossSum, PolicyGradient
from tests.agents.test_local_models import DEVICES
from tests.support import save_tiny_model

WHOLE = {"mode": "reply", "lora_rank": 0, "batch_tokens": 1}
CASES = {
    "all weights": WHOLE | {"gradient_checkpointing": True},
    "bfloat16": WHOLE | {"gradient_checkpointing": True, "dtype": "bfloat16"},
    "choosing": WHOLE | {"mode": "choose"},
    "unpackable, with a tied head": WHOLE | {"model": "gemma2"},
    "roles of rank 1": {"mode": "reply", "lora_rank": 1, "adapter_per_role": True},
}
OPTIONS = LearnerOptions(weight_decay=0.1, max_grad_norm=0.5)
LOSS = LossSum([PolicyGradient(), StartingModel(kl_weight=0.1), Anchor(anchor_weight=0.5)])


def minibatches_for(policy):
    """Of three segments and of one, so that two learners get unequal shares, and once none."""
    rng, segments = Random(0), []
    for number, role in enumerate("aabb"):
        adapter, prompt = policy.adapter_for(role), f"Your card: {number}."
        if policy.options.mode == "choose":
            segment = Segment(adapter, prompt, ("bet", "check"))
        else:
            segment = Segment(adapter, prompt, tuple(rng.sample(range(2, 99), 3 + number)))
        segment.add(SimpleNamespace(move="bet"), [rng.gauss()], 1.0)
        segment.share = 0.25
        segments.append(segment)
    return segments[:3], segments[3:]


def train(folder, case, device, rank=None, steps=(1, 2), saved=None):
    """Alone, or as one of two learners. `saved` is a whole state to go on from."""
    settings = {"model": "llama", "device": device} | CASES[case]
    options = PolicyOptions(**settings | {"model": str(folder / settings["model"])})
    policy = Policy(options, "ab" if options.adapter_per_role else ())
    learner = (Learner if rank is None else ShardedLearner)(policy, OPTIONS, LOSS.references)
    share = (0, 1) if rank is None else (rank, 2)
    if saved:
        learner.load_update_state(split_state(saved, *share))
        for tensor, whole in zip(learner.tensors, saved["weights"], strict=True):
            tensor.detach().copy_(shard_of(whole, *share))
    start = [tensor.detach().clone() for tensor in learner.tensors]
    for step in steps:
        parts = [part[share[0] :: share[1]] for part in minibatches_for(policy)]
        for reference in LOSS.references:
            learner.consult(reference, [segment for part in parts for segment in part])
        (metrics,) = learner.update(LOSS, parts, [1e-4], step)
    end = [tensor.detach() for tensor in learner.tensors]
    moved = list(map(torch.sub, end, start))
    return {"weights": end, "moved": moved, "metrics": metrics, **learner.update_state()}


def learner_process(rank, folder, device):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)
    found = {case: train(folder, case, device, rank) for case in CASES}
    saved = train(folder, "all weights", device, steps=[1])
    found["continued"] = train(folder, "all weights", device, rank, steps=[2], saved=saved)
    torch.save(found, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def sharded(request, tiny_model, tmp_path_factory):
    """`two` has both learners' outcomes by case, and `alone` trains one learner."""
    if request.param == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("no GPU for each of two learners")
    folder = tmp_path_factory.mktemp("sharded")
    (folder / "llama").symlink_to(tiny_model)
    save_tiny_model(folder / "gemma2", architecture="gemma2", final_logit_softcapping=1.0)
    torch.multiprocessing.spawn(learner_process, (folder, request.param), nprocs=2)
    found = [torch.load(folder / f"{rank}.pt", map_location="cpu") for rank in range(2)]
    two = {case: [own[case] for own in found] for case in found[0]}
    return SimpleNamespace(two=two, alone=partial(train, folder, device=request.param))


def flat(tensors):
    return torch.cat([tensor.flatten().float().cpu() for tensor in tensors])


def joined(shards):
    return flat(map(torch.cat, zip(*shards, strict=True)))


def moments(state):
    found = state["optimiser"]["state"]
    return [found[at][name] for at in sorted(found) for name in ("exp_avg", "exp_avg_sq")]


@pytest.mark.parametrize("case", CASES)
def test_two_sharded_learners_give_the_update_of_one(sharded, case):
    one, two = sharded.alone(case), sharded.two[case]
    # Adam's first steps follow each gradient's sign, which bfloat16 flips where it is tiny.
    tolerance = 0.15 if case == "bfloat16" else 2e-3
    for part in (lambda own: own["moved"], moments):
        expected = flat(part(one))
        assert (joined(map(part, two)) - expected).norm() < tolerance * expected.norm()
    assert two[0]["metrics"] == two[1]["metrics"]
    for name in ("gradient norm", "entropy"):
        assert two[0]["metrics"][name] == pytest.approx(one["metrics"][name], rel=tolerance)


@pytest.mark.parametrize("case", ["all weights", "bfloat16"])
def test_each_holds_half_of_the_optimisers_state_and_of_the_anchor(sharded, case):
    def held(tensors):
        return sum(tensor.untyped_storage().nbytes() for tensor in tensors)

    one, two = sharded.alone(case), sharded.two[case]
    for own in two:
        assert held(moments(own)) / held(moments(one)) == pytest.approx(0.5, abs=0.01)
        bytes_each = held(own["references"]) / len(flat(one["moved"]))
        assert bytes_each == pytest.approx(1 if case == "bfloat16" else 2, rel=0.02)


@pytest.mark.parametrize("rows", range(1, 8))
def test_a_state_is_split_as_fsdp_splits_a_weight(rows):
    whole = torch.arange(rows)
    ours = [shard_of(whole, rank, 3).tolist() for rank in range(3)]
    assert [own for own in ours if own] == [chunk.tolist() for chunk in whole.chunk(3)]


def test_a_state_goes_from_one_learner_to_two_and_back(sharded):
    two = sharded.two["continued"]
    weights = list(map(torch.cat, zip(*(own["weights"] for own in two), strict=True)))
    mixed = sharded.alone("all weights", steps=[3], saved=join_states(two) | {"weights": weights})
    one = sharded.alone("all weights", steps=[1, 2, 3])
    moved = flat(one["moved"]).norm()
    assert (flat(mixed["weights"]) - flat(one["weights"])).norm() < 2e-3 * moved
    assert (flat(mixed["references"]) - flat(one["references"])).norm() < 2e-3 * moved
    assert (flat(moments(mixed)) - flat(moments(one))).norm() < 2e-3 * flat(moments(one)).norm()


@pytest.mark.parametrize("device", DEVICES)
def test_a_bfloat16_anchor_keeps_moves_that_are_too_small_for_it(device):
    """Each move is a twentieth of the gap between two bfloat16 values near 1, or less."""
    weight = torch.tensor([1.0, -1.0], device=device).repeat(2000, 1)
    anchor = WeightCopy(None, [weight], low_precision=True)
    weight += 0.02
    for step in range(100):
        anchor.follow(0.01, seed=step)
    (value,) = anchor.values
    moved = 0.02 * (1 - 0.99**100)
    assert value.dtype == torch.bfloat16
    assert value.float().mean(0).tolist() == pytest.approx([1 + moved, moved - 1], abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_a_reference_leaves_the_weights_as_they_were_and_no_stale_scores(tiny_model, device):
    policy = Policy(PolicyOptions(model=tiny_model, lora_rank=0, dtype="bfloat16", device=device))
    before, seen = flat(policy.weights).detach(), []
    policy.weights_changed = lambda: seen.append(flat(policy.weights).detach())
    with WeightCopy(policy, policy.weights, low_precision=True).applied():
        pass
    assert torch.equal(torch.stack(seen), torch.stack([before.bfloat16().float(), before]))
