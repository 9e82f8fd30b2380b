"""Where a job runs. That is no part of its identity, so a run may continue somewhere else."""

from pydantic import Field, field_validator

from games.specs import Options


class Placement(Options):
    """The settings that say where a job runs. docs/scaling.md explains each key."""

    workers: int = Field(1, ge=1, le=1024)
    ray_address: str | None = Field(None, min_length=1)
    worker_cpus: int | None = Field(None, ge=1)
    worker_gpus: float = Field(0, ge=0)

    @field_validator("worker_gpus")
    @classmethod
    def _is_whole_or_a_share(cls, gpus: float) -> float:
        if gpus > 1 and gpus % 1:
            raise ValueError("must be a whole number, or a share of one GPU")
        return gpus

    @property
    def uses_workers(self) -> bool:
        return self.workers > 1 or self.ray_address is not None
