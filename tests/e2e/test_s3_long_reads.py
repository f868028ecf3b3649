"""A long reply is read from the disks in large steps."""

import random

MIB = 1 << 20


def test_it_is_right_with_damage_to_both_replicas_within_one_step(start_server, tmp_path):
    disks = [tmp_path / "a", tmp_path / "b"]
    server = start_server(
        {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": "replica:2"}
    )
    s3, data = server.s3(), random.Random(1).randbytes(17 * MIB + 3)
    s3.create_bucket(Bucket="long")
    s3.put_object(Bucket="long", Key="key", Body=data)
    for number, disk in enumerate(disks):
        (replica,) = (path for path in disk.iterdir() if 17 * MIB < path.stat().st_size < 18 * MIB)
        with replica.open("r+b") as file:
            file.seek(5 * MIB + 200_000 * (number + 1))
            file.write(b"damage")
    for start in (0, 70_001):
        reply = s3.get_object(Bucket="long", Key="key", Range=f"bytes={start}-")
        assert reply["Body"].read() == data[start:]
