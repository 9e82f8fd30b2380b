"""Draws elements on a page. A run's text needs this, since Streamlit would read it as Markdown."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

from arena.viewer.markup import Content, el

_HERE = Path(__file__).parent


def draw(key: str, *content: Content) -> str | None:
    """Show elements. Returns the `data_move` of one that was just clicked."""
    tree = json.dumps(el("", *content).children)
    return _component()(key=f"surface {key}", data=tree, on_move_change=lambda: None).move


@cache
def _component() -> Any:
    styles = (_HERE / name for name in ("style.css", "boards/style.css"))
    return st.components.v2.component(
        "surface",
        html='<div class="surface"></div>',
        css="".join(file.read_text(encoding="utf-8") for file in styles),
        js=(_HERE / "surface.js").read_text(encoding="utf-8"),
    )
