"""Whether experiments differ by more than their seeds do."""

from collections.abc import Iterable, Mapping, Sequence

from arena.reports.boards import Row, TextTable
from arena.reports.run_groups import Metrics, RunGroup
from ratings.seeds import compare_arms

RESULTS = ("exploitability", "evaluation return", "accuracy")
"""The families of metrics that say how good a checkpoint is."""


def contrasts(
    groups: Sequence[RunGroup], metrics: Mapping[str, Metrics], names: Iterable[str]
) -> list[Row]:
    """Each pair of groups, by each metric's last value in the runs that `metrics` has."""
    rows = []
    for name in names:
        arms = {
            group.name: [
                max(c.items())[1] for run in group.runs if (c := _curve(metrics, run, name))
            ]
            for group in groups
        }
        for found in compare_arms(arms):
            seeds = {"seeds": len(arms[found.arm]), "other_seeds": len(arms[found.other])}
            rows.append({"metric": name, **found._asdict(), **seeds})
    return rows


def _curve(metrics: Mapping[str, Metrics], run: str, name: str) -> dict[int, float]:
    return {
        at: value for at, value in metrics.get(run, {}).get(name, {}).items() if value is not None
    }


def contrast_table(rows: Sequence[Row]) -> TextTable:
    header = ["Metric", "Runs", "Less", "Seeds", "Difference", "p", "Beyond the seeds' noise"]
    cells = [
        [
            *(row[key] for key in ("metric", "arm", "other")),
            f"{row['seeds']}, {row['other_seeds']}",
            f"{row['difference']:+z.3f}",
            f"{row['p']:.3f}",
            "yes" if row["p"] < 0.05 else "no",
        ]
        for row in rows
    ]
    note = (
        "Welch's test on the finished runs' last values, corrected by Holm's method for the number "
        "of pairs in a metric. An arm needs two seeds, and with few a real gap may well be missed."
    )
    return TextTable("The arms compared", header, cells, [note])
