"""Curves of one or more runs, and what a run has learned."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st

from arena.reports.run_groups import (
    Metrics,
    Parent,
    RunGroup,
    Spread,
    differing,
    from_first_parent,
    group_runs,
    metric_title,
    parents,
    shared_steps,
    short_seed_notes,
)
from arena.reports.status import is_running
from arena.reports.training_warnings import problems
from arena.standings.game_names import with_shown_names
from arena.store import Run, open_run
from arena.viewer import address, charts, evolution, run_list, run_page, strategy
from arena.viewer.markup import Content, Node, el, label, short_labels
from arena.viewer.parts import section, table
from arena.viewer.surface import draw
from games import InputError

_FIRST = ("exploitability", "evaluation return", "return", "entropy")
_SHOWN_AT_ONCE = 4
_LEGEND_WIDTH = 36


def show(run: Run, runs: Mapping[str, Path]) -> None:
    evolved = run.settings().get("command") == "evolve"
    shown = st.session_state["run shown"]
    if not run.metrics() and not evolved:
        st.info("This run has no curves. `selfplay train` and `selfplay evolve` record them.")
        return
    if evolved:
        evolution.show_summary(run)
    settings = _settings_of(runs)
    chosen = [shown, *_choose_others(shown, runs, settings)]
    metrics: dict[str, Metrics] = {}
    states = {}
    for name in chosen:
        with open_run(runs[name]) as opened:
            metrics[name] = with_shown_names(opened.metrics(), opened.games())
            found = run_page.current_status(opened)
            states[name] = f"{found.state(is_running(opened.folder))}: {found.count()}"
    drawn = [name for name in chosen if metrics[name]]
    began = {child: own for child, own in parents(settings, runs).items() if child in chosen}
    # Named by its settings, a run would have its parent's name, and the parent would not.
    by_settings = not any(parent.run in drawn for parent in began.values())
    groups = group_runs({name: settings[name] for name in drawn}, _LEGEND_WIDTH * by_settings)
    unit, placed = "Generation" if evolved else "Step", from_first_parent(metrics, began)
    titles = run_list.titles(runs, _LEGEND_WIDTH)
    draw(
        "about the curves",
        (_parent(child, parent, chosen) for child, parent in began.items()),
        _other_seeds(chosen, settings),
        (el("p.notice", note) for note in short_seed_notes(groups, placed, unit)),
        (el("p.notice", f"{titles[n]} has no curves.") for n in chosen[1:] if n not in drawn),
        (_warnings(metrics[name], titles[name] if chosen[1:] else "This run") for name in drawn),
        _differences(groups, settings, states, titles) if drawn[1:] else None,
    )
    curves = _charts(groups, placed, unit)
    _in_pairs(curves[:_SHOWN_AT_ONCE])
    if rest := curves[_SHOWN_AT_ONCE:]:
        # Drawn only when opened: each chart takes a browser a tenth of a second.
        more = st.expander("More curves", key="more curves", on_change="rerun")
        with more:
            _in_pairs(rest if more.open else [])
    evolution.show(run)
    strategy.show(run)


def _in_pairs(drawn: list[charts.Chart]) -> None:
    for start in range(0, len(drawn), 2):
        for column, chart in zip(st.columns(2, gap="large"), drawn[start:], strict=False):
            column.vega_lite_chart(chart)


def _settings_of(runs: Mapping[str, Path]) -> dict[str, dict[str, Any]]:
    """The settings of each run that can be read: a damaged one spoils only its own pages."""
    found = {}
    for name, folder in runs.items():
        with suppress(InputError, sqlite3.Error), open_run(folder) as run:
            found[name] = with_shown_names(run.settings(), run.games())
    return found


def _choose_others(
    shown: str, runs: Mapping[str, Path], settings: Mapping[str, dict[str, Any]]
) -> list[str]:
    """Offers the runs of the same command, since only their steps mean the same."""
    chosen = list(dict.fromkeys(st.query_params.get_all("compare")))
    if unknown := [name for name in chosen if name not in runs or name == shown]:
        raise address.BadLink(f"There is no other run {label(unknown[0])} here.")
    command = settings[shown].get("command")
    alike = [name for name, own in settings.items() if own.get("command", command) == command]
    if offered := [name for name in runs if name in (*alike, *chosen) and name != shown]:
        address.set_widget("compare", chosen)
        st.multiselect(
            "Overlay other runs",
            offered,
            format_func=run_list.titles(runs, _LEGEND_WIDTH).__getitem__,
            key="compare",
            width=740,
            placeholder="None",
            on_change=address.on_change("compare", lambda runs: address.update(compare=runs)),
        )
    return chosen


def _parent(child: str, parent: Parent, chosen: list[str]) -> Node:
    after: Content = " Its steps are counted on from there."
    if parent.run not in chosen:
        after = [" ", address.link("training", "Draw both", compare=[*chosen[1:], parent.run])]
    return el("p", parent.note(child), after)


def _other_seeds(chosen: list[str], settings: Mapping[str, dict[str, Any]]) -> Node | None:
    groups = group_runs(
        {name: settings[name] for name in chosen if name in settings} | {**settings}
    )
    related = [name for group in groups if set(group.runs) & set(chosen) for name in group.runs]
    if not (missing := [name for name in related if name not in chosen]):
        return None
    text = f"Add the runs that differ only in seed ({len(missing)}), as a mean and a range"
    return el("p", address.link("training", text, compare=[*chosen[1:], *missing]))


def _warnings(metrics: Metrics, run: str) -> Iterator[Node]:
    """What the terminal warned of, with the first and the last step at which it held."""
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for name, curve in metrics.items():
        for step, value in curve.items():
            by_step[step][name] = value
    steps = defaultdict(list)
    for step in by_step:
        for problem in problems(by_step, step):
            steps[problem].append(step)
    for problem, when in steps.items():
        latest = f" This last held at step {max(when)}." * (len(when) > 1)
        yield el(".failed", el("b", f"{run}: "), f"at step {min(when)} {problem}{latest}")


def _differences(
    groups: list[RunGroup],
    settings: Mapping[str, dict[str, Any]],
    states: Mapping[str, str],
    titles: Mapping[str, str],
) -> Node:
    own = differing([settings[g.runs[0]] | {"seed": ", ".join(map(str, g.seeds))} for g in groups])

    def runs(group: RunGroup) -> Content:
        return [el("", titles[name], el("small.muted.below", states[name])) for name in group.runs]

    rows: list[list[Content]] = [["Runs", *map(runs, groups)]]
    rows += [[label(key), *(el(".wraps", each[key]) for each in own)] for key in own[0]]
    about = None if own[0] or len(groups) == 1 else "Their settings are the same."
    if any(len(group.runs) > 1 for group in groups):
        about = "Runs that differ only in seed are drawn as their mean, with their range as a band."
    header = ["", *_legend(groups).values()]
    return section("How the runs differ", table(header, rows, ".tight.tall"), about=about)


def _legend(groups: list[RunGroup]) -> dict[str, str]:
    return short_labels(tuple(group.name for group in groups), _LEGEND_WIDTH)


def _charts(
    groups: list[RunGroup], metrics: Mapping[str, Metrics], x_title: str
) -> list[charts.Chart]:
    """A chart for each family of metrics: `return/first` and `return/second` share one."""
    families: dict[str, list[charts.Curve]] = defaultdict(list)
    skills, legend = [], _legend(groups)
    for group in groups:
        curves = {name: shared_steps(curve) for name, curve in group.curves(metrics).items()}
        if "trueskill/mu" in curves:
            skills.append(charts.Curve(legend[group.name], "", _skill_band(curves)))
        for name, curve in curves.items():
            family, _, series = name.partition("/")
            if family != "trueskill":
                families[family].append(charts.Curve(legend[group.name], series, curve))
    order = [family for family in dict.fromkeys([*_FIRST, *families]) if family in families]
    titled = [(metric_title(label(family)), families[family]) for family in order]
    if skills:
        titled.insert(1, ("Checkpoint rating (TrueSkill ± 2 sigma)", skills))
    return [charts.curves(title, lines, list(legend.values()), x_title) for title, lines in titled]


def _skill_band(curves: Mapping[str, dict[int, Spread]]) -> dict[int, Spread]:
    band = {}
    for step, mu in curves["trueskill/mu"].items():
        sigma = curves.get("trueskill/sigma", {}).get(step)
        margin = 2 * sigma.mean if sigma else 0.0
        band[step] = mu._replace(low=mu.low - margin, high=mu.high + margin)
    return band
