"""A real PostgreSQL: one named in the environment, else a container, else the system's binaries started on loopback."""

import os
import uuid

import pytest
import sqlalchemy as sa

from benchmarks.postgres import find_initdb, local_postgres
from tests.support.local import docker_answers, unavailable

SETTINGS = "-c wal_level=logical -c fsync=off"


@pytest.fixture(scope="session")
def postgres_server():
    if url := os.environ.get("HOLDBACK_TEST_POSTGRES"):
        yield url
    elif docker_answers():
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver="psycopg").with_command(f"postgres {SETTINGS}") as container:
            yield container.get_connection_url()
    elif find_initdb() is None:
        unavailable("PostgreSQL is not installed, and Docker is not running")
    else:
        with local_postgres(SETTINGS) as url:
            yield url


@pytest.fixture
def postgres_url(postgres_server):
    """The SQLAlchemy URL of a new, empty database."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    engine = sa.create_engine(postgres_server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return sa.make_url(postgres_server).set(database=name).render_as_string(hide_password=False)
