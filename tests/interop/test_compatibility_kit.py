"""Iceberg's own REST compatibility kit, for tables and for views."""

import pytest

from jvm import JavaProgram

FLAGS = [
    "-Drck.local=false",
    "-Drck.requires-namespace-create=true",
    "-Drck.supports-names-with-dot=true",
    "-Drck.overrides-requested-location=true",
    # The kit commits data files that do not exist, under /path/to.
    "-Dtable-default.commit.check-files=false",
]
# The tests that cannot pass, with what their failure must say.
NEEDS_VERSION_3 = "format version 3 is not supported"
CANNOT_PASS = {
    "tables": {
        "createTableTransaction[3]": NEEDS_VERSION_3,
        "testCreateTableWithDefaultColumnValue": NEEDS_VERSION_3,
        # It renames the metadata file as if it were on the local disk.
        "testLoadTableWithMissingMetadataFile": "NoSuchFileException",
        # They move the table to a folder on the client's disk.
        "testCompleteReplaceTransaction": "a location must be s3://",
        "testCompleteCreateOrReplaceTransactionReplace": "a location must be s3://",
    },
    # It wants the server to write into a folder on the client's disk.
    "views": {"createViewWithCustomMetadataLocation": "custom-location"},
}


@pytest.fixture(scope="module")
def kit(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    # The catalog hands out the S3 endpoint. Should it ever not, requests fail on our HTTP port.
    environment = {"AWS_ENDPOINT_URL": server.url}
    with JavaProgram(
        "CompatibilityKit.java", "iceberg", folder, server.url, FLAGS, environment
    ) as program:
        yield program.ask


@pytest.mark.parametrize(("suite", "passes"), [("tables", 96), ("views", 49)])
def test_kit(kit, suite, passes):
    outcomes = kit(suite)
    failures = {test["name"]: test["trace"] for test in outcomes if test["status"] == "FAILED"}
    for name, words in CANNOT_PASS[suite].items():
        assert words in failures.pop(name)
    assert not failures, "\n".join(f"{name}: {why[:1000]}" for name, why in failures.items())
    # The others are for catalogs with tables outside any namespace, and leave themselves out.
    assert sum(test["status"] == "SUCCESSFUL" for test in outcomes) == passes
