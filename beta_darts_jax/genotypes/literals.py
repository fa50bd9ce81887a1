"""Finds records, written as Python calls or JSON objects, in pasted text. Nothing is evaluated."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from beta_darts_jax.errors import UserError

MAX_LENGTH = 100_000
_MAX_DEPTH = 8
_MAX_RANGE = 1000
# Backslashes come from LaTeX, continued lines and quoted JSON; the others from typesetting.
_PLAIN = str.maketrans("‘’`´′“”„", "'''''\"\"\"", "\\\ufeff\u200b\u00ad")  # noqa: RUF001


def read_records(text: str, name: str, fields: Sequence[str]) -> list[dict[str, Any]]:
    """Each `name(...)` and each object of `fields` in the text; or the text, if it is one list.

    Values are made of lists, strings and integers. Comments and surrounding text are skipped.
    """
    if len(text) > MAX_LENGTH:
        raise UserError(f"{len(text):,} characters are too many for a {name}; give just the one.")
    lines = text.translate(_PLAIN).splitlines()
    text = "\n".join(line for line in lines if not line.lstrip().startswith("#")).strip()
    opening = re.compile(rf"(?i:{name}) ?(?=\()|(?=\{{\s*['\"](?:{'|'.join(fields)})['\"])")
    sources, place = [], 0
    while found := opening.search(text, place):
        source, place = _bracketed(text, found.end(), name)
        sources.append(source if source.startswith("{") else name + source)
    if not sources and re.match(r"\[\s*\[", text):
        sources = [_bracketed(text, 0, name)[0]]
    return [_record(source, name, fields) for source in dict.fromkeys(sources)]


def _bracketed(text: str, start: int, name: str) -> tuple[str, int]:
    """From the bracket at `start` to its partner, on one line; and where that ends."""
    depth = 0
    for token in re.compile(r"#.*|([(\[{])|([)\]}])").finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        if depth > _MAX_DEPTH:
            raise UserError(f"The {name} has brackets more than {_MAX_DEPTH} deep; check them.")
        if not depth:
            return " ".join(re.sub("#.*", "", text[start : token.end()]).split()), token.end()
    raise UserError(f"The {name} ends at {text[-30:]!r} with a bracket still open; is it cut off?")


def _record(source: str, name: str, fields: Sequence[str]) -> dict[str, Any]:
    if len(source) > MAX_LENGTH // 20:
        raise UserError(f"{len(source):,} characters are too many for one {name}.")
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        place = getattr(error, "offset", None) or 0
        near = source[max(0, place - 20) : place + 20]
        raise UserError(
            f"The {name} is malformed near {near!r}; check its quotes, commas and brackets."
        ) from None
    entries = list(_entries(tree, source, name, fields))
    if sorted(map(str, given := [key for key, _ in entries])) != sorted(fields):
        raise UserError(
            f"A {name} needs {', '.join(fields)}, once each; "
            f"this one has {', '.join(map(str, given)) or 'nothing':.120}."
        )
    return dict(entries)


def _entries(
    tree: ast.expr, source: str, name: str, fields: Sequence[str]
) -> Iterator[tuple[Any, Any]]:
    def value(node: ast.AST | None) -> Any:
        match node:
            case ast.Constant(str() | int() as constant) if not isinstance(constant, bool):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            # NumPy 2 prints its scalars as `np.int64(0)`.
            case ast.Call(
                ast.Name("list" | "tuple")
                | ast.Attribute(ast.Name("np"), "int32" | "int64" | "str_"),
                [inner],
                [],
            ):
                return value(inner)
            case ast.Call(ast.Name("range" | "xrange"), [_] | [_, _] as ends, []):
                limits = list(map(value, ends))
                if all(isinstance(limit, int) and limit <= _MAX_RANGE for limit in limits):
                    return list(range(*limits))
        written = ast.get_source_segment(source, node or tree)
        raise UserError(
            f"The {name} holds {written!r:.60}, where it needs a quoted name, "
            "a whole number, a list or a short range."
        )

    match tree:
        case ast.Dict(keys, items):
            yield from zip(map(value, keys), map(value, items), strict=True)
        case ast.Call(args=items) | ast.List(items):
            names = [*fields, *["another value"] * len(items)]
            yield from zip(names, map(value, items), strict=False)
            yield from ((each.arg, value(each.value)) for each in getattr(tree, "keywords", ()))
