"""Draws elements on a page. A run's text needs this, since Streamlit would read it as Markdown."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

from arena.viewer.markup import Content, el

_HERE = Path(__file__).parent


def draw(key: str, *content: Content) -> dict[str, str] | None:
    """Show elements. Returns the move that a person has just made on them, as play.js sends it."""
    tree = json.dumps(el("", *content).children)
    return _component()(key=f"surface {key}", data=tree, on_move_change=lambda: None).move


@cache
def _component() -> Any:
    return st.components.v2.component(
        "surface",
        html='<div class="surface"></div>',
        css=_joined("style.css", "boards/style.css"),
        js=_joined("surface.js", "tree.js", "play.js"),
    )


def _joined(*files: str) -> str:
    return "\n".join((_HERE / file).read_text(encoding="utf-8") for file in files)
