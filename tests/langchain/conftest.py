import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver


@pytest.fixture
def saver():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        yield saver


@pytest.fixture
def memory():
    """A checkpointer for sync and async runs alike."""
    return InMemorySaver()


@pytest.fixture(params=[True, False], ids=["sync", "async"])
def sync(request):
    return request.param
