"""No compiled function takes more arguments than a reader can keep track of."""

import ast
from pathlib import Path

import vicinal_models

MAX_ARGUMENTS = 10
COMPILING_DECORATORS = {"kernel", "inline", "inline_fastmath"}


def compiled_functions(source):
    """Yield the name and the number of arguments of each compiled function in some source, nested ones included."""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.FunctionDef):
            continue
        decorators = {ast.unparse(decorator).split(".")[-1] for decorator in node.decorator_list}
        if decorators & COMPILING_DECORATORS:
            yield node.name, len(node.args.posonlyargs + node.args.args + node.args.kwonlyargs)


def test_compiled_functions_are_found_however_they_are_written():
    source = """
@kernel
def plain(a, /, b, *, c): ...

@cache
def factory(a):
    @jit.inline_fastmath
    def nested(a, b): ...
"""
    assert dict(compiled_functions(source)) == {"plain": 3, "nested": 2}


def test_no_compiled_function_takes_over_ten_arguments():
    root = Path(vicinal_models.__file__).parent
    counts = [
        (f"{path.relative_to(root)}: {name}", count)
        for path in sorted(root.rglob("*.py"))
        for name, count in compiled_functions(path.read_text(encoding="utf-8"))
    ]
    assert counts
    too_long = [f"{function} takes {count}" for function, count in counts if count > MAX_ARGUMENTS]
    assert not too_long, "Group these functions' arguments in named tuples:\n" + "\n".join(too_long)
