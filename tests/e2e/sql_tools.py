"""Runs many statements through one `streamlake sql`, and looks at what they left."""

import json

from harness import Server, problem_of

END = {"end_of_statement": True}


def shared_server(tmp_path_factory):
    """A fixture for a whole module, whose tests name their tables apart."""
    server = Server(tmp_path_factory.mktemp("sql")).start()
    yield server
    server.stop()


def results(server, *statements):
    """The rows of each statement."""
    script = "".join(f"{text}\n; select true as end_of_statement;" for text in statements)
    result = server.cli("sql", "--format", "json", input=script.encode(), check=False)
    found = [[]]
    for row in map(json.loads, result.stdout.split(b"\n")[:-1]):
        found.append([]) if row == END else found[-1].append(row)
    assert result.returncode == 0, (statements[len(found) - 1], result.stderr.decode())
    return found[:-1]


def values(rows):
    return [tuple(row.values()) for row in rows]


def refusal(server, statement):
    return problem_of(server.cli("sql", statement, check=False))


def objects_of(server, *words):
    return list(map(json.loads, server.cli(*words, "--format", "json").stdout.splitlines()))


def live_files(server, table):
    return {
        file["path"] for file in server.admin("POST", f"tables/default/{table}/plan", {})["files"]
    }


def stored_files(server, location):
    """The data files under a table's location, whether or not it has them."""
    bucket, prefix = location.removeprefix("s3://").split("/", 1)
    listing = server.s3().list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/data/")
    return {f"s3://{bucket}/{item['Key']}" for item in listing.get("Contents", [])}
