"""Reads and writes the page's URL, which holds the run and all that a page is to show."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from arena.viewer.markup import Content, Node, el, label, short_labels

_BOX_WIDTH, _BOX_CHARACTERS = 235, 44
_run: ContextVar[str | None] = ContextVar("run", default=None)


class BadLink(Exception):
    """The error for an address that names something that is not there."""


def lead_to(run: str | None) -> None:
    """Name the run within which the links of the page that is being drawn stay."""
    _run.set(run)


def href(page: str, /, **query: Any) -> str:
    """The address of a page of the run that is being shown. None leaves a value out."""
    values = {"run": _run.get(), **query}
    given = {key: value for key, value in values.items() if value is not None}
    return f"./{page}?{urlencode(given, doseq=True)}"


def link(
    page: str, /, *content: Content, look: str = "", title: str | None = None, **query: Any
) -> Node:
    return el(f"a{look}", *content, href=href(page, **query), title=title)


def update(**query: object) -> None:
    """Change some values in one step of the browser's history. None removes one."""
    values: dict[str, Any] = {key: st.query_params.get_all(key) for key in st.query_params}
    values |= {"run": st.session_state["run shown"], **query}
    st.query_params.from_dict({key: value for key, value in values.items() if value is not None})


def set_widget(key: str, value: object) -> None:
    """Only if it differs: setting a value clears what a person is typing into its box."""
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value


def on_change(key: str, change: Callable[[Any], object]) -> Callable[[], None]:
    """The callback that gives `change` the value that a person has chosen in a widget.

    A link, or Back, sends the widgets' values too. Those of a page that was not redrawn in time
    would pass for a choice, and overrule the link.
    """

    def changed() -> None:
        if (context := get_script_run_ctx()) and not context.is_history_navigation:
            change(st.session_state[key])

    return changed


def number(key: str, low: int, high: int) -> int | None:
    if (text := st.query_params.get(key)) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 10 and low <= int(text) <= high):
        raise BadLink(f"Its {key} is {label(text)}, and must be a number from {low} to {high}.")
    return int(text)


def choice(
    title: str, key: str, names: Iterable[str], required: bool = False, unset: str = "Any"
) -> str | None:
    """A select box that reads and writes one value of the address."""
    by_label = {label(name): name for name in names}
    chosen = st.query_params.get(key, next(iter(by_label), None) if required else None)
    if chosen is not None and chosen not in by_label:
        raise BadLink(f"This run has no {key} {label(chosen)}.")
    short = short_labels(tuple(by_label.values()), _BOX_CHARACTERS)
    select(
        title,
        {text: short[name] for text, name in by_label.items()},
        chosen,
        lambda text: update(**{key: text, "page": None}),
        width=max(_BOX_WIDTH, 70 + 7 * max(map(len, short.values()), default=0)),
        unset=None if required else unset,
        key=key,
    )
    return None if chosen is None else by_label[chosen]


def select(
    title: str,
    options: Mapping[str, str],
    chosen: str | None,
    change: Callable[[str | None], None],
    width: int = _BOX_WIDTH,
    unset: str | None = None,
    key: str | None = None,
) -> None:
    """A select box of `options`, each with its text. With a text for `unset`, it can be emptied."""
    set_widget(widget := f"choice of {key or title}", chosen)
    st.selectbox(
        title,
        list(options),
        index=None if unset or chosen is None else 0,
        format_func=lambda option: options.get(option, option),
        key=widget,
        placeholder=unset,
        width=width,
        on_change=on_change(widget, change),
    )


def switch(title: str, key: str) -> bool:
    """A check box that is on if the address has `key`."""
    is_on = st.session_state[widget := f"switch of {key}"] = key in st.query_params
    st.checkbox(
        title,
        key=widget,
        on_change=on_change(widget, lambda on: update(**{key: 1 if on else None, "page": None})),
    )
    return is_on


def typed(title: str, key: str) -> str:
    """A text box that reads and writes one value of the address."""
    set_widget(widget := f"text of {key}", written := st.query_params.get(key, ""))
    st.text_input(
        title,
        key=widget,
        width=_BOX_WIDTH,
        on_change=on_change(widget, lambda text: update(**{key: text or None})),
    )
    return written


def step_slider(title: str, key: str, steps: list[int], start: int = -1) -> int:
    """A slider over `steps`. Until one is chosen it is at `start`, by default the newest."""
    if (chosen := number(key, steps[0], steps[-1])) not in (None, *steps):
        raise BadLink(f"This run has nothing at step {chosen}.")
    step = steps[start] if chosen is None else chosen
    if len(steps) > 1:
        st.session_state[widget := f"step of {key}"] = step
        st.select_slider(
            title, steps, key=widget, on_change=on_change(widget, lambda at: update(**{key: at}))
        )
    return step
