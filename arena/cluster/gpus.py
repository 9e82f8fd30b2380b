"""Shares Ray's GPUs among a job's actors, and keeps the one that the driver uses for the driver."""

import math
import os
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from arena.cluster.placement import GpuNeeds
from games import InputError

_SECONDS_TO_HOLD = 60


def share_of_gpus(given: float | None, needs: GpuNeeds, total: int) -> tuple[float, bool]:
    """What each actor asks for, and whether the driver's GPU is kept from them.

    `given` is `worker_gpus`, and `total` counts the driver's.
    """
    if given == 0 or (given is None and not (needs.wanted and total)):
        return 0.0, False
    spare, least = total - (needs.drivers is not None), given or float(needs.whole)
    if spare > 0 and round(least * needs.actors, 3) <= spare:
        even = 1 / math.ceil(needs.actors / spare)
        return given or math.floor(100 * even) / 100, needs.drivers is not None
    if (given and given < 1) or (least and not needs.driver_is_busy) or needs.drivers is None:
        return least, False  # The user has asked to share, or the driver needs little.
    raise InputError(
        f"the driver uses one of the {total} GPUs itself, which leaves too few for {needs.actors} "
        "more processes. Run fewer; or set --worker-gpus to 0 for the CPUs, or to a share such as "
        "0.25 if all fit on the GPUs together"
    )


class _Holder:
    """An actor that does nothing with its GPU, so that Ray gives it to no other."""

    def gpu(self) -> str:
        return str(ray.get_gpu_ids()[0])


def hold(index: int) -> Any:
    """An actor that holds this process's GPU of that number; None if Ray has it not to give.

    Ray lets nobody choose a GPU, so they are taken in turn until the right one comes.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    wanted = visible.split(",")[index].strip() if visible else str(index)
    here = ray.get_runtime_context().get_node_id()
    free = ray._private.state.available_resources_per_node().get(here, {}).get("GPU", 0)
    on_this_node = NodeAffinitySchedulingStrategy(here, soft=False)
    holder = ray.remote(_Holder).options(num_cpus=0, num_gpus=1, scheduling_strategy=on_this_node)
    others: list[Any] = []
    try:
        for _ in range(int(free)):
            others.append(holder.remote())
            if ray.get(others[-1].gpu.remote(), timeout=_SECONDS_TO_HOLD) == wanted:
                return others.pop()
        return None
    finally:
        for actor in others:
            ray.kill(actor)
