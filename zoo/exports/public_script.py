"""The part of a user's script that defines their model, without its text's paths and its notes."""

import ast
import re
import symtable
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pprint import pformat

from zoo.settings.model import CUSTOM, built_in_families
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
    """A script of the model's class and all that it uses, as written, and then its recipe.

    The recipe has the settings of `record`, but for those of the text.
    """
    source = decode_source(script)
    statements = [node for node in ast.parse(source).body if not _runs_only_as_main(node)]
    changed = _names_changed(statements)
    name = record.family.removeprefix(CUSTOM)
    if any(name in names for names in changed.values()):
        model_line = ""
        needed = {name}
    else:
        # The class is another module's, or a function makes it: keep how the recipe gets it.
        model_line = _model_line(source, name)
        needed = _names_read(model_line)
    code = [_as_written(source, node) for node in _statements_for(needed, changed)]
    if model_line:
        code.append(model_line)
    settings = {key: value for key, value in record.settings.items() if not key.startswith("data.")}
    listed = pformat(settings, sort_dicts=False).replace("\n", "\n    ")
    return ("\n\n".join(code) + _RECIPE.format(family=record.family, settings=listed)).encode()


def _model_line(source: str, class_name: str) -> str:
    """How the script gets a model of this class, as an assignment. It is "" if it gives no model.

    Of several, it is the first that names the class, or else the first that is not built in.
    """
    models = list(_model_expressions(source, class_name))
    built_in = {kind.__name__ for kind in built_in_families().values()}
    naming = [model for model in models if class_name in _words(model)]
    unknown = [model for model in models if not built_in & _words(model)]
    likeliest_first = [*naming, *unknown, *models]
    return f"model = {likeliest_first[0]}" if models else ""


def _model_expressions(source: str, class_name: str) -> Iterator[str]:
    """The code of each value that is given as `model=...` or as `.changed({"model": ...})`.

    Any other dictionary may be the user's notes, so it counts only if it calls the class.
    """
    given_to_changed: list[ast.expr] = []
    for node in ast.walk(ast.parse(source)):  # a call comes before its arguments
        if isinstance(node, ast.keyword) and node.arg == "model":
            yield ast.unparse(node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".changed"):
            given_to_changed += node.args
        elif isinstance(node, ast.Dict) and (model := _model_entry(node)):
            calls_class = isinstance(model, ast.Call) and class_name in _words(
                ast.unparse(model.func)
            )
            if node in given_to_changed or calls_class:
                yield ast.unparse(model)


def _model_entry(node: ast.Dict) -> ast.expr | None:
    for key, value in zip(node.keys, node.values, strict=True):
        if isinstance(key, ast.Constant) and key.value == "model":
            return value
    return None


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def _statements_for(names: set[str], changed: dict[ast.stmt, set[str]]) -> list[ast.stmt]:
    """The statements that change these names, and those that they need in turn, in order."""
    needed = set(names)
    kept: set[ast.stmt] = set()
    while True:
        more = [
            node
            for node in changed
            if node not in kept and (changed[node] & needed or _is_always_needed(node))
        ]
        if not more:
            return [node for node in changed if node in kept]
        kept.update(more)
        for node in more:
            needed |= _names_read(ast.unparse(node))
            if _imported(node) - _LIBRARIES:
                needed.add(_SEARCH_PATH)


def _runs_only_as_main(node: ast.stmt) -> bool:
    is_plain_if = isinstance(node, ast.If) and not node.orelse
    return is_plain_if and ast.unparse(node).startswith("if __name__ == '__main__':")


def _is_always_needed(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (
        node.module == "__future__" or node.names[0].name == "*"
    )


def _imported(node: ast.stmt) -> set[str]:
    """The top-level packages that a statement imports."""
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        modules = [node.module or ""]
    else:
        modules = []
    return {module.partition(".")[0] for module in modules}


def _names_changed(statements: list[ast.stmt]) -> dict[ast.stmt, set[str]]:
    """The global names that each statement binds, or whose objects it may alter."""
    bound = {node: _names_bound(node) for node in statements}
    modules = set().union(*(bound[node] for node in statements if isinstance(node, _IMPORTS)))
    functions = {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}
    changed = {}
    for node in statements:
        ran: set[str] = set()
        waiting = list(_run_at_once(node))
        names = bound[node]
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
                if is_method and _root(part.value) not in modules:
                    names.add(_root(part.value))
        if _SEARCH_PATH in ast.unparse(node):
            names.add(_SEARCH_PATH)
        changed[node] = names
    return changed


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, but for the bodies of the functions that it defines."""
    yield node
    is_function = isinstance(node, ast.FunctionDef)
    for child in ast.iter_child_nodes(node):
        if not (is_function and isinstance(child, ast.stmt)):
            yield from _run_at_once(child)


def _root(node: ast.expr) -> str:
    """The name that an expression begins with, such as `a` in `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _names_bound(node: ast.stmt) -> set[str]:
    symbols = symtable.symtable(ast.unparse(node), "recipe.py", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def _names_read(code: str) -> set[str]:
    """The global names that `code` reads. A function's own `path` is not the script's."""
    names: set[str] = set()
    scopes = [symtable.symtable(code, "recipe.py", "exec")]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        is_function = isinstance(scope, symtable.Function)
        read = (symbol for symbol in scope.get_symbols() if symbol.is_referenced())
        names |= {symbol.get_name() for symbol in read if symbol.is_global() or not is_function}
    return names


def _as_written(source: str, node: ast.stmt) -> str:
    decorators = (f"@{ast.unparse(one)}\n" for one in getattr(node, "decorator_list", ()))
    return f"{''.join(decorators)}{ast.get_source_segment(source, node)}"
