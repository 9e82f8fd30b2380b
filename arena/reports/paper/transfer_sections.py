"""Transfer studies as a section of a report: what was trained, against what was tested."""

from collections.abc import Sequence

from arena.reports.boards import Row
from arena.reports.paper import figures
from arena.reports.paper.contents import Chart, Section, Table, flat
from arena.reports.transfer import difference_tables, task_names

_CAPTION = (
    "The trained model's score less its base model's: a mean return, or a share of right answers. "
    "A star marks a 95% interval that leaves out 0, with no correction for the number of cells."
)


def transfer_section(rows: Sequence[Row]) -> Section:
    trained = figures.labels((row["group"] for row in rows), 40)
    tasks = task_names(rows)
    labels = figures.labels(tasks.values(), 28)
    tested = {task: labels[name] for task, name in tasks.items()}
    cells = {(trained[r["group"]], tested[r["task"]]): r["trained"] - r["base"] for r in rows}
    stars = {
        (trained[row["group"]], tested[row["task"]])
        for row in rows
        if row["interval"] and row["interval"][0] * row["interval"][1] > 0
    }
    reach = max(map(abs, cells.values())) or 1
    figure = figures.matrix(
        list(trained.values()), cells, "Gain", (-reach, reach), list(tested.values()), stars
    )
    figure.axes[0].set(xlabel="Tested on", ylabel="Trained on")
    data = [
        flat({"difference_interval" if key == "interval" else key: v for key, v in row.items()})
        for row in rows
    ]
    tables = [
        Table(f"transfer {group}", text, [row for row in data if row["group"] == group])
        for group, text in zip(trained, difference_tables(rows), strict=True)
    ]
    return Section("Transfer", charts=[Chart("transfer", figure, _CAPTION)], tables=tables)
