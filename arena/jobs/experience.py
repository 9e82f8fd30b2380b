"""Reads an agent's experience from a stored run: an evolution's insights, or else the turns."""

import heapq
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from agents.prompts.experience import LONGEST_TEXT, MOST_CHARACTERS, MOST_ENTRIES, Entry, Experience
from agents.prompts.options import read_text_file
from agents.prompts.quoting import answer_in_words, shortened
from agents.prompts.recalled import Recalled
from arena.jobs.partner_model import read_partner_model
from arena.store import Run, open_run
from games import InputError

_PLAYED_OUT = ("finished", "truncated")
"""A forfeit's returns say nothing about the moves, and a void match has none."""

_PARTNERS, _LARGEST_FILE = "partners:", 1 << 24
_log = logging.getLogger("arena")


def read_experience(given: str | Path) -> Recalled:
    """From a run, from `partners:RUN`, or from the file of a curator."""
    given = str(given)
    path = given.removeprefix(_PARTNERS)
    file = Path(path).expanduser()
    if given == path and file.suffix.lower() == ".json" and not file.is_dir():
        return _curated(file)
    with open_run(path) as run:
        if run.settings().get("command") == "diagnose":  # Its matches have hints, or one move.
            raise InputError(f"{path} is a diagnosis, whose matches are no experience")
        if given != path:
            return read_partner_model(run)
        entries = _insights(run) or _turns(run)
        if not entries:
            raise InputError(f"{path} has no insight and no finished match to draw on")
        return Experience(entries=tuple(entries), run_seed=run.settings().get("seed", 0))


def _curated(file: Path) -> Experience:
    try:
        return Experience.model_validate_json(read_text_file(file, _LARGEST_FILE, "16 MiB"))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{file} is not what `selfplay curate` writes: {problem}") from None


def _insights(run: Run) -> list[Entry]:
    """The memory of an evolution's last finished generation, as far as its deals are known."""
    if not (steps := run.artefact_steps("generation")):
        return []
    try:
        memory = run.artefacts("generation", steps[-1])[steps[-1]]["memory"]
        sources = {insight["text"]: set(insight["matches"]) for insight in memory}
    except (LookupError, TypeError) as error:
        raise InputError(f"the memory in {run.folder} is damaged: {error!r}") from None
    game, carried, entries = next(iter(run.games())), run.settings().get("carried", ()), []
    for text, ids in sources.items():
        seeds = [match.seed for match in run.summaries(sorted(ids))]
        if len(seeds) == len(ids) and text not in carried:
            entries.append(Entry(game=game, text=text, seeds=tuple(sorted(set(seeds)))))
    if left_out := len(sources) - len(entries):
        _log.warning(
            "Warning: %d of the insights in %s come from another run's deals, which are not known "
            "here, so the experience leaves them out.",
            left_out,
            run.folder,
        )
    return entries


def _turns(run: Run) -> list[Entry]:
    """Each game's turns, up to an equal share of the limits."""
    games, entries = list(run.games()), []
    for game in games:
        room = MOST_CHARACTERS // len(games)
        for entry in islice(_turns_of(run, game), MOST_ENTRIES // len(games)):
            room -= len(entry.text) + len(entry.played)
            if room < 0:
                break
            entries.append(entry)
    return entries


def _turns_of(run: Run, game: str) -> Iterator[Entry]:
    """An id is a hash, so the lowest ones are a fixed sample of all deals and agents."""
    ended = (m.id for m in run.summaries() if m.game == game and m.outcome in _PLAYED_OUT)
    for match in map(run.match, heapq.nsmallest(MOST_ENTRIES, ended)):
        for turn in match.turns:
            yield Entry(
                game=game,
                text=shortened(turn.observation, LONGEST_TEXT),
                seeds=(match.seed,),
                role=match.roles[turn.seat],
                played=shortened(answer_in_words(turn.move, turn.message), LONGEST_TEXT),
                payoff=match.returns[turn.seat],
            )
