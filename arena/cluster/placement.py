"""Where a job runs. That is no part of its identity, so a run may continue somewhere else."""

from dataclasses import dataclass

from pydantic import Field, field_validator

from games.specs import Options


class Placement(Options):
    """The settings that say where a job runs. docs/scaling.md explains each key."""

    workers: int = Field(1, ge=1, le=1024)
    ray_address: str | None = Field(None, min_length=1)
    worker_cpus: int | None = Field(None, ge=1)
    worker_gpus: float | None = Field(None, ge=0)
    """None is an equal share of the GPUs if there is a model to run on them."""

    @field_validator("worker_gpus")
    @classmethod
    def _is_whole_or_a_share(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus % 1:
            raise ValueError("must be a whole number, or a share of one GPU")
        return gpus

    @property
    def uses_workers(self) -> bool:
        return self.workers > 1 or self.ray_address is not None


@dataclass(frozen=True, slots=True)
class GpuNeeds:
    """What a job would do with GPUs."""

    actors: int
    wanted: bool = False
    """Whether its actors run a model that would take a GPU."""
    whole: bool = False
    """Whether some of them are learners, which cannot share one."""
    drivers: int | None = None
    """The number of the GPU that the driver's own model is on."""
    driver_is_busy: bool = False
    """Whether the driver plays or learns there, and does not only keep a copy."""
