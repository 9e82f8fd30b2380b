"""How the figures came about: the statement of method, the runs and the agents."""

import platform
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from arena.records import digest
from arena.reports.boards import TextTable
from arena.reports.names import shipped_name
from arena.reports.paper.contents import Section, StoredRun, Table
from arena.store.addresses import without_addresses
from ratings.resampling import FEWEST_DEALS, RESAMPLES

_LIBRARIES = ("selfplay-arena", "open-spiel", "numpy", "scipy", "trueskill", "matplotlib")
_CONDITIONS = ("schedule", "deals", "retries", "max_turns", "model", "steps", "generations")
_LONGEST_OPTION = 60

_RATINGS = (
    "Every deal was played from every seat, and only deals that were finished from every seat are "
    "rated. A forfeit counts as the worst return. A void match, in which a server or an agent's "
    "code failed, is in no value; intervals and ranks allow for any result that it could have "
    "had. Elo is a Bradley-Terry fit, centred on 0, in which a match "
    f"scores from 0 to 1 by its margin. Intervals are 95%, from {RESAMPLES:,} Bayesian bootstrap "
    f"resamples of whole deals, and need {FEWEST_DEALS} deals. Ranks come from a t-test of each "
    "pair, corrected by Holm's method. TrueSkill has its package's defaults, without drift."
)
_CURVES = (
    "Runs whose settings differ only in the seed are drawn as their mean, with the range from the "
    "lowest seed to the highest. That range is no confidence interval. Curves are not smoothed."
)


def method_section(
    runs: Sequence[StoredRun],
    listed_as: Mapping[str, Mapping[str, str]],
    labels: Mapping[str, str],
    command: Sequence[str],
) -> Section:
    """`listed_as` has, for each run that is rated, its agents' names in the leaderboard."""
    paragraphs = [_RATINGS] if labels else []
    if any(run.settings.get("paired") is False for run in runs):
        paragraphs.append("Imported results and guests' matches are rated with one seating each.")
    if any(run.learns for run in runs):
        paragraphs.append(_CURVES)
    if labels and any(run.learns and run.name not in listed_as for run in runs):
        paragraphs.append("The matches of training and evolution are not in the ratings.")
    if any(run.command == "diagnose" for run in runs):
        paragraphs.append("The matches of a diagnosis are never rated.")
    paragraphs += [*unfinished_notes(runs), *taught_notes(runs)]
    games = dict.fromkeys(
        f"{g} (version {v})" for run in runs for g, v in run.game_versions.items()
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    paragraphs += [
        f"Games: {'; '.join(games) or 'none'}.",
        f"This report was made with {libraries} and Python {platform.python_version()}, by:",
    ]
    tables = [_runs_table(runs), *_agents_table(runs, listed_as, labels)]
    return Section("Method", paragraphs, tables=tables, code=shlex.join(command))


def unfinished_notes(runs: Sequence[StoredRun]) -> list[str]:
    return [run.status.unfinished_note(run.name) for run in runs if run.status.complete is False]


def taught_notes(runs: Sequence[StoredRun]) -> list[str]:
    return [f"{run.name}: {run.taught}" for run in runs if run.taught]


def _runs_table(runs: Sequence[StoredRun]) -> Table:
    data = [
        {
            "run": run.name,
            "command": run.command,
            "seed": run.settings.get("seed"),
            "matches": run.matches,
            "settings": _listed({k: run.settings[k] for k in _CONDITIONS if k in run.settings}),
        }
        for run in runs
    ]
    rows = [["" if cell is None else str(cell) for cell in row.values()] for row in data]
    header = ["Run", "Command", "Seed", "Stored matches", "Settings"]
    return Table("runs", TextTable("The runs", header, rows), data)


def _agents_table(
    runs: Sequence[StoredRun], listed_as: Mapping[str, Mapping[str, str]], labels: Mapping[str, str]
) -> Iterator[Table]:
    """Each label's whole name and options. Options that differ by run get a row each."""
    rows = dict.fromkeys(
        (labels[listed], listed, _listed(run.agents[name]), _listed(run.served.get(name, {})))
        for run in runs
        for name, listed in listed_as.get(run.name, {}).items()
        if listed in labels
    )
    if not rows:
        return
    header = ["Label", "Agent", "Options", "Served as"]
    data = [dict(zip(("label", "agent", "options", "served"), row, strict=True)) for row in rows]
    first = 0 if any(label != name for label, name, *_ in rows) else 1
    end = 4 if any(served for *_, served in rows) else 3
    text = TextTable("The agents", header[first:end], [row[first:end] for row in rows])
    yield Table("agents", text, data)


def _listed(options: Mapping[str, Any]) -> str:
    """`key=value, ...`, without servers' addresses, since a report is passed on."""
    shown = without_addresses(dict(options))
    return ", ".join(f"{key}={_as_text(key, value)}" for key, value in shown.items())


def _as_text(key: str, value: Any) -> str:
    """A long value, such as a template, stands as its digest."""
    if isinstance(value, list):  # A panel's members, or the digests of a model's files.
        parts = (_listed(v) if isinstance(v, dict) else _as_text(key, v) for v in value)
        return f"[{'; '.join(parts)}]" if len(value) > 1 else "".join(parts)
    text = (key == "prompt" and shipped_name(value)) or str(value)
    return text if len(text) <= _LONGEST_OPTION or key == "model" else f"digest {digest(text)[:8]}"
