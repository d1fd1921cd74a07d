import pytest

from benchmarks.scale_out import drill, worker

pytest.importorskip("asyncpg", reason="This needs the scale-out dependency group, and PostgreSQL.")


@pytest.mark.parametrize("framework", worker.FRAMEWORKS)
def test_conversations_survive_a_killed_worker_and_the_database_stays_clean(framework):
    assert drill.run(framework, conversations=len(drill.STALLS)).summary() == []
