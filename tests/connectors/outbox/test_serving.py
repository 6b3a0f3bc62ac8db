import sqlalchemy as sa

from holdback.client.outbox.writer import Outbox
from holdback.schemas.topics import Topic
from tests.support.local import eventually
from tests.support.outbox import notification
from tests.support.workers import holdback


def test_a_worker_relays_what_commits_and_a_rolled_back_cancellation_has_no_effect(serve):
    worker = serve(config='[outbox]\nurl = "sqlite:///${DATABASE}"\ninterval = "20ms"', env={"DATABASE": "app.db"})
    eventually(lambda: "app.db does not exist" in worker.log)
    created = holdback("outbox", "create", "--config", worker.folder / "holdback.toml", env={"DATABASE": "app.db"})
    assert created.returncode == 0, created.stderr
    with sa.create_engine(f"sqlite:///{worker.folder}/app.db", poolclass=sa.NullPool).connect() as connection:
        Outbox().add(connection, notification("a"), notification("b"))
        connection.commit()
        eventually(lambda: len(worker.get("/v1/tenants/acme/inboxes/ann").json()["notices"]) == 2)
        for request_id, end in (("a", connection.rollback), ("b", connection.commit)):
            Outbox().add(connection, {"type": "cancellation", "tenant": "acme", "request_id": request_id})
            end()
    with worker.client() as client:

        def withdrawn():
            outcomes = client.outcomes(Topic.NOTICE_OUTCOMES, follow=False)
            return [outcome.notice_id for outcome in outcomes if outcome.type == "notice.withdrawn"]

        assert eventually(withdrawn) == ["b/ann"]
    assert "Traceback" not in worker.log
