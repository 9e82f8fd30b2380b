"""A standard suite: fixed games, deals and prompts, in which an agent meets only anchoring bots."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import games
from agents.prompts.options import PromptOptions
from agents.registry import AgentSpec
from agents.settings import ModelSettings
from arena.jobs.schedule import Table
from arena.toml_file import read_toml
from games import GameInfo, InputError
from games.errors import unknown
from games.specs import Options

_FOLDER = Path(__file__).with_name("suites")
_PROMPT_KEYS = (PromptOptions.model_fields.keys() - {"answer"}) | {"system", "context", "images"}


class SuiteGame(Options):
    """One game of a suite. Each bot in turn fills all the other seats."""

    version: str
    deals: int
    against: list[str]


class Suite(Options):
    """A suite's file, and the scores that ship with it."""

    name: str
    seed: int
    retries: int
    max_turns: int
    games: dict[str, SuiteGame]
    shipped: list[dict[str, Any]]

    @property
    def anchors(self) -> dict[str, str]:
        """Each bot's spec, by a name that leaves its usual one free for an entrant."""
        return {_anchor(bot): bot for game in self.games.values() for bot in game.against}

    def infos(self) -> list[GameInfo]:
        infos = list(map(games.info, self.games))
        if changed := [g.spec for g in infos if g.version != self.games[g.spec].version]:
            raise InputError(f"{changed[0]} has changed since {self.name}; take a newer suite")
        return infos

    def fixed(self, named: Sequence[GameInfo], options: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that it fixes. A command may only repeat them."""
        own = self.model_dump(include={"seed", "retries", "max_turns"})
        own |= {"deals": max(game.deals for game in self.games.values()), "schedule": "field"}
        changed = [key for key, value in own.items() if options.get(key, value) != value]
        if changed or (named and [game.spec for game in named] != list(self.games)):
            raise InputError(
                f"the suite {self.name} fixes its {changed[0] if changed else 'games'}"
            )
        return own

    def check(self, entrants: Iterable[AgentSpec]) -> None:
        """Refuse a model that would not get the standard prompts."""
        for agent in (each for entrant in entrants for each in (entrant, *entrant.members())):
            if isinstance(agent.settings, ModelSettings) and (
                own := agent.settings.model_dump(include=_PROMPT_KEYS, exclude_defaults=True)
            ):
                hint = " Add prompt=default to a checkpoint." * ("prompt" in own)
                raise InputError(
                    f"the suite {self.name} fixes its prompts, and {agent.name} has the option "
                    f"{min(own)}.{hint}"
                )

    def tables(self, entrants: Sequence[str]) -> dict[str, list[Table]]:
        return {
            spec: [
                (name, *[_anchor(bot)] * (games.info(spec).players - 1))
                for name in entrants
                for bot in game.against
            ]
            for spec, game in self.games.items()
        }


def load_suite(name: str) -> Suite:
    files = {file.stem: file for file in _FOLDER.glob("*.toml")}
    if name not in files:
        raise unknown("suite", name, files)
    scores = files[name].with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return Suite(name=name, shipped=list(map(json.loads, scores)), **read_toml(files[name]))


def _anchor(bot: str) -> str:
    return f"{bot} (anchor)"
