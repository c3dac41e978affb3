"""Writes the type stubs of the `tarry` package in the given folder, from the module and declarations.pyi."""

import ast
import copy
import importlib
import re
import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

DECLARATIONS = Path(__file__).with_name("declarations.pyi")
NOT_DECLARED = ("__repr__", "__delitem__")


def name_of(node: ast.stmt) -> str:
    return ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else getattr(node, "name", "")


def annotate(function: ast.FunctionDef) -> None:
    """A function without annotations is an operator or an elementwise op."""
    if function.returns is None:
        function.returns = ast.Name("tarry.Tensor")
        function.args.posonlyargs = [each for each in function.args.posonlyargs if each.arg != "mod"]
        function.args.defaults = []
        for operand in function.args.posonlyargs:
            operand.annotation = None if operand.arg == "self" else ast.Name("tarry._TensorLike")
    for several in filter(None, [function.args.vararg, function.args.kwarg]):
        several.annotation = several.annotation or ast.Name("Any")


def as_method(function: ast.FunctionDef) -> ast.FunctionDef:
    method = copy.deepcopy(function)
    (method.args.posonlyargs or method.args.args)[0] = ast.arg("self")
    return method


def merge(found: ast.ClassDef, declared: ast.ClassDef, functions: dict[str, ast.FunctionDef]) -> None:
    taken = {*map(name_of, declared.body), *NOT_DECLARED}
    members = [] if isinstance(declared.body[0], ast.Expr) else list(declared.body)
    for member in found.body:
        if isinstance(member, ast.Expr):
            members.insert(0, member)
        elif isinstance(member, ast.FunctionDef) and member.name not in taken:
            members.append(member)
        elif name_of(member) in functions and name_of(member) not in taken:
            members.append(as_method(functions[name_of(member)]))
    found.bases, found.body = declared.bases, members


def stub_of(module: ModuleType, declarations: list[ast.stmt]) -> str:
    generator = StubGen(module)
    generator.put(module)
    tree = ast.parse(generator.get())
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    declared = {name_of(node): node for node in declarations}
    for node in tree.body:
        own = declared.get(name_of(node))
        if isinstance(node, ast.ClassDef) and isinstance(own, ast.ClassDef):
            merge(node, own, functions)
        elif isinstance(node, ast.FunctionDef) and isinstance(own, ast.FunctionDef):
            node.args, node.returns = own.args, own.returns
    found = set(map(name_of, tree.body)) - {""}
    preamble = [*ast.parse("import builtins\nfrom typing import Any").body]
    tree.body[1:1] = preamble + [node for node in declarations if name_of(node) not in found]
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            annotate(function)
    text = ast.unparse(tree).replace("import _collections\n", "")
    # The dtype `bool` hides the builtin.
    text = re.sub(r"(: |-> |\| |\[)bool\b(?=[ ,):=\]])", r"\1builtins.bool", text)
    # As NumPy's, comparisons give arrays, and nanobind does not say what a plain container holds.
    return f'# mypy: disable-error-code="override, type-arg"\n{text}\n'


def main(folder: Path) -> None:
    sys.path.insert(0, str(folder.parent))
    tarry = importlib.import_module("tarry")
    (folder / "__init__.pyi").write_text(stub_of(tarry, ast.parse(DECLARATIONS.read_text()).body))
    for name in ("nn", "onnx", "random"):
        (folder / f"{name}.pyi").write_text(stub_of(getattr(tarry, name), []))
    (folder / "py.typed").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
