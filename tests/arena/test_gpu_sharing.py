"""Who gets which GPU. Ray only counts them, so a local one can be told that it has three."""

import pytest
import ray

from arena.cluster.connection import connect, kept_to_this_machine
from arena.cluster.gpus import share_of_gpus
from arena.cluster.placement import GpuNeeds, Placement
from games import InputError
from selfplay.rollouts.policy_copy import PolicyCopy
from tests.agents.test_chat_templates import policy_of

TRAINING = {"wanted": True, "drivers": 0, "driver_is_busy": True}


@pytest.mark.parametrize(
    ("given", "needs", "total", "expected"),
    [
        (None, GpuNeeds(4), 8, (0, False)),
        (None, GpuNeeds(4, wanted=True), 0, (0, False)),
        (None, GpuNeeds(4, wanted=True), 8, (1, False)),
        (None, GpuNeeds(4, wanted=True), 3, (0.5, False)),
        (None, GpuNeeds(3, **TRAINING), 2, (0.33, True)),
        (None, GpuNeeds(2, whole=True, **TRAINING), 3, (1, True)),
        (1, GpuNeeds(7, **TRAINING), 8, (1, True)),
        (0, GpuNeeds(2, **TRAINING), 1, (0, False)),
        (0.25, GpuNeeds(2, **TRAINING), 1, (0.25, False)),
        (1, GpuNeeds(8, wanted=True, whole=True, drivers=0), 8, (1, False)),
    ],
)
def test_each_actors_share_and_whether_the_driver_keeps_its_own(given, needs, total, expected):
    assert share_of_gpus(given, needs, total) == expected


@pytest.mark.parametrize(("given", "actors", "total"), [(None, 2, 1), (1, 8, 8)])
def test_the_drivers_gpu_is_not_given_away_unasked(given, actors, total):
    with pytest.raises(InputError, match="the driver uses one"):
        share_of_gpus(given, GpuNeeds(actors, **TRAINING), total)


def test_no_actor_gets_the_drivers_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    ray.shutdown()
    with kept_to_this_machine():
        ray.init("local", num_gpus=3, num_cpus=2, include_dashboard=False, log_to_driver=False)
    try:
        share = connect(Placement(workers=2), GpuNeeds(2, **TRAINING | {"drivers": 1}))

        @ray.remote(num_cpus=0, num_gpus=share.gpus)
        class Actor:
            def gpus(self):
                return ray.get_gpu_ids()

        actors = [Actor.remote() for _ in range(2)]
        assert sorted(ray.get([actor.gpus.remote() for actor in actors], timeout=60)) == [[0], [2]]
    finally:
        ray.shutdown()


@pytest.mark.parametrize("device", ["cuda"])
def test_a_worker_is_not_told_the_number_of_the_drivers_gpu(tiny_model, device):
    policy = policy_of(tiny_model, device=f"{device}:0")
    assert PolicyCopy.of(policy).options.device == "cuda"
    assert policy.source.for_another_process().device == "cuda"
