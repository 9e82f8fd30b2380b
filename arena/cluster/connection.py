"""Joins a Ray cluster, or starts a local Ray that talks to nothing beyond this machine."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.node import Node

from arena.cluster.gpus import hold, share_of_gpus
from arena.cluster.placement import GpuNeeds, Placement
from games import InputError

_LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
}
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_SECONDS_TO_CONNECT = 5
SECONDS_TO_START = 120


@dataclass
class _Connection:
    """A Ray connection that this module opened. Without an address, it started Ray too."""

    address: str | None
    empty_folder: TemporaryDirectory[str]


_ours: _Connection | None = None


@dataclass(frozen=True, slots=True)
class ActorResources:
    """The CPUs and GPUs that each of a job's actors asks Ray for."""

    cpus: float
    gpus: float
    same_machine: bool
    """Whether Ray was started here, so that its actors can read this process's files."""
    holder: Any = None
    """An actor that keeps the driver's GPU from the others."""

    def release(self) -> None:
        if self.holder:
            ray.kill(self.holder)

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def runtime_env(self) -> dict[str, Any]:
        """Hides the GPUs from an actor that has none. Left to itself, Ray shows it all of them."""
        return {} if self.gpus else {"env_vars": dict.fromkeys(_VISIBLE_GPUS, "")}


def connect(placement: Placement, needs: GpuNeeds) -> ActorResources:
    """Make sure that Ray is up, and work out what each of a job's processes may ask of it.

    Ray stays up for later jobs. One that the caller has initialised is used as it is.
    """
    global _ours
    address = placement.ray_address
    if _ours and (_ours.address != address or not ray.is_initialized()):
        ray.shutdown()
        _ours = None
    if not ray.is_initialized():
        _ours = _open_connection(address)
    has, same_machine = ray.cluster_resources(), bool(_ours and not address)
    gpus, keeps = share_of_gpus(placement.worker_gpus, needs, int(has.get("GPU", 0)))
    cpus = _cpus_each(placement, needs.actors, gpus) if same_machine else placement.worker_cpus or 1
    return ActorResources(cpus, gpus, same_machine, hold(needs.drivers or 0) if keeps else None)


def _open_connection(address: str | None) -> _Connection:
    # Workers import from Ray's starting folder first, where a user's agents.py would hide ours.
    folder = TemporaryDirectory(prefix="arena-")
    # And this listener would print to standard output, among the results.
    with chdir(folder.name), patch("ray._private.worker.listen_error_messages"):
        if address:
            _join(address)
        else:
            _start_here()
    return _Connection(address, folder)


def _cpus_each(placement: Placement, actors: int, gpus: float) -> float:
    """On this machine. It refuses what does not fit."""
    has = ray.cluster_resources()
    # Whole CPUs where there are enough, and otherwise hundredths of one.
    even_share = has["CPU"] // actors or int(100 * has["CPU"] / actors) / 100
    cpus = placement.worker_cpus or even_share
    for name, each in (("CPU", cpus), ("GPU", gpus)):
        if round(each * actors, 3) > has.get(name, 0):
            raise InputError(
                f"{actors} processes with {each:g} {name}s each do not fit this machine's "
                f"{has.get(name, 0):g}"
            )
    return cpus


def _start_here() -> None:
    with kept_to_this_machine():
        ray.init("local", include_dashboard=False, **_QUIET)


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """A Ray node that starts within this listens on loopback, and asks no outside address."""
    with (
        patch.dict(os.environ, _LOCAL_ENVIRONMENT),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # This server asks cloud metadata addresses at its start, and no option turns that off.
        patch.object(Node, "start_api_server"),
    ):
        yield


def _join(address: str) -> None:
    try:
        if address != "auto":
            # Ray itself would go on trying for minutes.
            parts = urlsplit(address if "//" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("write it as HOST:PORT, or auto")
            socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot join a Ray cluster at {address}: {error}") from error
