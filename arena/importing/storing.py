"""Reads a file twice: first to check all of it, and then to store it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import games
from arena.analysis.playback import trusted_rules
from arena.analysis.trust import trusted_specs
from arena.importing.exported import Export
from arena.importing.pgn import Pgn
from arena.importing.source import Source
from arena.importing.tables import Columns, Table
from arena.store import RunWriter
from games import GameInfo, InputError
from games.rules import Kind
from games.specs import validate

MOST_AGENTS, MOST_GAMES, LARGEST_FILE = 1000, 1000, 4 << 30
_AT_ONCE = 20_000

_Ending = tuple[tuple[float, ...], tuple[str | None, ...]]
"""A match's returns and sides."""


def import_matches(
    file: str | Path, out: str | Path, *, trust: Iterable[str] = (), **columns: Any
) -> int:
    """Store the matches of an export, a PGN file or a table as the run `out`. Returns their number.

    `columns` are the command's flags for a table, such as `players` and `first_wins`. `trust`
    names those games of an export whose code may run.
    """
    path, named = Path(file).expanduser(), trusted_specs(trust)
    flags = validate(Columns, columns, "import")
    fingerprint = _digest(path)
    source = _source(path, int(fingerprint[:8], 16), flags, named)
    agents, count = dict.fromkeys(source.agents()), 0
    endings: dict[str, set[_Ending]] = defaultdict(set)
    for count, match in enumerate(source.matches(), start=1):  # noqa: B007
        agents.update(dict.fromkeys(match.seats))
        endings[match.game].add((match.returns, match.sides))
        if len(agents) > MOST_AGENTS or len(endings) > MOST_GAMES:
            raise InputError(f"a run takes at most {MOST_AGENTS} players and {MOST_GAMES} games")
    if not count:
        raise InputError(f"{path} has no matches")
    infos = [_game(spec, own, named) for spec, own in endings.items()]
    what = {"file's digest": fingerprint, "columns": flags.model_dump(exclude_defaults=True)}
    with RunWriter(out) as run:
        run.check_command("import")
        run.check_same_settings(what, run.settings())
        for game in infos:
            run.add_game(game)
        for name in agents:
            run.add_agent(name, {"kind": "imported"})
        facts = {"file": path.name, "paired": source.paired, "planned": count}
        run.save_settings({"command": "import", **facts, **what})
        for rated, matches in groupby(source.matches(), source.is_rated):
            while batch := list(islice(matches, 1 + _AT_ONCE // (100 if source.paired else 1))):
                run.add_matches(batch, rated=rated)
                run.add_spending(batch)
    return count


def _digest(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than 4 GiB")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _source(path: Path, seed: int, columns: Columns, named: Collection[str]) -> Source:
    pgn = Pgn(path, seed)
    with pgn.opened() as file:
        start = file.read(4096)
    if "\0" in start:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    is_pgn = path.suffix.lower() == ".pgn" or bool(re.match(r'\s*\[\w+ "', start))
    is_json = not is_pgn and bool(re.match(r"\s*(\[\s*)?\{", start))
    is_export = is_json and not columns.players and '"seats"' in start
    if is_pgn or is_export:
        if columns != Columns():
            raise InputError(f"{path} is {'PGN' if is_pgn else 'an export'}, and has no columns")
        return pgn if is_pgn else Export(path, named)
    if not (is_json or columns.players):
        raise InputError(
            f"{path} is neither an export nor PGN. For a table, give --players, --result, "
            "--first-wins and --second-wins"
        )
    return Table(path, seed, columns, is_json)


def _game(spec: str, endings: set[_Ending], named: Collection[str]) -> GameInfo:
    """One of ours, or else what its results show of it."""
    if len(seats := {len(sides) for _, sides in endings}) > 1:
        raise InputError(f"the matches of {spec} have different numbers of seats")
    if spec in named or trusted_rules(spec):
        game = games.info(spec)
        if (game.spec, {game.players}) != (spec, seats):
            raise InputError(f"the matches of {spec} do not fit our game of that name")
        return game
    ended = [(returns, sides) for returns, sides in endings if returns]
    paid = [payoff for returns, _ in ended for payoff in returns]
    low, high = min([-1.0, *paid]), max([1.0, *paid])
    kind: Kind = "mixed-motive"
    if ended and all(None not in sides and len(sides) > 2 for _, sides in ended):
        kind = "hidden-role"
    elif all(abs(sum(returns)) < 1e-6 for returns, _ in ended):
        kind = "zero-sum"
    elif all(len(set(returns)) == 1 for returns, _ in ended):
        kind = "cooperative"
    rules = "Its rules are not known here. Its kind and range of returns come from its results."
    return GameInfo(spec, spec, kind, "imported", seats.pop(), rules, (low, high), False, True)
