import contextlib

import pytest

from cluster import Services
from harness import Server
from wire import Connection

# So that a failure in the checker shows its values.
pytest.register_assert_rewrite("history")


@pytest.fixture
def start_server(tmp_path):
    """Starts servers with the given settings, and checks that each stops cleanly."""
    servers = []

    def start(settings=None):
        folder = tmp_path / f"server-{len(servers)}"
        folder.mkdir()
        servers.append(Server(folder, settings))
        return servers[-1].start()

    yield start
    for running in servers:
        running.stop()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def connect():
    """Opens bare Kafka connections to a server."""
    with contextlib.ExitStack() as opened:
        yield lambda server: opened.enter_context(Connection(server))


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """PostgreSQL and SeaweedFS. They are shared, as SeaweedFS takes 15 s to accept writes."""
    with Services(tmp_path_factory.mktemp("services")) as running:
        yield running
