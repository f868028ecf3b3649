"""Debian's NBD clients and file system tools, which `make` unpacks; or else the system's own."""

import os
import shutil
import sysconfig
from pathlib import Path

from harness import ROOT

UNPACKED = ROOT / "build/clients/block"
LIBRARIES = UNPACKED / "usr/lib" / sysconfig.get_config_var("MULTIARCH")


def program(name: str) -> str:
    folders = [UNPACKED / folder for folder in ("usr/bin", "usr/sbin", "sbin")]
    found = shutil.which(name, path=":".join(map(str, [*folders, "/usr/bin", "/usr/sbin"])))
    assert found, f"{name} must be installed"
    return found


def environment() -> dict[str, str]:
    folders = [LIBRARIES, LIBRARIES / "ceph", UNPACKED / "lib" / LIBRARIES.name]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def bytes_under(folder: Path) -> int:
    """Of a folder whose files come and go."""
    total = 0
    for entry in os.scandir(folder):
        try:
            total += entry.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total
