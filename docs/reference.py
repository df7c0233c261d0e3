"""Build api.md from the docstrings: `make api`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = ["", ".kernels", ".subspaces", ".solvers", ".losses", ".sklearn", ".plots"]
FOR_EXTENDERS = {"Kernel", "Solver", "Subspace"}
"""Their methods, and their subclasses' overrides, belong to architecture.md."""
RETURNED = {
    "Audit",
    "Predictor",
    "Problem",
    "Result",
    "Setting",
    "Statistics",
    "Threshold",
    "VarianceBound",
}


def page() -> str:
    lines = ["# API reference\n", "Built from the docstrings by `make api`.\n"]
    for module in (import_module("jshort" + name) for name in MODULES):
        lines += [f"## {module.__name__}\n", f"{inspect.getdoc(module)}\n"]
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                lines += _entry(f"### {name}", name, value)
    return "\n".join(lines)


def _entry(heading: str, name: str, value: Any) -> Iterator[str]:
    if not inspect.getdoc(value):
        raise ValueError(f"{heading.lstrip('# ')} is public, so it needs a docstring")
    yield f"{heading}\n"
    yield f"```text\n{_call(name, value)}{inspect.getdoc(value) or ''}".rstrip() + "\n```\n"
    if inspect.isclass(value) and not FOR_EXTENDERS & {base.__name__ for base in value.__mro__}:
        for member in _members(value):
            yield from _entry(
                f"#### {name}.{member}", member, inspect.getattr_static(value, member)
            )


def _members(cls: type) -> list[str]:
    own = [base for base in cls.__mro__ if base.__module__.startswith("jshort")]
    names = {name for base in own for name in vars(base) if re.match("[a-z]|__call__", name)}
    members = {name: inspect.getattr_static(cls, name) for name in sorted(names)}
    described = (property, classmethod)
    return [
        name
        for name, member in members.items()
        if (callable(member) or isinstance(member, described)) and not name.startswith("set_")
    ]


def _call(name: str, value: Any) -> str:
    """The call without annotations, which the text puts in words. Results are not built by hand."""
    value = getattr(value, "__func__", value)
    made_for_you = inspect.isclass(value) and "ok" in getattr(value, "__annotations__", {})
    if isinstance(value, property) or made_for_you or name in RETURNED:
        return ""
    if inspect.isclass(value) and (inspect.isabstract(value) or issubclass(value, BaseException)):
        return ""
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    text = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))
    return "\n    ".join(textwrap.wrap(name + text, 96)) + "\n\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
