"""Checks that each folder of src/ includes only the layers beneath it."""

import re
import sys
from pathlib import Path

# From the bottom up. Folders in one layer may not include each other.
LAYERS = [
    ["base"],
    ["format"],
    ["disk"],
    ["meta"],
    ["cluster"],
    ["store"],
    ["object"],
    ["stream", "table", "schema", "volume"],
    ["convert"],
    ["brain"],
    ["access"],
    ["server"],
    ["client"],
    ["sql", "mount"],
    ["cli"],
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
# These reach a server only through its protocols. Two files run the server's code instead.
CLIENT_SIDE = {"client", "sql", "mount", "cli"}
SHARED = {"base", "format"}
RUN_SERVER_CODE = {"cli/serve.c", "cli/train.c"}


def fault(source: str, header: str) -> str | None:
    """Why `source` may not include `header`; both are paths below src/."""
    here, there = source.split("/")[0], header.split("/")[0]
    if here not in RANKS or there not in RANKS:
        return "is not in a layer"
    if here == there:
        return None
    if RANKS[there] >= RANKS[here]:
        return "is not in a lower layer"
    if header.endswith("internal.h"):
        return "is private to its folder"
    if here in CLIENT_SIDE and there not in CLIENT_SIDE | SHARED and source not in RUN_SERVER_CODE:
        return "belongs to the server"
    return None


def main() -> int:
    root = Path(__file__).resolve().parent.parent / "src"
    faults = 0
    for path in sorted(path for path in root.rglob("*") if path.is_file()):
        source = path.relative_to(root).as_posix()
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            if reason := fault(source, header):
                print(f"src/{source}: {header} {reason}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
