import pytest

from harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A module's tests share one server, as they share one JVM, which is slow to start."""
    server = Server(tmp_path_factory.mktemp("server")).start()
    yield server
    server.stop()


@pytest.fixture
def topic(request):
    """A name that no other test has."""
    return request.node.name.removeprefix("test_").replace("[", "_").removesuffix("]")
