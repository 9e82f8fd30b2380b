"""A transfer study's differences, and what each model replied to each question."""

from collections.abc import Iterator

import streamlit as st

from arena.reports.transfer import ARTEFACT, Answers, answers, difference_tables
from arena.store import Run
from arena.viewer import address, live
from arena.viewer.markup import Content, el
from arena.viewer.parts import folded, name, notes, section, table, text_block
from arena.viewer.surface import draw


def show(run: Run) -> None:
    live.follow(run.folder)
    found = list(difference_tables(run.artefacts(ARTEFACT).get(0, [])))
    given = live.remembered(run, "answers", "Reading the replies", lambda: answers(run))
    if not (found or given):
        st.info(
            "Nothing yet. `selfplay transfer --out` and training with `questions` fill this page."
        )
        return
    draw("transfer", (section(t.title, table(t.header, t.rows), notes(t.notes)) for t in found))
    if not given:
        return
    file = address.choice("Questions", "file", (own.file for own in given), required=True)
    of_file = [own for own in given if own.file == file]
    rows = max((own.rows for own in of_file), key=len)
    at = address.step_slider("Question", "question", list(range(1, len(rows) + 1)), start=0) - 1
    draw(
        "replies",
        section(
            "The question",
            text_block(rows[at]["question"]),
            el("p", "Answer: ", rows[at]["answer"]),
        ),
        table(["Model", "", "Greedy reply"], (_cells(own, at) for own in of_file if own.rows[at:])),
    )


def _cells(given: Answers, at: int) -> Iterator[Content]:
    def verdict(is_right: bool) -> Content:
        return el("b.gain", "right") if is_right else el("b.loss", "wrong")

    (greedy, is_right), *samples = zip(
        given.rows[at]["replies"], given.rows[at]["right"], strict=True
    )
    yield from (name(given.agent), verdict(is_right))
    title = f"{sum(right for _, right in samples)} of {len(samples)} samples are right"
    more = folded(title, ([verdict(right), text_block(text)] for text, right in samples))
    yield [text_block(greedy), more if samples else None]
