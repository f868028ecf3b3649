"""Runs `streamlake mount`, and always unmounts."""

import contextlib
import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, wait_until
from postgres import end_with_parent


def is_mounted(folder):
    return f" {folder} " in Path("/proc/self/mounts").read_text()


class Mount:
    def __init__(self, server, place, folder, *flags):
        folder.mkdir(exist_ok=True)
        self.path, self.log = folder, folder.with_suffix(".log")
        command = [BINARY, "mount", place, folder, *server.client_flags(), *map(str, flags)]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, preexec_fn=end_with_parent)

    def __truediv__(self, name):
        return self.path / name

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def peak_memory_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@contextlib.contextmanager
def mounted(*arguments):
    mount = Mount(*arguments)
    try:
        wait_until(lambda: "mounted" in mount.log.read_text() or mount.process.poll(), "the mount")
        assert is_mounted(mount.path), mount.log.read_text()
        yield mount
        if mount.process.returncode is None:
            assert mount.stop() == 0, mount.log.read_text()
        assert not is_mounted(mount.path)
    finally:
        mount.process.kill()
        mount.process.wait()
        if is_mounted(mount.path):
            unmount = ["umount", "-l"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
            subprocess.run([*unmount, mount.path], check=True)


def refusal(call, *arguments):
    """The name of the errno that it fails with."""
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return errno.errorcode[caught.value.errno]


def tree_of(folder, describe=lambda path: None if path.is_dir() else path.read_bytes()):
    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def objects_of(s3, bucket):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}
