"""The curves of training and evolution, with runs that differ only in seed drawn as one."""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from arena.reports.arms import RESULTS, contrast_table, contrasts
from arena.reports.boards import Row, TextTable
from arena.reports.paper import figures
from arena.reports.paper.contents import Chart, Section, StoredRun, Table
from arena.reports.run_groups import (
    RunGroup,
    Spread,
    from_first_parent,
    group_runs,
    metric_title,
    parents,
    shared_steps,
    short_seed_notes,
)
from games.errors import unknown

_MAIN_METRICS = (*RESULTS, "return", "entropy", "invalid rate")
_LABEL_WIDTH = 60

Curve = Mapping[int, Spread]


def choose_metrics(runs: Sequence[StoredRun], wanted: Sequence[str]) -> list[str]:
    """The metrics that are named, or else the main ones. `return` names each `return/...` too."""
    recorded = sorted({metric for run in runs for metric in run.metrics})
    chosen = []
    for name in wanted or _MAIN_METRICS:
        fitting = [metric for metric in recorded if name in (metric, metric.partition("/")[0])]
        if wanted and not fitting:
            raise unknown("metric", name, recorded)
        chosen += fitting
    return list(dict.fromkeys(chosen))


def curve_sections(runs: Sequence[StoredRun], metrics: Sequence[str]) -> Iterator[Section]:
    """A section for training and one for evolution, whose steps are not alike."""
    for command, title, unit in (
        ("train", "Training", "Step"),
        ("evolve", "Evolution", "Generation"),
    ):
        if own := [run for run in runs if run.command == command]:
            yield _section(title, unit, own, metrics)


def _section(title: str, unit: str, runs: Sequence[StoredRun], metrics: Sequence[str]) -> Section:
    settings = {run.name: run.settings for run in runs}
    began = parents(settings, {run.name: Path(run.name) for run in runs})
    measured = from_first_parent({run.name: run.metrics for run in runs}, began)
    groups = group_runs(settings, 0 if began else _LABEL_WIDTH)
    labels = figures.labels([group.name for group in groups], _LABEL_WIDTH)
    spreads = {g.name: g.curves(measured) for g in groups}
    curves = {
        name: {metric: shared_steps(curve) for metric, curve in own.items()}
        for name, own in spreads.items()
    }
    # Teachers are among the settings, so all the runs of a group have the same.
    by_name = {run.name: run for run in runs}
    taught = {group.name: note for group in groups if (note := by_name[group.runs[0]].taught)}
    notes = {name: f"{labels[name]}: {note}" for name, note in taught.items()}
    lineage = [parent.note(child) for child, parent in began.items()]
    section = Section(title, [*notes.values(), *lineage, *short_seed_notes(groups, measured, unit)])
    last_values, prefix = [], "" if unit == "Step" else f"{title} "
    for metric, y_title in figures.labels(metrics, _LABEL_WIDTH).items():
        drawn = {name: own[metric] for name, own in curves.items() if metric in own}
        if not drawn:
            continue
        lines = {_legend(labels[n], curve, n in taught): curve for n, curve in drawn.items()}
        looks = [list(curves).index(name) for name in drawn]
        caption = f"{metric_title(metric)}."
        if any(_last(curve)[1].seeds > 1 for curve in drawn.values()):
            caption += (
                " A line is the mean over seeds, and its band spans the lowest to the highest."
            )
        caption = " ".join([caption, *(notes[name] for name in drawn if name in notes)])
        figure = figures.curves(lines, looks, unit, metric_title(y_title))
        section.charts.append(Chart(f"{prefix}curve {metric}", figure, caption))
        last_values += [(metric, name, *_last(curve)) for name, curve in drawn.items()]
    if last_values:
        header = ["Metric", "Runs", unit, "Seeds", "Mean [lowest, highest]"]
        shown = {name: label + " (taught)" * (name in taught) for name, label in labels.items()}
        cells = [
            [metric_title(metric), shown[name], str(step), str(spread.seeds), _with_range(spread)]
            for metric, name, step, spread in last_values
        ]
        text = TextTable(f"{title}: the last value of each curve", header, cells)
        data = [_row(*point, taught) for point in last_values]
        section.tables.append(Table(f"{prefix}last values", text, data))
    finished = {run.name: run.metrics for run in runs if run.status.complete}
    tested = [m for m in metrics if m.startswith(RESULTS)] or metrics
    if rows := contrasts(groups, finished, tested):
        named = [row | {key: labels[row[key]] for key in ("arm", "other")} for row in rows]
        section.tables.append(Table(f"{prefix}arms", contrast_table(named), rows))
    points = [
        _row(metric, name, step, spread, taught)
        for name, own in spreads.items()
        for metric, curve in own.items()
        for step, spread in curve.items()
    ]
    section.tables.append(Table(f"{prefix}curves", TextTable(""), points))
    if groups[0].differences:
        section.tables.append(_differences_table(f"{prefix}settings", groups, labels))
    return section


def _differences_table(name: str, groups: Sequence[RunGroup], labels: Mapping[str, str]) -> Table:
    keys = list(groups[0].differences)
    rows = [[key, *(group.differences[key] for group in groups)] for key in keys]
    text = TextTable("The settings that differ", ["Setting", *labels.values()], rows)
    return Table(name, text, [{"runs": group.name, **group.differences} for group in groups])


def _last(curve: Curve) -> tuple[int, Spread]:
    return max(curve.items())


def _legend(label: str, curve: Curve, is_taught: bool) -> str:
    """A figure may be shown without its caption, so it says itself who was taught."""
    seeds = _last(curve)[1].seeds
    return f"{label} ({seeds} seed{'s' * (seeds > 1)}{', taught' * is_taught})"


def _with_range(spread: Spread) -> str:
    bounds = f" [{spread.low:z.3f}, {spread.high:z.3f}]" if spread.seeds > 1 else ""
    return f"{spread.mean:z.3f}{bounds}"


def _row(metric: str, runs: str, step: int, spread: Spread, taught: Container[str]) -> Row:
    place = {"metric": metric, "runs": runs, "step": step}
    return place | spread._asdict() | {"taught": runs in taught}
