import contextlib

import pytest

from harness import Server
from wire import Connection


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
