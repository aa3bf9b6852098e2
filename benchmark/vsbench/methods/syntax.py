"""The hash and imports of a source file, independent of comments, formatting and Python version."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

DISPLAY_ATTRIBUTES = frozenset({"name", "paper", "fidelity"})


@dataclass(frozen=True)
class Syntax:
    digest: str
    imports: frozenset[str] = frozenset()
    """Absolute names of the imported modules, and of the objects imported from them."""
    display_attributes_read: frozenset[str] = frozenset()
    """The display attributes that a method's code reads, and that can thus change a result."""
    strings: frozenset[str] = frozenset()
    """The string literals."""


@cache
def parse_syntax(source: bytes, package: str = "", methods: frozenset[str] = frozenset()) -> Syntax:
    """Parse a module of `package`, omitting the display attributes of the classes in `methods`."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a file that cannot be imported
        return Syntax(hashlib.sha256(source).hexdigest())
    nodes = list(ast.walk(tree))
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name in methods]
    for node in nodes:
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_no_op(statement)]
    for node in classes:
        node.body = [statement for statement in node.body if not _is_display_attribute(statement)]
    owners = {"self", "cls", "type(self)", "self.__class__", *methods}
    attributes_read = frozenset(
        node.attr
        for cls in classes
        for node in ast.walk(cls)
        if isinstance(node, ast.Attribute)
        and node.attr in DISPLAY_ATTRIBUTES
        and ast.unparse(node.value) in owners
    )
    digest = hashlib.sha256(_serialize(tree).encode()).hexdigest()
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    strings = frozenset(value for value in constants if isinstance(value, str))
    return Syntax(digest, frozenset(_list_imports(nodes, package)), attributes_read, strings)


def _serialize(node: object) -> str:
    if isinstance(node, list):
        return f"[{','.join(map(_serialize, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # versions differ in how they split an f-string's text
        parts = (
            str(part.value) if isinstance(part, ast.Constant) else f"\0{_serialize(part)}\0"
            for part in node.values
        )
        return f"f{''.join(parts)!a}"
    if isinstance(node, ast.AST):
        # The fields that newer versions add are empty in older syntax, or 0 for `is_lazy`.
        fields = (
            f"{name}={_serialize(value)}"
            for name, value in ast.iter_fields(node)
            if value not in (None, []) and (name, value) != ("is_lazy", 0)
        )
        return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)


def _is_no_op(statement: ast.stmt) -> bool:
    """Return whether `statement` is a docstring, `...` or `pass`."""
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Pass)


def _is_display_attribute(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return False
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return all(ast.unparse(target) in DISPLAY_ATTRIBUTES for target in targets)


def _list_imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if module := ".".join(filter(None, [parent, node.module])):
                yield module
                yield from (f"{module}.{alias.name}" for alias in node.names)
