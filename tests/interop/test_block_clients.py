"""qemu, libnbd, fio and e2fsprogs on volumes."""

import json
import random
import subprocess

import pytest

import nbd
from block_tools import bytes_under, environment, program
from certificates import make_certificates
from harness import ROOT, Server, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), nbd.LISTEN).start()
    yield server
    server.stop()


def tool(name, *words, status=0, **options):
    command = [program(name), *map(str, words)]
    result = subprocess.run(command, env=environment(), capture_output=True, timeout=120, **options)
    assert result.returncode == status, (result.stdout[-2000:], result.stderr)
    return result.stderr if status else result.stdout


def volume(server, *words):
    return json.loads(server.cli("volume", *words, "--format", "json").stdout).get("uri")


def sparse_image(path):
    """Three stretches of data in 40 MiB. Returns its bytes."""
    with path.open("wb") as file:
        for offset, size in ((0, 4096), (3 * MIB, 17 * MIB), (39 * MIB, MIB)):
            file.seek(offset)
            file.write(random.Random(offset).randbytes(size))
    return path.read_bytes()


def test_qemu_img_and_nbdcopy(server, tmp_path):
    image = tmp_path / "image"
    expected = sparse_image(image)
    by_qemu, by_nbdcopy = (volume(server, "create", name, "40M") for name in ("qemu", "nbdcopy"))
    tool("qemu-io", "-f", "raw", "-c", "write -P 7 1M 1M", "-c", "read -P 7 1M 1M", by_qemu)
    tool("qemu-img", "convert", image, by_qemu)
    tool("nbdcopy", image, by_nbdcopy)
    for name, uri in (("qemu", by_qemu), ("nbdcopy", by_nbdcopy)):
        snapshot = volume(server, "snapshot", name, "s")
        assert tool("nbdcopy", uri, "-") == expected
        tool("qemu-img", "compare", image, snapshot)
        tool("nbdcopy", snapshot, tmp_path / "back")
        assert (tmp_path / "back").read_bytes() == expected
        data = [(0, 4096), (3 * MIB, 17 * MIB), (39 * MIB, MIB)]
        mapped = json.loads(tool("qemu-img", "map", "--output=json", uri))
        assert [(it["start"], it["length"]) for it in mapped if it["data"]] == data
        mapped = json.loads(tool("nbdinfo", "--map", "--json", uri))
        assert [(it["offset"], it["length"]) for it in mapped if it["type"] == 0] == data
        assert b"read-only" in tool("nbdcopy", image, snapshot, status=1)
    listed = json.loads(tool("nbdinfo", "--list", "--json", f"nbd://{server.nbd}"))["exports"]
    assert {"qemu": False, "qemu@s": True}.items() <= {
        (it["export-name"], it["is_read_only"]) for it in listed
    }


@pytest.mark.parametrize(
    "job",
    [
        "--rw=write --bs=1m --size=40m",
        "--rw=randwrite --bs=4k --size=4m --fsync=4",
        "--rw=randrw --bsrange=512-96k --size=24m --verify_backlog=64",
        "--rw=trimwrite --bs=64k --size=8m",
    ],
)
def test_fio_verifies(server, topic, tmp_path, job):
    uri = volume(server, "create", topic, "64M")
    flags = ["--name=job", "--ioengine=nbd", f"--uri={uri}", "--iodepth=16", "--verify=crc32c"]
    output = tool("fio", *flags, *job.split(), "--output-format=json", cwd=tmp_path)
    result = json.loads(output[output.index(b"{") :])["jobs"][0]
    assert result["error"] == 0
    assert result["read"]["io_bytes"] >= result["write"]["io_bytes"] > 0


def test_ext4_passes_e2fsck_after_a_crash(server, tmp_path):
    image, back = tmp_path / "ext4", tmp_path / "back"
    tool("mke2fs", "-q", "-t", "ext4", "-d", ROOT / "src", image, "256M")
    tool("qemu-img", "convert", "-n", image, volume(server, "create", "ext4", "256M"))
    server.kill()
    server.start()
    tool("nbdcopy", volume(server, "clone", "ext4", "ext4-clone"), back)
    tool("e2fsck", "-f", "-n", back)
    source = tool("debugfs", "-R", "cat /cli/main.c", back)
    assert source == (ROOT / "src/cli/main.c").read_bytes()


def test_a_terabyte_takes_what_is_written(start_server):
    server = start_server(nbd.LISTEN)

    def used():
        return bytes_under(server.data_dir / "pool")

    def qemu_io(name, *commands):
        flags = [word for command in commands for word in ("-c", command)]
        tool("qemu-io", "-f", "raw", "-t", "writeback", *flags, f"nbd://{server.nbd}/{name}")

    empty = used()
    volume(server, "create", "thin", "1T")
    qemu_io("thin", *(f"write -P {1 + number} {number * 10}G 1M" for number in range(100)))
    written = used()
    assert 100 * MIB <= written - empty < 101 * MIB
    volume(server, "snapshot", "thin", "s")
    volume(server, "clone", "thin@s", "clone")
    assert used() - written < MIB

    qemu_io("clone", *(f"discard {number * 10}G 512K" for number in range(100)))
    volume(server, "delete", "thin", "--snapshots")
    wait_until(lambda: used() - empty < 51 * MIB, "half of the space to return")
    qemu_io("clone", "read -P 0 990G 512K", f"read -P 100 {990 * 2**30 + MIB // 2} 512K")
    volume(server, "delete", "clone")
    wait_until(lambda: used() - empty < MIB, "the rest to return")


def test_a_key_logs_in(start_server, tmp_path):
    admin = start_server(nbd.LISTEN | {"auth.enable": "true"})
    image, keys = tmp_path / "image", tmp_path / "keys.psk"
    expected = sparse_image(image)
    uri = volume(admin, "create", "v", "40M")
    ann = admin.add_user("ann", "read volume v", "write volume v")
    key = json.loads(ann.cli("user", "self", "--format", "json").stdout)["nbd_key"]
    keys.write_text(f"ann:{key}\nadmin:{key}\n")
    host, port = admin.nbd.split(":")
    tool(
        *("qemu-img", "convert", "-n", image, "--target-image-opts"),
        *("--object", f"tls-creds-psk,id=key,endpoint=client,dir={tmp_path},username=ann"),
        f"driver=nbd,host={host},port={port},export=v,tls-creds=key",
    )
    with_key = f"{uri}?tls-psk-file={keys}"
    assert tool("nbdcopy", with_key.replace("//", "//ann@"), "-") == expected
    tool("nbdinfo", with_key.replace("//", "//admin@"), status=1)
    assert b"TLS" in tool("qemu-img", "info", uri.replace("nbds", "nbd"), status=1)


def test_a_certificate_serves_while_authentication_is_off(start_server, tmp_path):
    settings = make_certificates(tmp_path)
    (tmp_path / "ca-cert.pem").symlink_to(settings["tls.ca.file"])
    server = start_server(nbd.LISTEN | settings)
    server.ca_file = settings["tls.ca.file"]
    uri = volume(server, "create", "v", "1M")
    assert tool("nbdcopy", f"{uri}?tls-certificates={tmp_path}", "-") == bytes(MIB)
    assert b"TLS" in tool("qemu-img", "info", uri.replace("nbds", "nbd"), status=1)
