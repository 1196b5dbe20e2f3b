import asyncio
import time

import pytest
import sqlalchemy as sa

from tinsmith.agent.events import UserSaid
from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.errors import Invalid
from tinsmith.files.folder import Folder
from tinsmith.runs.events import Requested
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run, session_of
from tinsmith.runs.tape import Answer, Tape
from tinsmith.store.tables.runs import audit, conversations, events, runs, tapes
from tinsmith.telemetry import retention

DAY = 86_400


def store(home, name, days, status="succeeded", write="answered", **fields):
    then = time.time() - days * DAY
    run = Run(id=name, kind="chat", workspace="w", caller="ann", created=then, status=status, **fields)
    log, tape = RunLog(home.run_store, run), Tape()
    log.save()
    log.record(UserSaid(text="Hi"))
    log.audit(Requested(time=then, method="GET", url="https://a.test", host="a.test", decision="read"))
    tape.add(name, Answer(), "POST").state = write
    home.run_store.tapes.save(run, "1", tape)
    if run.conversation:
        home.database.put(
            conversations,
            id=run.conversation,
            workspace="w",
            caller="ann",
            title="",
            created=0,
            file_bytes=0,
        )
        scratch(home, run.conversation).write("kept.txt", b"x")


def scratch(home, conversation):
    return home.workspaces.layer("w", session_of("ann", conversation), Folder(home.config.root))


async def left(home, column):
    return {row[0] for row in await home.database.rows(sa.select(column))}


async def test_old_runs_go_with_all_that_hangs_on_them_and_the_audit_by_its_own_age(
    tmp_path, database_variables
):
    ages = {"TINSMITH_RETENTION_DAYS": "30", "TINSMITH_AUDIT_RETENTION_DAYS": "365"}
    async with open_home(Config(tmp_path, database_variables | ages)) as home:
        store(home, "ancient", 400, conversation="over")
        store(home, "old child", 40, parent="ancient")
        store(home, "doubtful", 40, write="unknown")
        store(home, "waits", 40, status="waiting_approval")
        store(home, "child of waits", 40, parent="waits")
        store(home, "began", 40, conversation="in use")
        store(home, "went on", 1, conversation="in use")

        retention.start(home)
        async with asyncio.timeout(60):
            while "ancient" in await left(home, audit.c.run):
                await asyncio.sleep(0.02)

        kept = {"waits", "child of waits", "began", "went on"}
        assert await left(home, runs.c.id) == await left(home, events.c.run) == kept
        assert await left(home, tapes.c.run) == kept | {"doubtful"}
        assert await left(home, audit.c.run) == kept | {"doubtful", "old child"}
        assert await left(home, conversations.c.id) == {"in use"}
        assert [bool(scratch(home, name).stat("kept.txt")) for name in ("over", "in use")] == [False, True]


async def test_a_retention_that_is_not_a_number_of_days_is_refused(tmp_path):
    environ = {}
    async with open_home(Config(tmp_path, environ)) as home:
        for days in ("0", "-1", "30d", "nan", "inf"):
            environ["TINSMITH_RETENTION_DAYS"] = days
            with pytest.raises(Invalid, match="TINSMITH_RETENTION_DAYS"):
                retention.start(home)
