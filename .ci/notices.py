"""Prints the licences of the crates that the program is built from. Reads the output of `cargo metadata`."""

import json
import sys
from pathlib import Path
from typing import Any

NOTICE_NAMES = ("licen", "copying", "notice", "unlicense")


def linked(resolve: dict[str, Any]) -> set[str]:
    nodes = {node["id"]: node for node in resolve["nodes"]}
    found: set[str] = set()
    pending = [resolve["root"]]
    while pending:
        for dependency in nodes[pending.pop()]["deps"]:
            is_normal = any(kind["kind"] is None for kind in dependency["dep_kinds"])
            if is_normal and dependency["pkg"] not in found:
                found.add(dependency["pkg"])
                pending.append(dependency["pkg"])
    return found


def main() -> None:
    metadata = json.load(sys.stdin)
    wanted = linked(metadata["resolve"])
    for package in metadata["packages"]:
        if package["id"] not in wanted:
            continue
        print(f"==== {package['name']} {package['version']}: {package['license']}\n")
        for path in sorted(Path(package["manifest_path"]).parent.iterdir()):
            if path.is_file() and path.name.lower().startswith(NOTICE_NAMES):
                print(path.read_text(encoding="utf-8", errors="replace"))


if __name__ == "__main__":
    main()
