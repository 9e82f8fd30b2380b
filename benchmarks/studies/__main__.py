"""Runs the arms of a study, and prints their figures as a Markdown table.

    python -m benchmarks.studies hiper                       every arm, on the study's seeds
    python -m benchmarks.studies hiper turn_gae --seeds 0
    python -m benchmarks.studies hiper --seeds --results benchmarks/studies/results.jsonl

The last line only prints the manual's results. A cell has the seeds' mean and half their range.
"""

import argparse
import json
import logging
import time
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.studies import cooperation, systems
from benchmarks.studies.shared import RUNS

STUDIES = cooperation.STUDIES | systems.STUDIES


def measure(name, arm, seed, results):
    study, started = STUDIES[name], time.process_time()
    figures = study.measure(RUNS / name / arm / f"seed-{seed}", seed, **study.arms[arm])
    figures["CPU minutes"] = (time.process_time() - started) / 60
    line = {"study": name, "arm": arm, "seed": seed} | {k: round(v, 3) for k, v in figures.items()}
    results.parent.mkdir(parents=True, exist_ok=True)
    with results.open("a") as file:
        file.write(json.dumps(line) + "\n")


def print_table(name, results):
    lines = map(json.loads, results.read_text().splitlines())
    newest = {(line["arm"], line["seed"]): line for line in lines if line["study"] == name}
    columns = list({key: None for line in newest.values() for key in line})[3:]
    print(f"| | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for arm in STUDIES[name].arms:
        if own := [line for (each, _), line in newest.items() if each == arm]:
            cells = ([line[key] for line in own if key in line] for key in columns)
            print(f"| {arm} | {' | '.join(map(_cell, cells))} |")


def _cell(values):
    spread = f" ±{(max(values) - min(values)) / 2:.2f}" if len(values) > 1 else ""
    return f"{fmean(values):z.2f}{spread}" if values else ""


def main(given=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("arms", nargs="*", help="by default all")
    parser.add_argument("--seeds", type=int, nargs="*")
    parser.add_argument("--results", type=Path, default=RUNS / "results.jsonl")
    arguments = parser.parse_args(given)
    study = STUDIES[arguments.study]
    if strangers := [arm for arm in arguments.arms if arm not in study.arms]:
        parser.error(f"{strangers[0]!r} is none of {', '.join(study.arms)}")
    logging.getLogger("selfplay").setLevel(logging.ERROR)
    seeds = study.seeds if arguments.seeds is None else arguments.seeds
    for arm, seed in product(arguments.arms or study.arms, seeds):
        measure(arguments.study, arm, seed, arguments.results)
    print_table(arguments.study, arguments.results)


if __name__ == "__main__":
    main()
