"""Seeded work on versions, snapshots and clones, beside a model of what S3 must then show."""

import random
from dataclasses import dataclass, field

from s3_tools import body_of, failure, keys_of, set_versioning

# The long ones differ only past the end of a metadata key.
KEYS = ["a", "a+ é", "d/1", "d/2", "d/e/3", "z", *("k" * 600 + end for end in ("", "/1", "2"))]


@dataclass
class Bucket:
    """`versions` has each key's (id, body) pairs, the newest first. A marker's body is None."""

    kind: str = "bucket"
    source: str | None = None
    status: str | None = None
    versions: dict = field(default_factory=dict)

    def current(self):
        newest = {key: chain[0][1] for key, chain in sorted(self.versions.items()) if chain}
        return {key: body for key, body in newest.items() if body is not None}

    def add(self, key, body, given_id):
        chain = self.versions.setdefault(key, [])
        if self.status == "Enabled":
            assert given_id not in ["null", None, *(id for id, _ in chain)]
        else:
            assert given_id == ("null" if self.status else None)
            self.remove(key, "null")
        if self.status or body is not None:
            chain.insert(0, (given_id or "null", body))

    def remove(self, key, id):
        chain = self.versions.get(key, [])
        chain[:] = [version for version in chain if version[0] != id]


class Model:
    def __init__(self, servers, seed):
        self.servers, self.clients = servers, [server.s3() for server in servers]
        self.random, self.root, self.steps = random.Random(seed), f"model-{seed}", 0
        self.buckets = {self.root: Bucket()}
        self.s3.create_bucket(Bucket=self.root)

    @property
    def s3(self):
        return self.random.choice(self.clients)

    def pick(self, *kinds):
        names = [name for name, bucket in self.buckets.items() if bucket.kind in kinds]
        return self.random.choice(names) if names else None

    def pick_version(self, name):
        chains = self.buckets[name].versions.items()
        versions = [(key, *version) for key, chain in chains for version in chain]
        return self.random.choice(versions or [("a", "null", None)])

    def put(self, name, key):
        body = f"step {self.steps}".encode()
        reply = self.s3.put_object(Bucket=name, Key=key, Body=body)
        self.buckets[name].add(key, body, reply.get("VersionId"))

    def copy(self, name, key):
        other = self.pick("bucket", "snapshot", "clone")
        other_key, id, body = self.pick_version(other)
        source = {"Bucket": other, "Key": other_key, "VersionId": id}
        if body is None:
            assert failure(self.s3.copy_object, Bucket=name, Key=key, CopySource=source)[0] < 500
            return
        reply = self.s3.copy_object(Bucket=name, Key=key, CopySource=source)
        assert reply.get("CopySourceVersionId") == (id if self.buckets[other].status else None)
        self.buckets[name].add(key, body, reply.get("VersionId"))

    def delete(self, name, key):
        reply = self.s3.delete_object(Bucket=name, Key=key)
        assert reply.get("DeleteMarker", False) == bool(self.buckets[name].status)
        self.buckets[name].add(key, None, reply.get("VersionId"))

    def remove(self, name, _):
        key, id, _ = self.pick_version(name)
        self.s3.delete_object(Bucket=name, Key=key, VersionId=id)
        self.buckets[name].remove(key, id)

    def delete_many(self, name, key):
        picked = [self.pick_version(name) for _ in range(3)]
        objects = [{"Key": key, "VersionId": id} for key, id, _ in picked]
        objects.insert(self.random.randrange(4), {"Key": key})
        reply = self.s3.delete_objects(Bucket=name, Delete={"Objects": objects})
        for asked, done in zip(objects, reply["Deleted"], strict=True):
            assert asked.items() <= done.items()
            if "VersionId" in asked:
                self.buckets[name].remove(asked["Key"], asked["VersionId"])
            else:
                self.buckets[name].add(key, None, done.get("DeleteMarkerVersionId"))

    def switch(self, name, _):
        self.buckets[name].status = self.random.choice(["Enabled", "Enabled", "Suspended"])
        set_versioning(self.s3, name, self.buckets[name].status)

    def branch(self, kind, source):
        if source is not None and len(self.buckets) < 8:
            name = f"{self.root}-{self.steps}"
            self.servers[-1].admin("POST", f"buckets/{source}/{kind}", {"name": name})
            versions = {
                key: [("null", body)] for key, body in self.buckets[source].current().items()
            }
            self.buckets[name] = Bucket(kind, source, versions=versions)

    def snapshot(self, name, _):
        self.branch("snapshot", name)

    def clone(self, *_):
        self.branch("clone", self.pick("snapshot"))

    def discard(self, *_):
        if name := self.pick("snapshot", "clone"):
            is_needed = any(bucket.source == name for bucket in self.buckets.values())
            reply = self.servers[0].http("DELETE", f"/admin/v1/buckets/{name}")
            assert reply.status_code == (409 if is_needed else 200), reply.text
            if not is_needed:
                del self.buckets[name]

    def pages(self, call, size, **arguments):
        return list(
            self.s3.get_paginator(call).paginate(**arguments, PaginationConfig={"PageSize": size})
        )

    def check_listings(self, name):
        bucket, size = self.buckets[name], self.random.choice([2, 5, 1000])
        pages = self.pages("list_objects_v2", size, Bucket=name)
        assert [key for page in pages for key in keys_of(page)] == list(bucket.current())
        prefix, delimiter = self.random.choice([("", ""), ("", ""), ("", "/"), ("d/", "/")])
        pages = self.pages(
            "list_object_versions", size, Bucket=name, Prefix=prefix, Delimiter=delimiter
        )
        wanted = {"Versions": [], "DeleteMarkers": [], "CommonPrefixes": []}
        for key, chain in sorted(bucket.versions.items()):
            folder, is_below, _ = key.removeprefix(prefix).partition(delimiter or "\0")
            for age, (id, body) in enumerate(chain if key.startswith(prefix) else []):
                if not is_below:
                    wanted["Versions" if body else "DeleteMarkers"].append((key, id, age == 0))
                elif (prefix + folder + "/",) not in wanted["CommonPrefixes"]:
                    wanted["CommonPrefixes"].append((prefix + folder + "/",))
        shown = ("Prefix", "Key", "VersionId", "IsLatest")
        for kind, items in wanted.items():
            listed = [item for page in pages for item in page.get(kind, [])]
            assert [tuple(item[at] for at in shown if at in item) for item in listed] == items

    def check(self, name):
        self.check_listings(name)
        current = self.buckets[name].current()
        for key in self.random.sample(KEYS, 2):
            if key in current:
                assert body_of(self.s3, Bucket=name, Key=key) == current[key]
            else:
                assert failure(self.s3.get_object, Bucket=name, Key=key) == (404, "NoSuchKey")
        key, id, body = self.pick_version(name)
        if body is not None:
            assert body_of(self.s3, Bucket=name, Key=key, VersionId=id) == body

    def work(self, steps):
        weights = {self.put: 8, self.copy: 3, self.delete: 3, self.remove: 3, self.delete_many: 1}
        weights |= {self.switch: 1, self.snapshot: 2, self.clone: 1, self.discard: 2}
        for action in self.random.choices(list(weights), list(weights.values()), k=steps):
            self.steps += 1
            action(self.pick("bucket", "clone"), self.random.choice(KEYS))
            if self.steps % 5 == 0:
                self.check(self.pick("bucket", "snapshot", "clone"))

    def finish(self):
        """Checks each bucket, and deletes it."""
        for name in reversed(self.buckets):
            self.check(name)
            while name == self.root and any(self.buckets[name].versions.values()):
                assert failure(self.s3.delete_bucket, Bucket=name) == (409, "BucketNotEmpty")
                self.remove(name, None)
            self.servers[0].admin("DELETE", f"buckets/{name}")
