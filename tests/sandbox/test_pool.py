import asyncio
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.sandbox.memory_host import MemoryHost
from tinsmith_sandbox import Limits, Pool, PoolBusy, Snippet, capacity
from tinsmith_sandbox.turns import Requester, Turns

SERVER = """
import sys, pathlib, uvloop
from tests.sandbox.memory_host import MemoryHost
from tinsmith_sandbox import Limits, Pool, Snippet

class Host(MemoryHost):
    async def mkdir(self, pid, exclusive):
        print(pid, flush=True)

job = Snippet("Deno.mkdirSync(String(Deno.pid)); for (;;);")
uvloop.run(Pool(pathlib.Path(sys.argv[1])).run(job, Host(), owner="a", limits=Limits()))
"""


@pytest.fixture
async def pool(cache_dir):
    pool = Pool(cache_dir, size=4, warm=0)
    yield pool
    await pool.close()


@pytest.fixture
def call(pool, host):
    async def call(code, owner="a", seconds=60, **options):
        return await pool.run(Snippet(code), host, owner=owner, limits=Limits(seconds=seconds), **options)

    return call


def is_running(pid):
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or ") Z" not in status.read_text()
    except OSError:
        return False


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_process_has_one_owner(pool, call):
    pid = (await call("Deno.pid")).value
    assert (await call("Deno.pid")).value == pid
    assert (await call("Deno.pid", owner="b")).value != pid
    assert (await call("Deno.pid", fresh=True)).value != pid
    assert pool.process_count == 3
    pool.drop("a")
    assert pool.process_count == 1


async def test_the_longest_idle_makes_room(pool, call):
    pids = [(await call("Deno.pid", owner=str(n))).value for n in range(5)]
    assert pool.process_count == 4
    await until(lambda: not is_running(pids[0]))
    assert (await call("Deno.pid", owner="1")).value == pids[1]


async def test_old_and_idle_processes_go_and_warm_ones_come(monkeypatch, cache_dir, host):
    monkeypatch.setattr("tinsmith_sandbox.pool.CALLS_PER_PROCESS", 2)
    monkeypatch.setattr("tinsmith_sandbox.pool.SWEEP_SECONDS", 0.02)
    pool = Pool(cache_dir, warm=2)
    await pool.start()
    await until(lambda: pool.process_count == 2)
    pids = [(await pool.run(Snippet("Deno.pid"), host, owner="a", limits=Limits())).value for _ in range(3)]
    assert pids[0] == pids[1] != pids[2]
    monkeypatch.setattr("tinsmith_sandbox.pool.IDLE_SECONDS", 0)
    await until(lambda: not is_running(pids[2]) and pool.process_count == 2)
    await pool.close()
    assert pool.process_count == 0


async def test_pending_work_never_runs_on(pool, call, host):
    outcome = await call("setTimeout(() => fetch('https://api.test/'), 1); 'early'")
    assert (outcome.value, pool.process_count, host.requests) == ("early", 0, [])
    assert "Await them" in outcome.logs[0]
    await call("await fetch('https://api.test/', { signal: AbortSignal.timeout(30_000) })")
    assert pool.process_count == 1


async def test_a_thousand_callers_that_nest_never_deadlock(cache_dir):
    pool = Pool(cache_dir, size=10, warm=0)
    most = 0

    class Nesting(MemoryHost):
        async def test(self, options):
            return await descend(options["depth"] + 1)

    async def descend(depth):
        nonlocal most
        most = max(most, pool.process_count)
        code = "'bottom'" if depth == 3 else f"tinsmith.test({{ depth: {depth} }})"
        return (await pool.run(Snippet(code), Nesting(), owner="a", limits=Limits(), depth=depth)).value

    assert await asyncio.gather(*(descend(0) for _ in range(1000))) == ["bottom"] * 1000
    await pool.close()
    assert most <= 10


async def test_a_busy_group_does_not_starve_another(call, host):
    await asyncio.gather(*(call(f"fetch('https://api.test/{name}')", group=name) for name in "aaaaaab"))
    assert [request.url[-1] for request in host.requests].index("b") == 2


async def test_the_queue_is_bounded_and_a_caller_may_leave_it(pool, call):
    running, *leaving, staying = (asyncio.create_task(call(code)) for code in ("for (;;);", *"1" * 399, "2"))
    await asyncio.sleep(0)
    assert pool.waiting_count == 400
    with pytest.raises(PoolBusy):
        await call("3")
    of_another_group = asyncio.create_task(call("4", group="other"))
    for task in (*leaving, running):
        task.cancel()
    assert ((await staying).value, (await of_another_group).value, pool.waiting_count) == (2, 4, 0)


@pytest.mark.parametrize("quick", [Requester("other", "ann"), Requester("shop", "bob")])
async def test_calls_that_hang_leave_a_place_for_another_group_or_caller(quick):
    turns, slow = Turns(32), Requester("shop", "ann")
    hanging = [asyncio.create_task(turns.take(0, slow)) for _ in range(50)]
    await asyncio.sleep(0)

    for _ in range(3):
        await turns.take(0, quick)
        turns.give_back(0, quick)
    assert turns.waiting == 30
    turns.give_back(0, slow)
    assert turns.waiting == 29
    for task in hanging:
        task.cancel()


