"""A person plays. The address only picks among the games and opponents that are on offer."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

import games
from agents import Agent, Decision
from agents.local.options import SETTINGS_FILE
from agents.local.settings import LocalModel
from agents.registry import AgentSpec, parse_spec
from arena.engine.referee import Limits, Referee
from arena.guests.host import Host
from arena.jobs.entrants import by_name, enter_all
from arena.records import Fixture
from arena.safe_text import markdown_text
from arena.viewer import address, play_table, run_list
from arena.viewer.human_match import HumanMatch
from arena.viewer.launch import offer
from arena.viewer.markup import label
from arena.viewer.surface import draw
from games import GameInfo, InputError, Stopped

_BASELINES = ("minimax", "nash", "scripted", "mcts:200", "random")
_RUN = "played"
_KEPT_MATCHES = 100
_LAST_ADDRESS = "address of the Play page"

_matches: dict[str, HumanMatch] = {}
"""The latest matches of all visitors, by the secret name in their address: a reload finds them."""


@dataclass(frozen=True, slots=True)
class _Checkpoint:
    """A checkpoint as an agent. It does not hold its model, so kept matches fill no memory."""

    folder: Path
    saved_at: float

    @property
    def settings(self) -> Any:
        """For its experience, which the runner looks up."""
        return getattr(_model(self.folder, self.saved_at), "settings", None)

    def act(self, decisions: Sequence[Decision]) -> Any:
        return _model(self.folder, self.saved_at).act(decisions)


def show(root: Path, runs: Mapping[str, Path]) -> None:
    checkpoints = _checkpoints(runs)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        game = _choose_game()
        opponent = _choose_opponent(game, list(checkpoints), run_list.titles(runs, 24))
        seat = _choose_seat(game)
        start = st.button("New match", type="primary", disabled=opponent is None)
    if opponent is None:
        st.warning("The chosen opponent is not on offer. A run may have dropped that checkpoint.")
    elif start:
        try:
            _start(root, game, seat, opponent, checkpoints.get(opponent))
        except (InputError, Stopped) as error:
            st.error(markdown_text(str(error)))
    if (human_match := _matches.get(st.query_params.get("match", ""))) is None:
        if "match" in st.query_params:
            st.info("That match is gone: an unfinished one lasts only while the viewer runs.")
        draw("rules", play_table.rules(game, opened=True))
        return
    shown = st.container()
    with st.spinner("The others are thinking"):
        human_match.let_others_play()
    if not (human_match.result or human_match.decision()):
        st.button("Try again")
    with shown:
        made = draw("table", play_table.whole(human_match, _run_name(root)))
    if made:
        human_match.play(made["turn"], made.get("move"), made.get("message"))
        st.rerun()


def remember_address() -> None:
    st.session_state[_LAST_ADDRESS] = st.query_params.to_dict()


def last_address() -> dict[str, str]:
    """The choices and the match that this visitor left on the page."""
    return st.session_state.get(_LAST_ADDRESS, {})


def _choose_game() -> GameInfo:
    names, wanted = (
        list(dict.fromkeys([*offer().games, *games.names()])),
        st.query_params.get("game"),
    )
    chosen = wanted if wanted in names else names[0]

    def change(game: str | None) -> None:
        opponent = st.query_params.get("opponent", "")
        fits = _is_checkpoint(opponent) or opponent in _opponents(game or chosen)
        address.update(game=game, opponent=opponent if fits else None, seat=None, match=None)

    address.select("Game", {name: label(name) for name in names}, chosen, change, width=235)
    return games.info(chosen)


def _choose_opponent(
    game: GameInfo, checkpoints: list[str], run_titles: Mapping[str, str]
) -> str | None:
    offered = [*_opponents(game.spec), *checkpoints]
    wanted = st.query_params.get("opponent", next(iter(offered), None))
    chosen = wanted if wanted in offered else None

    def change(opponent: str | None) -> None:
        address.update(opponent=opponent, match=None)

    def title(opponent: str) -> str:
        run, colon, rest = opponent.rpartition(": ")
        return run_titles.get(run, run) + colon + rest

    address.select("Other seats", {name: title(name) for name in offered}, chosen, change, 300)
    return chosen


def _choose_seat(game: GameInfo) -> int:
    titles, wanted = _seat_titles(game.spec), st.query_params.get("seat", "")
    chosen = wanted if wanted in titles else "1"
    address.select("Your seat", titles, chosen, lambda s: address.update(seat=s, match=None), 180)
    return int(chosen) - 1


def _start(root: Path, game: GameInfo, seat: int, opponent: str, folder: Path | None) -> None:
    host, person = _host(root), offer().name
    spec = _entrants().get(opponent)
    if folder and not spec:
        spec = AgentSpec(opponent, "hf", LocalModel.of_checkpoint(folder))
    assert spec, "the opponent is one of those on offer"
    host.enter(game, {person: {"kind": "human"}}, [spec])
    agent: Agent
    if folder:
        agent = _Checkpoint(folder, folder.stat().st_mtime)
        _model(folder, agent.saved_at)
    else:
        agent = _built(opponent)
    name = secrets.token_hex(8)
    _matches[name] = HumanMatch(host, game, seat, person, opponent, agent)
    for oldest in list(_matches)[:-_KEPT_MATCHES]:
        _matches.pop(oldest, None)
    address.update(game=game.spec, opponent=opponent, seat=seat + 1, match=name)
    st.rerun()  # The sidebar's link to this page has to name the new match.


@st.cache_resource(show_spinner=False)
def _host(root: Path) -> Host:
    """A folder that cannot be written to still allows play that costs nothing."""
    given = offer()
    try:
        return Host(root / _RUN, given)
    except InputError:
        if (given.max_cost, given.max_tokens) != (None, None):
            raise
        return Host(None)


def _run_name(root: Path) -> str | None:
    """That of the run which gets the matches, if they are stored."""
    return _RUN if _host(root).run else None


@cache
def _entrants() -> dict[str, AgentSpec]:
    return {agent.name: agent for agent in enter_all(offer().agents)} | {
        spec: parse_spec(spec) for spec in _BASELINES if spec not in by_name(offer().agents)
    }


@st.cache_resource(show_spinner="Loading the model")
def _built(opponent: str) -> Agent:
    return _entrants()[opponent].build()


@st.cache_data(show_spinner=False)
def _opponents(game: str) -> list[str]:
    return [n for n, agent in _entrants().items() if not agent.settings.refusal(games.info(game))]


@st.cache_data(show_spinner=False)
def _seat_titles(spec: str) -> dict[str, str]:
    """By number from 1, each seat's name, with its role where that is no secret of the deal."""
    game = games.info(spec)
    roles = Referee(Fixture(spec, 0, 0, ("",) * game.players), Limits()).roles
    return {
        str(number): f"Player {number}" + f" ({role})" * game.perfect_information
        for number, role in enumerate(roles, start=1)
    }


def _checkpoints(runs: Mapping[str, Path]) -> dict[str, Path]:
    found = {}
    for run, folder in runs.items():
        saved = sorted(folder.glob("checkpoints/step-*"), key=lambda p: (len(p.name), p.name))
        for path in [folder / "final", *reversed(saved)]:
            if (path / SETTINGS_FILE).is_file():
                found[f"{run}: {label(path.name)}"] = path
    return found


def _is_checkpoint(opponent: str) -> bool:
    return ": " in opponent


@st.cache_resource(max_entries=1, show_spinner="Loading the model")
def _model(folder: Path, saved_at: float) -> Agent:
    return LocalModel.of_checkpoint(folder).build()
