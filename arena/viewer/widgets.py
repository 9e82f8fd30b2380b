"""The only ways in which text from a run reaches a page. None of them renders markup."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from arena.reports.text import printable

_LONGEST_TEXT = 20_000


def plain_text(text: str) -> None:
    """A block that keeps its spacing."""
    st.code(_shown(text), language=None, wrap_lines=True)


def line(text: str) -> None:
    st.text(_shown(text))


def grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    # Columns go by number, since an agent may have the name of another column.
    frame = pd.DataFrame([[_shown(cell) for cell in row] for row in rows]).rename(columns=str)
    labels = {str(number): _shown(name) for number, name in enumerate(header)}
    st.dataframe(frame, hide_index=True, column_config=labels)


def _shown(text: str) -> str:
    rest = len(text) - _LONGEST_TEXT
    return printable(text[:_LONGEST_TEXT]) + (f"\n[{rest:,} more characters]" if rest > 0 else "")