async def test_groups_take_turns_and_so_do_the_callers_in_each():
    turns, served = Turns(4), []

    async def call(name):
        await turns.take(0, Requester(*name))
        await asyncio.sleep(0)
        served.append(name)
        turns.give_back(0, Requester(*name))

    await asyncio.gather(*map(call, ["Aa"] * 4 + ["Ab"] * 2 + ["Bc"] * 3))
    assert served == ["Aa", "Aa", "Bc", "Ab", "Bc", "Aa", "Bc", "Ab", "Aa"]


async def test_calls_can_still_nest_when_the_pool_has_shrunk_under_them():
    turns = Turns(100)
    for _ in range(50):
        await turns.take(0, Requester())
    turns.resize(8)
    async with asyncio.timeout(30):
        for depth in (1, 2, 3):
            await turns.take(depth, Requester())
    assert turns.waiting == 0


async def test_a_burst_of_quick_calls_shares_processes_rather_than_starting_one_each(
    monkeypatch, cache_dir, host
):
    monkeypatch.setattr("tinsmith_sandbox.pool.CORES", 1)
    monkeypatch.setattr("tinsmith_sandbox.process.STARTING_SECONDS", 120)
    pool = Pool(cache_dir, size=32, warm=0)
    calls = [pool.run(Snippet("Deno.pid"), host, owner=owner, limits=Limits()) for owner in "a" * 16 + "b"]
    burst = asyncio.gather(*calls)
    for _ in range(2):
        await asyncio.sleep(0)
    assert pool.process_count == 2  # the newcomer's does not wait
    assert len({outcome.value for outcome in await burst}) < len(calls)
    await pool.close()


async def test_the_pool_grows_as_far_as_memory_allows_and_shrinks_when_idle(monkeypatch, cache_dir, host):
    fitting, answering = 8, asyncio.Event()
    for name, value in {"USUAL_SIZE": 2, "LEAST_SIZE": 4, "SWEEP_SECONDS": 0.05}.items():
        monkeypatch.setattr(f"tinsmith_sandbox.pool.{name}", value)
    monkeypatch.setattr(capacity, "spare_processes", lambda: 0)
    pool, answer = Pool(cache_dir, warm=0), host.answer
    monkeypatch.setattr(capacity, "spare_processes", lambda: fitting - pool.process_count)

    async def slow(request):
        await answering.wait()
        return await answer(request)

    host.answer = slow
    await pool.start()
    job = Snippet("await fetch('https://api.test/'); Deno.pid")
    calls = asyncio.gather(*(pool.run(job, host, owner=str(n), limits=Limits(seconds=120)) for n in range(7)))
    await until(lambda: len(host.requests) == 4)  # the other half of eight places is for nested calls
    await asyncio.sleep(0.3)
    assert (pool.process_count, pool.waiting_count) == (4, 3)

    fitting = 100
    await until(lambda: len(host.requests) == 7)
    answering.set()
    assert len({outcome.value for outcome in await calls}) == pool.process_count == 7

    monkeypatch.setattr("tinsmith_sandbox.pool.SURPLUS_IDLE_SECONDS", 0)
    await until(lambda: pool.process_count == 2)
    fitting = 1
    await until(lambda: pool.process_count == 1)
    await pool.close()


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/pod/app", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/docker/a",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_quarter_of_a_containers_memory_is_kept_free(monkeypatch, tmp_path, own, folder, names):
    limit, use, cache = names
    (tmp_path / folder / "app").mkdir(parents=True)
    files = {limit: 400 << 20, use: 260 << 20, "memory.stat": f"{cache} {60 << 20}", f"app/{limit}": "max"}
    for name, content in files.items():
        (tmp_path / folder / name).write_text(f"{content}\n")
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(capacity, "CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=8 << 30, available=7 << 30))

    assert capacity.spare_processes() == 5


async def test_cancelling_kills_the_process(call, host):
    code = "Deno.createSync('out'); Deno.writeTextFileSync('pid', String(Deno.pid)); for (;;);"
    running = asyncio.create_task(call(code))
    await until(lambda: "pid" in host.files)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not is_running(int(host.files["pid"])))
    assert "out" not in host.files


@pytest.mark.parametrize("failure", [LookupError, TimeoutError])
async def test_an_exception_from_the_host_ends_the_call(pool, call, host, failure):
    cancelled = []

    async def answer(request):
        if request.method == "POST":
            raise failure
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(request.method)

    host.answer = answer
    code = """Deno.createSync("out");
        await Promise.allSettled(["GET", "POST"].map((method) => fetch("https://api.test/", { method })))"""
    with pytest.raises(failure):
        await call(code)
    assert (cancelled, host.files, pool.process_count) == (["GET"], {}, 0)


async def test_time_spent_on_the_model_is_not_counted(call, host):
    async def llm(prompt, schema):
        await asyncio.sleep(1.1)

    host.llm = llm
    await call("1")
    outcome = await call(
        "await Promise.all([llm('a'), llm('b')]); console.log('answered'); for (;;);", seconds=1
    )
    assert (outcome.logs, outcome.error.code) == (["answered"], "timeout")


async def test_closing_ends_calls_in_flight(pool, call, host):
    running = asyncio.create_task(call("await fetch('https://api.test/'); for (;;);"))
    await until(lambda: host.requests)
    await pool.close()
    assert (await running).error.code == "sandbox_died"


async def test_a_spinning_child_dies_with_a_killed_server_on_uvloop(cache_dir):
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SERVER, cache_dir, stdout=asyncio.subprocess.PIPE, cwd=Path(__file__).parents[2]
    )
    child = int(await server.stdout.readline())
    assert is_running(child)
    await asyncio.sleep(0.1)
    server.kill()
    await server.wait()
    await until(lambda: not is_running(child))
