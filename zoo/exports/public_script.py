"""The part of a user's script that defines their model, without its text's paths and its notes."""

import ast
import symtable
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pprint import pformat

from zoo.settings.model import CUSTOM
from zoo.store.record import Member, Record

_IMPORTS = ast.Import | ast.ImportFrom
_LIBRARIES = {*sys.stdlib_module_names, "zoo", "keras", "tensorflow", "jax", "numpy", "pydantic"}
_SEARCH_PATH = "sys.path"  # counts as a name, which an import of the user's own module reads
_RECIPE = """

import zoo

recipe = zoo.Recipe.from_flat(
    {family!r},
    {settings},
)
"""


def public_script(script: bytes, record: Record | Member) -> bytes:
    """The model's class and what that uses, as written; then `record`'s recipe, with no text."""
    source = decode_source(script)
    statements = [node for node in ast.parse(source).body if not _runs_only_as_main(node)]
    changed = _names_changed(statements)
    name = record.family.removeprefix(CUSTOM)
    needed, parts = {name}, []
    if not any(name in names for names in changed.values()):
        # The class is another module's, or a function makes it: keep how the recipe gets it.
        models = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.keyword))
        parts = [f"model = {ast.unparse(node.value)}" for node in models if node.arg == "model"][:1]
        needed = _names_read("".join(parts))
    kept: set[ast.stmt] = set()
    while more := [
        node
        for node in statements
        if node not in kept and (changed[node] & needed or _is_always_needed(node))
    ]:
        kept.update(more)
        needed = needed.union(*(_names_read(ast.unparse(node)) for node in more))
        needed |= {_SEARCH_PATH for node in more if _imported(node) - _LIBRARIES}
    code = [*(_as_written(source, node) for node in statements if node in kept), *parts]
    settings = {key: value for key, value in record.settings.items() if not key.startswith("data.")}
    listed = pformat(settings, sort_dicts=False).replace("\n", "\n    ")
    return ("\n\n".join(code) + _RECIPE.format(family=record.family, settings=listed)).encode()


def _runs_only_as_main(node: ast.stmt) -> bool:
    is_plain_if = isinstance(node, ast.If) and not node.orelse
    return is_plain_if and ast.unparse(node).startswith("if __name__ == '__main__':")


def _is_always_needed(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (
        node.module == "__future__" or node.names[0].name == "*"
    )


def _imported(node: ast.stmt) -> set[str]:
    modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
    return {module.partition(".")[0] for module in modules}


def _names_changed(statements: list[ast.stmt]) -> dict[ast.stmt, set[str]]:
    """The global names that each statement binds, or whose objects it may alter."""
    bound = {node: _names_bound(node) for node in statements}
    modules = set().union(*(bound[node] for node in statements if isinstance(node, _IMPORTS)))
    functions = {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}
    changed = {}
    for node in statements:
        ran: set[str] = set()
        waiting, names = list(_run_at_once(node)), bound[node]
        while waiting:
            part = waiting.pop()
            if isinstance(part, ast.Name) and part.id in functions.keys() - ran:
                ran.add(part.id)  # it may be called here, and do any of this itself
                waiting += ast.walk(functions[part.id])
            elif isinstance(part, ast.Global):
                names.update(part.names)
            elif isinstance(part, ast.Attribute | ast.Subscript) and type(part.ctx) is ast.Store:
                names.add(_root(part))
            elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
                # TABLE.update(...) alters the table, but zoo.run(...) does not alter zoo.
                is_method = isinstance(part.value.func, ast.Attribute)
                names |= {_root(part.value)} - modules if is_method else set()
        changed[node] = names | {_SEARCH_PATH} if _SEARCH_PATH in ast.unparse(node) else names
    return changed


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """All of a statement but the bodies of the functions that it defines."""
    yield node
    is_function = isinstance(node, ast.FunctionDef)
    for child in ast.iter_child_nodes(node):
        if not (is_function and isinstance(child, ast.stmt)):
            yield from _run_at_once(child)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _names_bound(node: ast.stmt) -> set[str]:
    symbols = symtable.symtable(ast.unparse(node), "recipe.py", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def _names_read(code: str) -> set[str]:
    """The global ones: a function's own `path` is not the script's."""
    names, scopes = set(), [symtable.symtable(code, "recipe.py", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        is_function = isinstance(scope, symtable.Function)
        read = (symbol for symbol in scope.get_symbols() if symbol.is_referenced())
        names |= {symbol.get_name() for symbol in read if symbol.is_global() or not is_function}
    return names


def _as_written(source: str, node: ast.stmt) -> str:
    decorators = (f"@{ast.unparse(one)}\n" for one in getattr(node, "decorator_list", ()))
    return f"{''.join(decorators)}{ast.get_source_segment(source, node)}"
