"""Container logs as Fluent Bit ships them from Kubernetes, from a seed. Pods come and go, and each
deployment brings label and annotation keys of its own."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

APPS = ["checkout", "search", "ledger", "gateway", "mailer", "catalog", "billing", "ingest"]
PATHS = ["/api/v1/orders", "/api/v1/items", "/healthz", "/metrics", "/login", "/api/v2/search"]
LIVE_PODS = 200
LINES_PER_NEW_POD = 40


def new_pod(rng: random.Random) -> dict[str, Any]:
    app, revision = rng.choice(APPS), rng.randbytes(5).hex()
    labels = {"app.kubernetes.io/name": app, "pod-template-hash": revision}
    for _ in range(rng.randrange(9)):
        labels[f"team{rng.randrange(50)}.example.com/flag-{rng.randrange(10**5)}"] = rng.choice(
            ["true", "false", "canary", revision]
        )
    pod: dict[str, Any] = {
        "pod_name": f"{app}-{revision}-{rng.randbytes(3).hex()}",
        "namespace_name": rng.choice(["prod", "staging", "kube-system", "batch"]),
        "pod_id": rng.randbytes(16).hex(),
        "labels": dict(sorted(labels.items())),
    }
    if rng.random() < 0.7:
        pod["annotations"] = {
            f"checksum/config-{rng.randrange(10**5)}": rng.randbytes(16).hex(),
            "sidecar.example.com/status": json.dumps({"containers": ["proxy"], "rev": revision}),
        } | {f"example.com/note-{rng.randrange(10**5)}": "on" for _ in range(rng.randrange(4))}
    return pod | {
        "host": f"node-{rng.randrange(60)}",
        "container_name": app,
        "docker_id": rng.randbytes(32).hex(),
        "container_image": f"images.example.com/{app}:1.{rng.randrange(40)}",
    }


def pod_logs(count: int, seed: int = 1) -> Iterator[bytes]:
    rng = random.Random(seed)

    def new_pod_text() -> str:
        return json.dumps(new_pod(rng), separators=(",", ":"))

    pods = [new_pod_text() for _ in range(LIVE_PODS)]
    start = datetime(2026, 3, 31, 3, tzinfo=UTC)
    for n in range(count):
        if n % LINES_PER_NEW_POD == 0:
            pods[rng.randrange(LIVE_PODS)] = new_pod_text()
        time = (start + timedelta(microseconds=n * 997)).strftime("%Y-%m-%dT%H:%M:%S.%f")
        line = (
            f'level=info msg=\\"GET {rng.choice(PATHS)}\\" status={rng.choice([200, 200, 404])}'
            f" took={rng.randrange(900)}ms trace={rng.getrandbits(64):016x}\\n"
        )
        yield (
            f'{{"time":"{time}{rng.randrange(1000):03}Z","stream":"stdout","_p":"F",'
            f'"log":"{line}","kubernetes":{rng.choice(pods)}}}'
        ).encode()
