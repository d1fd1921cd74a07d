import pytest
from langgraph.checkpoint.sqlite import SqliteSaver


@pytest.fixture
def saver():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        yield saver
