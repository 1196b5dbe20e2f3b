import pytest
import pytest_asyncio

from tests.sandbox.memory_host import MemoryHost
from tinsmith_sandbox import Limits, Pool, Snippet


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("deno")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pool(cache_dir):
    pool = Pool(cache_dir, warm=1)
    await pool.start()
    yield pool
    await pool.close()


@pytest.fixture
def host():
    return MemoryHost()


@pytest.fixture
def run(pool, host):
    """Runs a job, or a snippet's code, for one owner; other keywords are limits."""

    async def run(job, *, fresh=False, **limits):
        job = Snippet(job) if isinstance(job, str) else job
        return await pool.run(job, host, owner="tests", limits=Limits(**limits), fresh=fresh)

    return run


@pytest.fixture
def value(run):
    async def value(job, **options):
        outcome = await run(job, **options)
        assert outcome.error is None
        return outcome.value

    return value
