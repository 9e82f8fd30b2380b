"""Copies a run's metrics to Weights & Biases or MLflow.

Nothing leaves the machine unless the tracker's own environment variables name a server.
"""

import json
import logging
import os
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from arena.store import open_run
from arena.store.redaction import without_secrets
from games import InputError
from games.errors import unknown
from selfplay.parts import Metrics

_PROJECT = "selfplay-arena"
_log = logging.getLogger("selfplay")


class Tracker(Protocol):
    """One run in a tracker. It continues the run `known_id` if it has that, or begins another."""

    id: str

    def __init__(self, folder: Path, settings: Mapping[str, Any], known_id: str | None) -> None: ...

    def log(self, step: int, metrics: Metrics) -> None: ...

    def close(self, failed: bool) -> None: ...


class WandB:
    """A run in Weights & Biases. It stays in the run's folder unless `WANDB_MODE` is `online`."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], known_id: str | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self.id = known_id or secrets.token_hex(8)
        mode: Any = os.environ.get("WANDB_MODE") or "offline"
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            dir=folder,
            id=self.id,
            name=str(folder),
            config=dict(settings),
            allow_val_change=True,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            # Only settings and metrics: no terminal output, code, or survey of the machine.
            settings=wandb.Settings(
                quiet=True,
                console="off",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )

    def log(self, step: int, metrics: Metrics) -> None:
        self._run.log(dict(metrics), step=step, commit=True)

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))


class MLflow:
    """A run in MLflow: in `./mlflow.db`, or wherever `MLFLOW_TRACKING_URI` says."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], known_id: str | None) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow
        from mlflow.entities import Param

        self._client = client = mlflow.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        # The run may have been tracked in another store before.
        if known_id and client.search_runs([experiment], f"attributes.run_id = '{known_id}'"):
            self.id = known_id
            client.update_run(self.id, status="RUNNING")
        else:
            self.id = client.create_run(experiment, run_name=str(folder)).info.run_id
            fixed = [Param(key, str(value)) for key, value in settings.items() if key != "steps"]
            client.log_batch(self.id, params=fixed)
        client.set_tag(self.id, "steps", settings["steps"])  # It may rise, and a parameter cannot.

    def log(self, step: int, metrics: Metrics) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        batch = [Metric(_mlflow_name(name), value, now, step) for name, value in metrics.items()]
        self._client.log_batch(self.id, metrics=batch)

    def close(self, failed: bool) -> None:
        self._client.set_terminated(self.id, "FAILED" if failed else "FINISHED")


TRACKERS: dict[str, type[Tracker]] = {"wandb": WandB, "mlflow": MLflow}
"""Each name is also that of the tracker's module, and of the extra that installs it."""


class MetricCopy:
    """Sends a tracker each step of a run once, also the steps from before it was tracked.

    The file `NAME.json` in the run says how far the tracker has got. A tracker that fails is
    dropped with a warning: the run has the metrics, and the next command sends them.
    """

    def __init__(self, name: str, folder: Path, settings: Mapping[str, Any]) -> None:
        if name not in TRACKERS:
            raise unknown("tracker", name, TRACKERS)
        if find_spec(name) is None:
            raise InputError(f"{name} is not installed: pip install 'selfplay-arena[{name}]'")
        self._name, self._folder = name, folder
        self._settings = without_secrets(dict(settings))
        self._file = folder / f"{name}.json"
        self._tracker: Tracker | None = None
        self._sent, self._has_failed = -1, False

    def record(self, step: int, metrics: Metrics) -> None:
        """Send a step that the run has stored, and any before it that the tracker lacks."""
        if self._has_failed:
            return
        with self._survived():
            tracker = self._tracker or self._open()
            steps = {step: metrics} if step <= self._sent + 1 else self._stored_steps()
            for at in sorted(at for at in steps if self._sent < at <= step):
                tracker.log(at, steps[at])
                self._sent = at
                self._file.write_text(json.dumps({"id": tracker.id, "step": at}), encoding="utf-8")

    def close(self, failed: bool) -> None:
        if not failed and self._tracker is None:  # The run had finished before.
            self.record(*max(self._stored_steps().items()))
        if self._tracker:
            with self._survived():
                self._tracker.close(failed or self._has_failed)

    def _open(self) -> Tracker:
        known_id, sent = None, -1
        with suppress(OSError, ValueError, LookupError, TypeError):
            earlier = json.loads(self._file.read_text(encoding="utf-8"))
            if re.fullmatch("[0-9a-f]+", earlier["id"]):
                known_id, sent = earlier["id"], int(earlier["step"])
        self._tracker = TRACKERS[self._name](self._folder, self._settings, known_id)
        self._sent = sent if self._tracker.id == known_id else -1
        return self._tracker

    def _stored_steps(self) -> dict[int, Metrics]:
        steps: dict[int, Metrics] = defaultdict(dict)
        with open_run(self._folder) as run:
            for name, curve in run.metrics().items():
                for step, value in curve.items():
                    steps[step][name] = float("nan") if value is None else value
        return steps

    @contextmanager
    def _survived(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each library has errors of its own, and its network's.
            self._has_failed = True
            _log.warning(
                "Warning: %s failed, and is not sent any more steps: %s. The run keeps all its "
                "metrics, and the same command sends those that are missing.",
                self._name,
                error,
            )


def _mlflow_name(metric: str) -> str:
    """MLflow allows few signs in a name, and reads it as a path. A game's spec may hold any."""
    return "/".join(re.sub(r"[^\w \-]", "_", part) for part in metric.split("/", 1))[:250]
