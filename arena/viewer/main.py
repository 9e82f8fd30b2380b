"""The frame of the app: which run, and which page."""

import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import streamlit as st

from arena.store import Run, open_run
from arena.store.taught import taught_note
from arena.viewer import (
    diagnosis_page,
    leaderboard_page,
    live,
    losses_page,
    matches_page,
    play_page,
    replay_page,
    run_list,
    run_page,
    training_page,
    transfer_page,
)
from arena.viewer.address import BadLink, lead_to, on_change
from arena.viewer.launch import first_run
from arena.viewer.markup import label, name_games
from arena.viewer.parts import notes, tell_apart, text_block
from arena.viewer.surface import draw
from games import InputError

_LAYOUT = """<style>
.stMainBlockContainer { padding: 2.5rem 2.5rem 3rem }
@media (max-width: 1000px) { .stMainBlockContainer { padding-inline: 1rem } }
[data-testid=stSidebarContent] { padding-inline: 0.25rem }
.stSidebar input { font-size: 13px }
.stColumn { min-width: min(380px, 100%) !important }
.stMultiSelect span { max-width: none !important }
</style>"""


def main() -> None:
    st.set_page_config("Selfplay Arena", "♠", layout="wide", initial_sidebar_state=230)
    st.html(_LAYOUT)
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "runs").expanduser()
    runs = run_list.listed(root)
    st.session_state["run shown"] = run_list.shown(runs)
    lead_to(st.session_state["run shown"])
    of_run = partial(_of_run, root, runs)
    shows: list[tuple[str, str, str, Callable[[], None]]] = [
        ("Leaderboard", "", "leaderboard", of_run(_front_page)),
        ("Matches", "matches", "list", of_run(matches_page.show)),
        ("Replay", "replay", "play_circle", of_run(replay_page.show, with_status=False)),
        ("Why it lost", "losses", "troubleshoot", of_run(losses_page.show)),
        ("Diagnosis", "diagnosis", "stethoscope", of_run(diagnosis_page.show)),
        ("Training", "training", "show_chart", of_run(partial(training_page.show, runs=runs))),
        ("Transfer", "transfer", "swap_horiz", of_run(transfer_page.show)),
        ("Settings", "settings", "tune", of_run(run_page.show)),
        ("Play", "play", "casino", partial(play_page.show, root, runs)),
    ]
    pages = [
        st.Page(
            partial(_guarded, title, show),
            title=title,
            icon=f":material/{icon}:",
            url_path=path,
            default=not path,
        )
        for title, path, icon, show in shows
    ]
    current = st.navigation(pages, position="hidden")
    if current.url_path == "play":
        play_page.remember_address()
    with st.sidebar:
        _sidebar(runs, pages, current.url_path == "play")
    live.forget()
    current.run()
    live.redraw_when(lambda: run_list.listed(root) != runs)
    live.watch()


def _front_page(run: Run) -> None:
    """A run that is not for ratings opens on what it is for."""
    others = {"diagnose": diagnosis_page.show, "transfer": transfer_page.show}
    others.get(run.settings().get("command", ""), leaderboard_page.show)(run)


def _sidebar(runs: Mapping[str, Path], pages: list[st.Page], is_playing: bool) -> None:
    st.header("Selfplay Arena", anchor=False)
    shown = st.session_state["run shown"]
    st.session_state["run"] = shown if shown in runs else None
    if runs:
        kept = st.query_params.to_dict() if is_playing else {}
        st.selectbox(
            "Run",
            list(runs),
            format_func=run_list.titles(runs, 20).__getitem__,
            key="run",
            on_change=on_change("run", lambda run: st.query_params.from_dict(kept | {"run": run})),
        )
    for page in pages:
        query = play_page.last_address() if page.url_path == "play" else {}
        st.page_link(page, query_params=query | ({"run": shown} if shown in runs else {}))


def _of_run(
    root: Path, runs: Mapping[str, Path], show: Callable[[Run], None], with_status: bool = True
) -> Callable[[], None]:
    def opened() -> None:
        if not runs:
            st.info("There are no runs here yet. This command makes one:")
            st.code(first_run(root), language=None, wrap_lines=True)
        elif (shown := st.session_state["run shown"]) not in runs:
            raise BadLink(f"There is no run {label(shown)} here.")
        else:
            try:
                run = open_run(runs[shown])
            except InputError:
                live.follow(runs[shown])  # A run that has only just begun has no tables yet.
                raise
            with run:
                tell_apart(run.agents())
                name_games(run.games())
                if with_status:
                    run_page.show_status(run)
                if note := taught_note(run):
                    draw("taught", notes([note]))
                show(run)

    return opened


def _guarded(title: str, show: Callable[[], None]) -> None:
    st.header(title, anchor=False)
    try:
        show()
    except BadLink as error:
        st.warning("This link leads nowhere. The sidebar's links start afresh.")
        draw("problem", text_block(str(error)))
    except Exception as error:  # A damaged record can break whatever reads it, in any way.
        if not isinstance(error, InputError):
            logging.getLogger("arena").exception("the page %r failed", title)
        st.error("This cannot be shown. The run or the checkpoint may be damaged.")
        draw("problem", text_block(str(error) or type(error).__name__))
