"""Fail if any source files of a crate import each other, directly or in a ring.

A name counts for the file that defines it, so a module's list of re-exports imports nothing. Tests do not count.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]


def expand(tree: str) -> Iterator[Name]:
    """Every path of a `use` tree such as `a::{b, c::{self, d}}`."""
    groups: list[list[str]] = [[]]
    path: list[str] = []
    for token in re.findall(r"\w+(?: as \w+)?|[{},]", f"{tree},"):
        if token == "{":
            groups.append(path)
            path = []
        elif token in ",}":
            if path:
                yield tuple(part for group in [*groups, path] for part in group if part != "self")
            path = []
            if token == "}":
                groups.pop()
        else:
            path.append(token.split()[0])


@dataclass
class Module:
    file: Path
    name: Name
    used: list[Name] = field(default_factory=list)
    exported: dict[str, Name] = field(default_factory=dict)

    def absolute(self, path: Name) -> Name:
        if path[0] == "crate":
            return path[1:]
        ups = path.count("super")
        return self.name[: len(self.name) - ups] + path[ups:]


def read(file: Path, root: Path) -> Module:
    parts = file.relative_to(root).with_suffix("").parts
    module = Module(file, parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts)
    text = re.split(r"^#\[cfg\((?:all\()?test\b.*\nmod \w+ \{", file.read_text(), flags=re.MULTILINE)[0]
    text = re.sub(r"//.*", "", text)
    use = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
    rest = use.sub("", text)
    in_scope: dict[str, Name] = {}
    for is_public, tree in use.findall(text):
        for path in expand(tree):
            in_scope[path[-1]] = path
            if is_public:
                module.exported[path[-1]] = module.absolute(path)
            if not is_public or re.search(rf"(?<!mod )\b{path[-1]}\b", rest):
                module.used.append(module.absolute(path))
    for first, *more in (path.split("::") for path in re.findall(r"\b\w+(?:::\w+)+", rest)):
        module.used.append(module.absolute((*in_scope.get(first, (first,)), *more)))
    return module


def definer(path: Name, modules: dict[Name, Module]) -> Module | None:
    length = max(length for length in range(len(path) + 1) if path[:length] in modules)
    module, rest = modules[path[:length]], path[length:]
    if rest and rest[0] in module.exported and module.exported[rest[0]] != path[: length + 1]:
        return definer(module.exported[rest[0]] + rest[1:], modules)
    return module if not rest or re.search(rf"\b{rest[0]}\b", module.file.read_text()) else None


def cycles(root: Path) -> Iterator[list[Path]]:
    files = [file for file in sorted(root.rglob("*.rs")) if "tests" not in file.relative_to(root).parts]
    modules = {module.name: module for module in (read(file, root) for file in files)}
    imports = {
        module.file: {found.file for path in module.used if (found := definer(path, modules))} - {module.file}
        for module in modules.values()
    }
    while True:
        try:
            return TopologicalSorter(imports).prepare()
        except CycleError as error:
            ring: list[Path] = error.args[1][::-1]
            imports[ring[0]].discard(ring[1])
            yield ring


def main() -> int:
    tracked = subprocess.run(["git", "ls-files", "*/lib.rs", "*/main.rs"], capture_output=True, text=True, check=True)
    roots = sorted({Path(file).parent for file in tracked.stdout.split() if "src" in Path(file).parts})
    rings = [ring for root in roots for ring in cycles(root)]
    for ring in rings:
        print(" -> ".join(map(str, ring)))
    return bool(rings)


if __name__ == "__main__":
    sys.exit(main())
