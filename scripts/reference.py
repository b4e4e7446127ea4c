"""Writes docs/reference/ from the code: `make reference`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import vicinal
from vicinal._records import to_algorithm
from vicinal_models.training.offered import offers
from vicinal_server.messages.outgoing import from_algorithm

ROOT = Path(__file__).parent.parent
_MADE = "`make reference` writes this page from the code."


def algorithms() -> Iterator[str]:
    yield f"# Algorithms\n\n{_MADE} [Choosing](../choosing.md) says which to take."
    for each in (to_algorithm(from_algorithm(algorithm)) for algorithm in offers().values()):
        extras = f" Also: {', '.join(each.capabilities)}." if each.capabilities else ""
        yield f"## {each.name}\n\n{each.summary} For {', '.join(each.tasks)}.{extras}"
        rows = (
            f"| `{own.name}` | {'' if own.default is None else own.default} | {own.accepts} | {own.description} |"
            for own in each.params.values()
        )
        yield "\n".join(["| Parameter | Default | Takes | |", "|---|---|---|---|", *rows])


def _described(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return f"**`{name}{inspect.Signature(plain)}`**\n\n{inspect.getdoc(function) or ''}".strip()


def sdk() -> Iterator[str]:
    yield f"# The SDK\n\n{_MADE} A `ref` is `churn`, `churn:3`, `churn@production` or a `Model`."
    kinds = [getattr(vicinal, name) for name in vicinal.__all__]
    errors = [kind for kind in kinds if issubclass(kind, Exception)]
    for kind in sorted(set(kinds) - set(errors), key=lambda kind: (kind is not vicinal.Client, kind.__name__)):
        yield f"## {kind.__name__}"
        if kind in (vicinal.Client, vicinal.File):
            yield _described(kind.__name__, kind)
        elif not kind.__doc__.startswith(f"{kind.__name__}("):
            yield inspect.cleandoc(kind.__doc__)
        if dataclasses.is_dataclass(kind) and kind is not vicinal.File:
            yield (
                "Fields: " + ", ".join(f"`{own.name}`" for own in dataclasses.fields(kind) if own.name[0] != "_") + "."
            )
        names = [
            name for base in kind.__mro__ for name in vars(base) if name[0] != "_" and "Async" not in kind.__name__
        ]
        yield from (_described(name, getattr(kind, name)) for name in names if callable(getattr(kind, name)))
    rows = (f"| `{kind.__name__}` | {kind.code} | {kind.__doc__} |" for kind in errors)
    yield "\n".join(["## Errors\n", "| Class | Status | |", "|---|---|---|", *rows])


def grpc() -> Iterator[str]:
    yield f"# The gRPC API\n\n{_MADE} See also the [guide](../grpc.md), and the [permissions](../security.md)."
    text = "".join(path.read_text() for path in sorted((ROOT / "protos/vicinal/v1").glob("*.proto")))
    for comment, kind, name, body in re.findall(r"(?ms)^((?://[^\n]*\n)*)(service|message) (\w+) \{(\}|.*?^\})", text):
        yield f"## {name}\n\n{re.sub('(?m)^// ?', '', comment)}".strip()
        yield f"```proto\n{kind} {name} {{{body}\n```"


def pages() -> dict[Path, str]:
    return {ROOT / f"docs/reference/{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (algorithms, sdk, grpc)}


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
