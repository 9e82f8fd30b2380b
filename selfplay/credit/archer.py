"""ArCHer's critic: values of turns that are fitted by temporal differences, from a buffer."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from selfplay.credit.estimators import Estimates, Estimator, StateReader
from selfplay.credit.trajectories import Batch, Trajectory

_MOST_SWEEPS, _RIDGE = 50, 1e-4

Vector = NDArray[np.float64]
Situation = tuple[str, str, str]
"""A game, a role, and the text that the seat was shown."""
Action = tuple[Situation, str | None]
"""With the move that was played there; None for a refused reply."""
Transition = tuple[Action, float, Situation | None]
"""With its reward, and the seat's next situation unless the match ended."""


class Archer(Estimator):
    """A turn's advantage is Q(situation, move) less V(situation).

    Q is fitted to the reward plus the V of the seat's next turn, on all of the last `buffer_steps`
    steps. V is fitted to the Q of the moves of the newest step that met the situation. That makes
    both the values of the present policy, although older ones played most of the buffer.
    """

    gamma: float = Field(1.0, ge=0, le=1)
    buffer_steps: int = Field(4, ge=1, le=100)

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        by_trajectory, newest = (
            list(map(_transitions, batch)),
            defaultdict[Transition, float](float),
        )
        for played, own in zip(batch, by_trajectory, strict=True):
            for transition, weight in zip(own, played.turn_weights, strict=True):
                newest[transition] += weight
        buffer = [*self.state.get("buffer", ()), list(newest.items())][-self.buffer_steps :]
        self.state["buffer"] = buffer
        q, v = self._fit(buffer, policy) if newest else ({}, {})
        return [[q[action] - v[action[0]] for action, _, _ in own] for own in by_trajectory]

    def _fit(
        self, buffer: Sequence[Sequence[tuple[Transition, float]]], policy: StateReader
    ) -> tuple[dict[Action, float], dict[Situation, float]]:
        lately: dict[Situation, list[tuple[Action, float]]] = {}
        for step in buffer:
            met = defaultdict(list)
            for (action, _, _), count in step:
                met[action[0]].append((action, count))
            lately |= met
        seen = [entry for step in buffer for entry in step]
        chosen = [entry for own in lately.values() for entry in own]
        fit_q = _regression(policy, [(action, count) for (action, _, _), count in seen])
        fit_v = _regression(policy, [((action[0], ""), count) for action, count in chosen])

        v = dict.fromkeys(lately, 0.0)
        for _ in range(_MOST_SWEEPS):  # Each carries the rewards one turn further back.
            q = fit_q([r + (self.gamma * v[after] if after else 0) for (_, r, after), _ in seen])
            before, fitted = v, fit_v([q[action] for action, _ in chosen])
            v = {situation: value for (situation, _), value in fitted.items()}
            if max(abs(v[situation] - before[situation]) for situation in v) < 1e-4:
                break
        return q, v


def _transitions(played: Trajectory) -> list[Transition]:
    situations = [(played.game, played.role, turn.observation) for turn in played.turns]
    steps = zip(situations, played.turns, played.rewards, [*situations[1:], None], strict=False)
    return [((situation, turn.move), reward, after) for situation, turn, reward, after in steps]


def _regression(
    policy: StateReader, samples: Sequence[tuple[Action, float]]
) -> Callable[[Sequence[float]], dict[Action, float]]:
    """Ridge regression on the model's last layer: from the samples' targets to fitted values."""
    places = {action: at for at, action in enumerate(dict.fromkeys(a for a, _ in samples))}
    rows, counts = [places[action] for action, _ in samples], np.array([n for _, n in samples])
    shares = np.bincount(rows, counts) / counts.sum()
    features, roots = _features(policy, list(places)), np.sqrt(shares)
    # Nearly all of a state is the same for every prompt, so the ridge is relative to the rest.
    centred = (features - shares @ features) * roots[:, None]
    is_wide = len(centred) < centred.shape[1]  # Either product has the same eigenvalues.
    strengths, basis = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    damped = strengths + _RIDGE * strengths.sum() + 1e-12
    basis, kept = (basis, strengths / damped) if is_wide else (centred @ basis, 1 / damped)

    def fit(targets: Sequence[float]) -> dict[Action, float]:
        means = np.bincount(rows, counts * targets) / counts.sum() / shares
        overall = shares @ means
        fitted = overall + basis @ (kept * ((roots * (means - overall)) @ basis)) / roots
        return dict(zip(places, fitted.tolist(), strict=True))

    return fit


def _features(policy: StateReader, actions: Sequence[Action]) -> Vector:
    """The model's state after it has read each. An empty move stands for the situation alone."""
    by_adapter, found = defaultdict(list), dict[Action, Any]()
    for action in actions:
        by_adapter[policy.adapter_for(action[0][1])].append(action)
    for adapter, own in by_adapter.items():
        states = policy.states(
            adapter, [(policy.prompt(_text(policy, action)), ()) for action in own]
        )
        found.update(zip(own, states, strict=True))
    return np.stack([found[action][0].cpu().double().numpy() for action in actions])


def _text(policy: StateReader, action: Action) -> str:
    (game, _, observation), move = action
    ending = "" if move == "" else f"\nYour move: {move or 'none'}."
    return policy.with_rules(game, observation + ending)
