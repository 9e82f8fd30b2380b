"""Reads some runs, and puts their report together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from arena.reports.diagnosis import ARTEFACT
from arena.reports.folders import runs_in
from arena.reports.paper import figures
from arena.reports.paper.contents import Section, StoredRun
from arena.reports.paper.curve_sections import choose_metrics, curve_sections
from arena.reports.paper.diagnosis_sections import diagnosis_section
from arena.reports.paper.files import PAGE, as_files
from arena.reports.paper.folder import write_folder
from arena.reports.paper.method import method_section, taught_notes, unfinished_notes
from arena.reports.paper.rating_sections import agents_in, rating_sections, suite_section
from arena.reports.paper.templates import by_template, template_section
from arena.reports.paper.transfer_sections import transfer_section
from arena.reports.status import status
from arena.reports.transfer import ARTEFACT as TRANSFER
from arena.standings import leaderboard
from arena.standings.game_names import with_shown_names
from arena.standings.same_agents import label_agents
from arena.store import open_run
from arena.store.selection import Selection
from arena.store.served_models import served_models
from arena.store.taught import taught_note
from games import InputError

_LABEL_WIDTH = 32


@dataclass(frozen=True, slots=True)
class Report:
    """A report that has been written."""

    page: Path
    files: tuple[Path, ...]
    notes: tuple[str, ...]
    """Which runs are unfinished or were taught, and whether the ranking survived a template."""


def report(
    *runs: str | Path,
    out: str | Path,
    metrics: Iterable[str] | str = (),
    same: Iterable[str] | str = (),
) -> Report:
    """Write figures, tables and a page on some runs, or folders of runs, into the folder `out`.

    `metrics` names the curves to draw in place of the main ones. Each of `same`, `NAME` or
    `NAME=OTHER`, says that agents of different runs are one.
    """
    wanted, claims = ([given] if isinstance(given, str) else [*given] for given in (metrics, same))
    stored = [_read(folder) for folder in runs_in(runs)]
    learning = [run for run in stored if run.learns]
    drawn = choose_metrics(learning, wanted)
    rated = _rated(stored)
    _listed_as(rated, claims)  # Refuses a claim that fits no agent.

    sets, boards = by_template(rated), {}
    listed_as: dict[str, dict[str, str]] = {}
    for template, own in sets.items():
        fitting = _fitting_claims(own, claims) if len(sets) > 1 else claims
        boards[template] = leaderboard(*(run.name for run in own), same=fitting)
        listed_as |= _listed_as(own, fitting)
    agents = [agent for board in boards.values() for agent in agents_in(board)]
    transfers = [row for run in stored for row in run.transfer]
    if not (agents or transfers) and not any(
        run.diagnosis or (run.learns and run.metrics) for run in stored
    ):
        raise InputError("there is nothing to report yet: no rated deal, curve or diagnosis")

    command = ["arena", "report", *map(str, runs), "--out", str(out)]
    command += [word for metric in wanted for word in ("--metric", metric)]
    command += [word for claim in claims for word in ("--same", claim)]
    unfinished = unfinished_notes(stored)
    with figures.style():
        labels = figures.labels(agents, _LABEL_WIDTH)
        comparison = [template_section(sets, boards, labels)] if len(sets) > 1 else []
        sections = [Section("Unfinished runs", unfinished)] if unfinished else []
        sections += [*comparison, *curve_sections(learning, drawn)]
        sections += [transfer_section(transfers)] if transfers else []
        for template, board in boards.items():
            sections += [suite_section(board)] if "suites" in board else []
            sections += rating_sections(board, labels, template)
        sections += [diagnosis_section(run.diagnosis) for run in stored if run.diagnosis]
        files = as_files([*sections, method_section(stored, listed_as, labels, command)])
    folder = Path(out).expanduser()
    notes = [*write_folder(files, folder), *unfinished, *taught_notes(stored)]
    notes += [line for own in comparison for line in own.paragraphs]
    return Report(folder / PAGE, tuple(folder / name for name in files), tuple(notes))


def _read(folder: Path) -> StoredRun:
    with open_run(folder) as run:
        shown = partial(with_shown_names, specs=run.games())
        return StoredRun(
            name=str(folder),
            settings=shown(run.settings()),
            agents=shown(run.agents()),
            game_versions=shown({spec: game.version for spec, game in run.games().items()}),
            metrics=shown(run.metrics()),
            matches=run.count(Selection()),
            status=status(run),
            served=served_models(run),
            taught=taught_note(run),
            diagnosis=shown(run.artefacts(ARTEFACT).get(0)),
            transfer=shown(run.artefacts(TRANSFER).get(0, [])),
        )


def _rated(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Every training run calls its checkpoints alike, so they are rated only if it is alone."""
    played = [run for run in runs if run.command not in ("diagnose", "transfer")]
    return played if len(played) == 1 else [run for run in played if not run.learns]


def _listed_as(runs: Sequence[StoredRun], claims: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each run, the names that its agents have in the leaderboard of these runs."""
    return label_agents({run.name: run.agents for run in runs}, claims)[0]


def _fitting_claims(runs: Sequence[StoredRun], claims: Sequence[str]) -> list[str]:
    """Those of the `same` claims whose agents are in these runs."""
    fitting = []
    for claim in claims:
        with suppress(InputError):
            _listed_as(runs, [claim])
            fitting.append(claim)
    return fitting
