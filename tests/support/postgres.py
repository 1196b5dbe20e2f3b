"""A new database on the Postgres that TEST_POSTGRES_URL names."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from tinsmith.store.connect import connect


@contextmanager
def postgres_database():
    url = os.environ.get("TEST_POSTGRES_URL")
    if not url:
        pytest.skip(
            "Set TEST_POSTGRES_URL to a Postgres server; `.ci/postgres` starts one and prints its URL."
        )
    name, admin = (
        f"tinsmith_{uuid.uuid4().hex[:12]}",
        connect(url).execution_options(isolation_level="AUTOCOMMIT"),
    )
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield sa.make_url(url).set(database=name).render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
        admin.dispose()
