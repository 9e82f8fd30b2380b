"""A recipe file's tables `[when.KEY.VALUE]`, which replace its keys if the run has that value."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from games import InputError
from games.errors import unknown
from games.rules import Kind
from selfplay.recipe.keys import PartChoice, Recipe, recipe_class

_FACTS: dict[str, Any] = {"kind": Kind, "size": Literal["small", "large"], "pretrained": bool}
"""What a table may ask about the games and the model, beside the keys."""
_NO_KEYS = ("when", "extends", "precedence")


class _Table(NamedTuple):
    """The keys that hold where `subject` has `value`."""

    subject: str
    value: str
    keys: dict[str, Any]

    def __str__(self) -> str:
        return f"[when.{self.subject}.{self.value}]"


def keys_of(
    written: Mapping[str, Any], fixed: Mapping[str, Any], below: Mapping[str, Any], where: str
) -> dict[str, Any]:
    """A file's keys, with those of its tables that apply. Their order in the file says nothing.

    A condition is met by the `fixed` values, or else by the file's, or else by those `below` it.
    """
    plain = keys = {key: value for key, value in written.items() if key not in _NO_KEYS}
    tables, ranks = list(_tables(written, where)), written.get("precedence", [])
    if not isinstance(ranks, list):
        raise InputError(f"{where}: precedence takes a list of the tables' keys, strongest first")
    for _ in range(len(tables) + 1):  # One table's keys may meet another's condition.
        values = ChainMap(dict(fixed), keys, dict(below))
        applying = [table for table in tables if _applies(table, values)]
        applying.sort(key=lambda table: [*ranks, table.subject].index(table.subject), reverse=True)
        before, keys = keys, plain | {k: v for table in applying for k, v in table.keys.items()}
        if keys == before:
            _check_agreed(applying, ranks, fixed, where)
            return keys
    raise InputError(f"{where}: its `when` tables switch each other on and off")


def check_tables(written: Mapping[str, Any], in_effect: Mapping[str, Any], where: str) -> None:
    """Refuse a key that no run could have, also in a table that does not apply to this one."""
    tables = list(_tables(written, where))
    known = set(recipe_class(in_effect, where).model_fields)
    for keys in (written, *({table.subject: table.value} | table.keys for table in tables)):
        known |= recipe_class(keys, where).model_fields.keys()
    for table in tables:
        if strangers := sorted(table.keys.keys() - known):
            raise InputError(f"{where}: {table}: {unknown('option', strangers[0], known)}")


def _tables(written: Mapping[str, Any], where: str) -> Iterator[_Table]:
    when = written.get("when", {})
    for subject, by_value in when.items() if isinstance(when, dict) else [("when", when)]:
        if isinstance(by_value, dict) and subject not in (known := {*Recipe.model_fields, *_FACTS}):
            raise InputError(f"{where}: when: {unknown('option', subject, known)}")
        for value, keys in by_value.items() if isinstance(by_value, dict) else [(subject, None)]:
            if not isinstance(keys, dict):
                raise InputError(
                    f"{where}: `when` holds only tables such as [when.mode.reply]. If {value} is a "
                    "key of the recipe, move it above the first table."
                )
            try:
                _type_of(subject).validate_python(value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"]
                raise InputError(f"{where}: [when.{subject}.{value}]: {problem}") from None
            if subject in PartChoice.model_fields:
                recipe_class({subject: value}, where)
            yield _Table(subject, value, keys)


@cache
def _type_of(subject: str) -> TypeAdapter[Any]:
    return TypeAdapter(_FACTS.get(subject) or Recipe.model_fields[subject].rebuild_annotation())


def _applies(table: _Table, values: Mapping[str, Any]) -> bool:
    read, field = _type_of(table.subject).validate_python, Recipe.model_fields.get(table.subject)
    try:
        return read(values.get(table.subject, field and field.default)) == read(table.value)
    except ValidationError:  # The recipe's own check will name a wrong value.
        return False


def _check_agreed(
    tables: list[_Table], ranks: list[str], fixed: Mapping[str, Any], where: str
) -> None:
    """The strongest comes last. It must be named in `ranks` to overrule another."""
    for key in {key for table in tables for key in table.keys} - fixed.keys():
        *others, last = (table for table in tables if key in table.keys)
        rival = next((other for other in others if other.keys[key] != last.keys[key]), None)
        if rival and last.subject not in ranks:
            raise InputError(
                f"{where}: {rival} and {last} both apply, and differ in {key}. Say which wins, as "
                f'precedence = ["{rival.subject}", "{last.subject}"] at the top of the file.'
            )
