"""The package's import rules."""

import ast
from graphlib import TopologicalSorter

from tests.helpers import ROOT

# A module may import from its own package and from those later in this list.
LAYERS = [
    "__main__",
    "main",
    "commands",
    "launchers",
    "system",
    "report",
    "pipeline",
    "corpora",
    "io",
    "speakers",
    "embeddings",
    "gmm",
    "frontend",
    "evaluation",
    "compute",
    "validation",
    "errors",
    "limits",
]
LIBRARY_OWNERS = {"click": {"main", "commands"}, "h5py": {"io"}}


def list_modules():
    paths = (ROOT / "scubm_cli").rglob("*.py")
    return {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}


def find_imports(path, modules):
    """Return the modules that `path` imports anywhere, including inside functions."""
    imports = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            imports.update(name if name in modules else node.module for name in submodules)
    return imports


def test_imports_follow_the_layers():
    modules = list_modules()
    del modules["scubm_cli"]  # The public API may re-export from any layer.
    graph = {name: find_imports(path, modules) for name, path in modules.items()}
    assert "click" in graph["scubm_cli.main"]
    violations = []
    for name, imports in graph.items():
        layer = name.split(".")[1]
        allowed_layers = LAYERS[LAYERS.index(layer) :]
        for imported in sorted(imports):
            points_up = imported in modules and imported.split(".")[1] not in allowed_layers
            if points_up or layer not in LIBRARY_OWNERS.get(imported.split(".")[0], {layer}):
                violations.append(f"{name} imports {imported}")
    assert violations == []
    TopologicalSorter(graph).prepare()  # Raises CycleError, which names the modules.
