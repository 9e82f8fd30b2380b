"""Chess games in Portable Game Notation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from arena.importing.results import Result, with_moves, without_moves
from arena.importing.source import Source, name_of
from arena.records import Match

_SCORES = {"1-0": 1.0, "0-1": 0.0, "1/2-1/2": 0.5, "*": None}
_START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
_TOKEN = re.compile(
    r"""\[\s*(?P<tag>\w+)\s+"(?P<value>(?:\\.|[^"\\\n])*+)"\s*\]
    | (?:\{[^}]*+\} | ;.* | ^%.* | \$\d+ | \d+\s?\.+ | \.+ | [!?]+ | e\.p\. | \ufeff)
    | (?P<word>[^\s(){}\[\];$]+ | \S)""",
    re.VERBOSE | re.MULTILINE,
)


@dataclass
class _Game:
    """The tags and the main line of one game, as far as it has been read."""

    tags: dict[str, str] = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)


class Pgn(Source):
    """Comments and variations are left out. A game from another position keeps only its result."""

    def read(self, file: TextIO) -> Iterator[Match]:
        game, number, depth = _Game(), 0, 0
        for token in _TOKEN.finditer(file.read().replace("\r", "\n")):
            self.place = f"game {number + 1}"
            word = (token["word"] or "").replace("\u00bd", "1/2").replace("\u2013", "-")
            if token["tag"]:
                if game.moves or token["tag"] in game.tags:
                    raise ValueError("its moves do not end in a result, such as 1-0")
                game.tags[token["tag"]] = re.sub(r"\\(.)", r"\1", token["value"])
            elif word in ("[", "]", "{", "}") or (word == ")" and not depth):
                raise ValueError(f'a stray {word}; a tag is written as [White "Name"]')
            elif word in ("(", ")"):
                depth += 1 if word == "(" else -1
            elif word in _SCORES and not depth:
                yield self._match(game, word, number)
                game, number = _Game(), number + 1
            elif word and not depth:
                game.moves.append(word)
        if game != _Game():
            raise ValueError("its moves do not end in a result, such as 1-0")

    def _match(self, game: _Game, ending: str, number: int) -> Match:
        tags = game.tags
        if tags.get("Result", ending).replace("\u00bd", "1/2").replace("\u2013", "-") != ending:
            raise ValueError(f"its Result tag is {tags['Result']!r}, but its moves end in {ending}")
        white, black = (
            name_of(tags.get(side, ""), f"the tag {side}") for side in ("White", "Black")
        )
        variant = tags.get("Variant", "standard").lower()
        is_usual = variant in ("standard", "chess", "from position")
        result = Result("chess" if is_usual else variant, (white, black), _SCORES[ending])
        if is_usual and game.moves and tags.get("FEN", _START) == _START:
            return with_moves(result, number, self.seed, game.moves)
        return without_moves(result, number, self.seed)
