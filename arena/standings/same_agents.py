"""Says which agents of several runs are one: by their names and options, or as the user says."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from arena.store.addresses import are_same, without_addresses
from games import InputError
from games.errors import unknown

Identities = Mapping[str, Mapping[str, Any]]
"""One run's agents by name."""


def label_agents(
    runs: Mapping[str, Identities], same: Iterable[str]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """For each run, the label under which each agent is listed; and notes on those labels.

    Different agents with one name are numbered. Each of `same` then joins some labels: `NAME` all
    that have this name, and `LABEL=OTHER` these two.
    """
    labels: dict[str, dict[str, str]] = {run: {} for run in runs}
    variants: dict[str, list[str]] = defaultdict(list)
    identities: dict[str, Mapping[str, Any]] = {}
    taken = {name for agents in runs.values() for name in agents}
    for run, agents in runs.items():
        for name, identity in agents.items():
            alike = (seen for seen in variants[name] if are_same(identities[seen], identity))
            label = next(alike, None)
            if label is None:
                label = _numbered(name, taken) if variants[name] else name
                variants[name].append(label)
                identities[label] = identity
                taken.add(label)
            labels[run][name] = label
    joined = {label: label for label in identities}
    for claim in same:
        kept, *others = (joined[label] for label in _named_labels(claim, variants, identities))
        joined = {label: kept if now in others else now for label, now in joined.items()}
    notes = []
    for run, own in labels.items():
        for name, label in own.items():
            own[name] = listed = joined[label]
            if listed != label:
                differences = _differences(identities[label], identities[listed])
                notes.append(f"{name} in {run} counts as {listed}, as you said.{differences}")
            elif listed != name:
                differences = _differences(identities[label], identities[name])
                notes.append(
                    f"{name} is another agent in {run}, listed as {listed}.{differences} "
                    "If they are the same, say so with --same."
                )
        _check_distinct(run, own)
    return labels, notes


def _numbered(name: str, taken: set[str]) -> str:
    number = 2
    while f"{name} ({number})" in taken:
        number += 1
    return f"{name} ({number})"


def _named_labels(claim: str, variants: Mapping[str, list[str]], known: Identities) -> list[str]:
    if claim in variants:
        return variants[claim]
    # A name may hold `=` itself, as in `hf:runs/lr=3e-4`.
    splits = [[claim[:at], claim[at + 1 :]] for at, sign in enumerate(claim) if sign == "="]
    for pair in splits:
        if all(label in known for label in pair):
            return pair
    wrong = next(label for label in (splits[0] if splits else [claim]) if label not in variants)
    raise InputError(f"--same takes NAME or NAME=OTHER: {unknown('agent', wrong, known)}")


def _differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    keys = sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))
    if not keys:
        return ""
    if without_addresses(one) == without_addresses(other):
        return " They differ only in their server's address."
    return f" They differ in {', '.join(keys)}."


def _check_distinct(run: str, labels: Mapping[str, str]) -> None:
    names: dict[str, str] = {}
    for name, label in labels.items():
        if names.setdefault(label, name) != name:
            raise InputError(
                f"{names[label]} and {name} are both agents of {run}, so they cannot count as one"
            )
