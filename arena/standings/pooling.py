"""Gathers the matches of several runs, keeping apart games and agents that share only a name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.panels.settings import MOST_PLACES, member_name
from arena.jobs.schedule import TABLE_STREAMS
from arena.standings.completion import import_status, tournament_status
from arena.standings.copies import without_copies
from arena.standings.game_names import shown_name
from arena.standings.results import TableDeal, open_deals, table_deal, whole_deals
from arena.standings.same_agents import label_agents
from arena.store import open_run
from arena.store.reader import Summary
from arena.store.served_models import Served, change_notes, served_models
from arena.store.taught import taught_note
from games import GameInfo, InputError
from ratings import Result

_STATUSES = {"tournament": tournament_status, "import": import_status}


@dataclass(slots=True)
class Played:
    """One game's matches, and those of them that count."""

    stored: list[Summary] = field(default_factory=list)
    rated: list[Summary] = field(default_factory=list)
    open_by_run: list[dict[TableDeal, list[Result]]] = field(default_factory=list)
    """Each run's `open_deals`."""

    def open_results(self) -> list[Result]:
        """The seatings of the open deals, but not those that a copy of their run has too."""
        if not any(self.open_by_run):
            return []
        counted = set(map(table_deal, self.rated))
        ended = Counter((table_deal(m), m.rotation) for m in self.stored if m.outcome != "void")
        played_twice = {table for ((*_, table), _), times in ended.items() if times > 1}
        results = []
        for deals in self.open_by_run:
            for place, seatings in deals.items():
                if place not in counted or place[-1] in played_twice:
                    results += seatings
            counted |= deals.keys()
        return results


@dataclass(frozen=True, slots=True)
class _Limits:
    """A tournament's limits, and the ways in which its matches of one game ended."""

    max_turns: int | None
    retries: int
    outcomes: set[str]

    def fits(self, other: "_Limits") -> bool:
        """Whether the two can be pooled: a limit in which they differ ended no match."""
        outcomes = self.outcomes | other.outcomes
        same_length = self.max_turns == other.max_turns or "truncated" not in outcomes
        return same_length and (self.retries == other.retries or "forfeit" not in outcomes)


def pool(
    folders: Sequence[str | Path], same: Iterable[str] = ()
) -> tuple[dict[str, tuple[GameInfo, Played]], list[str]]:
    """Each game's matches under a label, and notes on what was kept apart.

    `same` says which agents are one although they differ: see `label_agents`.
    """
    if not folders:
        raise InputError("a leaderboard needs at least one run")
    pooled: dict[str, tuple[GameInfo, Played]] = {}
    versions: dict[str, list[Any]] = defaultdict(list)
    identities = {}
    for folder in {Path(folder).resolve(): str(folder) for folder in folders}.values():
        with open_run(folder) as run:
            identities[folder] = run.agents()
    labels, notes = label_agents(identities, [same] if isinstance(same, str) else same)
    served: dict[str, Served] = defaultdict(dict)
    limits: dict[str, list[_Limits]] = defaultdict(list)
    for folder in identities:
        renamed = {name: label for name, label in labels[folder].items() if label != name}
        with open_run(folder) as run:
            by_game = defaultdict(list)
            for match in run.summaries():
                if match.rated:
                    by_game[match.game].append(match)
            games, agents, settings = run.games(), run.agents(), run.settings()
            is_tournament = settings.get("command") == "tournament"
            status_of = _STATUSES.get(settings.get("command", ""))
            if status_of and (status := status_of(run)).has_unplayed:
                notes.append(status.unfinished_note(folder))
            if taught := taught_note(run):
                notes.append(f"{folder}: {taught}")
            for name, models in served_models(run).items():
                _add_served(served[_relabelled(name, renamed)], models)
        if settings.get("command") == "diagnose":
            notes.append(f"{folder} is a diagnosis, whose matches are never rated.")
            continue
        if not (paired := settings.get("paired", True)):
            notes.append(
                "These deals were not played from every seat, so any advantage of moving "
                "first counts for whoever had it."
            )
        shares_streams = not (settings.get(TABLE_STREAMS) or settings.get("suite"))
        if is_tournament and len(agents) > 2 and shares_streams:
            notes.append(
                f"{folder} was begun by an earlier release, whose tables share their samples, "
                "so equal agents may seem to differ. A new run does not have this fault."
            )
        for spec, game in games.items():
            label = shown = shown_name(spec)
            if _variant(versions[shown], game.version):
                label = f"{shown} (version {game.version})"
                notes.append(f"{folder} played another version of {shown}, listed as {label}.")
            matches = [_rename(m, renamed) for m in by_game[spec]] if renamed else by_game[spec]
            if is_tournament:
                outcomes: set[str] = {match.outcome for match in matches}
                own_limits = _Limits(settings["max_turns"], settings["retries"], outcomes)
                if not all(own_limits.fits(other) for other in limits[label]):
                    label += f" (max_turns={own_limits.max_turns}, retries={own_limits.retries})"
                    notes.append(
                        f"{folder} played {shown} under other limits, which decided some matches. "
                        f"It is listed as {label}."
                    )
                limits[label].append(own_limits)
            _, played = pooled.setdefault(label, (game, Played()))
            own = without_copies(matches, played.stored)
            if copies := len(matches) - len(own):
                notes.append(
                    f"{copies:,} matches of {label} in {folder} are also in an earlier run of "
                    "this list, and count once."
                )
            played.stored += own
            finished = whole_deals(matches, paired)
            played.rated += without_copies(finished, played.rated)
            run_seed = settings["seed"] if is_tournament else None
            played.open_by_run.append(open_deals(matches, finished, run_seed, paired))
    for agent, models in served.items():
        notes += change_notes(agent, models)
    return pooled, list(dict.fromkeys(notes))


def _relabelled(answerer: str, renamed: dict[str, str]) -> str:
    """The label of an agent, or of a member of a panel."""
    for panel, label in renamed.items():
        for number in range(MOST_PLACES):
            if answerer == member_name(panel, number):
                return member_name(label, number)
    return renamed.get(answerer, answerer)


def _add_served(total: Served, more: Served) -> None:
    for key, values in more.items():
        total[key] = list(dict.fromkeys([*total.get(key, []), *values]))


def _variant(seen: list[Any], value: Any) -> int:
    """The number of `value` among those `seen`, from 0. A new one is added to them."""
    if value not in seen:
        seen.append(value)
    return seen.index(value)


def _rename(match: Summary, names: dict[str, str]) -> Summary:
    return match._replace(table=tuple(names.get(name, name) for name in match.table))
