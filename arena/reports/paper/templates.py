"""Runs in which the same agents were prompted differently, and whether the ranking survived."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from arena.reports.boards import Row, TextTable
from arena.reports.names import shipped_name
from arena.reports.paper.contents import Section, StoredRun, Table
from arena.store.addresses import without_addresses

_WORDING = ("prompt", "answer", "system")
"""The agent options that word the same request differently."""


def by_template(runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    """The runs in sets within which no agent changes its wording. A lone set has no name."""
    sets: list[list[StoredRun]] = []
    for run in runs:
        fitting = (own for own in sets if not any(_reworded(run, other) for other in own))
        if found := next(fitting, None):
            found.append(run)
        else:
            sets.append([run])
    if len(sets) < 2:
        return {"": sets[0]} if sets else {}
    changed = {name for one, other in combinations(runs, 2) for name in _reworded(one, other)}
    names = [_template_name(own, changed) for own in sets]
    if not all(names) or len(set(names)) < len(names):
        names = [own[0].name for own in sets]
    return dict(zip(names, sets, strict=True))


def template_section(
    sets: Mapping[str, Sequence[StoredRun]],
    leaderboards: Mapping[str, dict[str, Any]],
    labels: Mapping[str, str],
) -> Section:
    """For each game that was ranked under several templates: the ranks, and a verdict."""
    verdicts, tables = [], []
    for game in dict.fromkeys(game for board in leaderboards.values() for game in board["games"]):
        ranked = {
            template: {row["agent"]: row for row in rows}
            for template, board in leaderboards.items()
            if (rows := board["games"].get(game)) and rows[0]["rank"] is not None
        }
        if len(ranked) > 1:
            verdicts.append(f"{game}: {_verdict(list(ranked.values()))}")
            tables.append(_ranks_table(game, ranked, labels))
    verdicts = verdicts or ["No game is ranked under more than one of the templates."]
    return Section("Templates", [*verdicts, *_other_changes(sets)], tables=tables)


def _wording(identity: Mapping[str, Any]) -> list[Any]:
    """That of the agent, and of each of its members if it is a panel."""
    members = map(_wording, identity.get("members", ()))
    return [*(identity.get(key) for key in _WORDING), *members]


def _without_wording(identity: Mapping[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in identity.items() if key not in _WORDING}
    return rest | {"members": [*map(_without_wording, identity.get("members", ()))]}


def _reworded(one: StoredRun, other: StoredRun) -> set[str]:
    shared = one.agents.keys() & other.agents.keys()
    return {name for name in shared if _wording(one.agents[name]) != _wording(other.agents[name])}


def _template_name(runs: Sequence[StoredRun], agents: set[str]) -> str:
    """The name of the shipped template that these agents all use; empty if there is none."""
    identities = [run.agents[name] for run in runs for name in agents & run.agents.keys()]
    used = {shipped_name(identity.get("prompt")) or "" for identity in identities}
    return used.pop() if len(used) == 1 else ""


def _verdict(rankings: Sequence[Mapping[str, Row]]) -> str:
    """Compares each two agents under every template that ranked them together."""
    agents = dict.fromkeys(agent for ranking in rankings for agent in ranking)
    reversals, swaps, pairs, shown = [], [], 0, 0
    for one, other in combinations(agents, 2):
        met = [
            r for r in rankings if one in r and other in r and r[one]["group"] == r[other]["group"]
        ]
        if len(met) < 2:
            continue
        pairs += 1
        ahead, behind = ([_is_ahead(r, a, b) for r in met] for a, b in ((one, other), (other, one)))
        shown += all(ahead) or all(behind)
        if any(ahead) and any(behind):
            reversals.append(f"{one} and {other}")
        elif len({ranking[one]["rank"] < ranking[other]["rank"] for ranking in met}) > 1:
            swaps.append(f"{one} and {other}")
    if not pairs:
        return "no two agents met under more than one template, so the rankings cannot be compared."
    if reversals:
        return (
            "the ranking did not survive. In these pairs, each agent is shown to be ahead under "
            f"one of the templates: {'; '.join(reversals)}."
        )
    evidence = f"{shown} of {pairs} pairs are told apart under every template"
    if swaps:
        return (
            "it is open whether the ranking survived. These pairs change places, but may do so by "
            f"chance: {'; '.join(swaps)}. {evidence}; more deals may tell."
        )
    if not shown:
        return f"it is open whether the ranking survived. The order is the same, but {evidence}."
    return f"the ranking survived. The order is the same, and {evidence}."


def _is_ahead(ranking: Mapping[str, Row], one: str, other: str) -> bool:
    """Whether the leaderboard's own tests show it: by the ranks' intervals, or step by step."""
    upper, lower = ranking[one], ranking[other]
    if upper["rank"] >= lower["rank"]:
        return False
    rows = list(ranking.values())
    between = rows[rows.index(upper) : rows.index(lower)]
    apart = upper["rank_interval"][1] < lower["rank_interval"][0]
    return apart or all(row["ahead_of_next"] for row in between)


def _ranks_table(
    game: str, ranked: Mapping[str, Mapping[str, Row]], labels: Mapping[str, str]
) -> Table:
    agents = dict.fromkeys(agent for ranking in ranked.values() for agent in ranking)
    rows = [[labels[a], *(_rank(ranking.get(a)) for ranking in ranked.values())] for a in agents]
    title = f"{game}: rank under each template, with the ranks that are not ruled out"
    data = [
        {"template": template, "agent": agent, "rank": row["rank"]}
        | dict(zip(("rank_low", "rank_high"), row["rank_interval"], strict=True))
        for template, ranking in ranked.items()
        for agent, row in ranking.items()
    ]
    return Table(f"templates {game}", TextTable(title, ["Agent", *ranked], rows), data)


def _rank(row: Row | None) -> str:
    if row is None:
        return ""
    return "{} [{}, {}]".format(row["rank"], *row["rank_interval"])


def _other_changes(sets: Mapping[str, Sequence[StoredRun]]) -> Iterator[str]:
    """A warning for each agent that changes in more than its wording and its address."""
    identities: dict[str, list[dict[str, Any]]] = {}
    for run in (run for runs in sets.values() for run in runs):
        for name, identity in run.agents.items():
            identities.setdefault(name, []).append(_without_wording(without_addresses(identity)))
    for name, (first, *others) in identities.items():
        keys = {key for own in others for key in own | first if own.get(key) != first.get(key)}
        if changed := ", ".join(sorted(keys)):
            yield f"{name} also differs in {changed}, so the template may not be the cause."
