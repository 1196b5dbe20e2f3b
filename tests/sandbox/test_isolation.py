"""What one call does to globals or built-ins, the next does not see."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHANGES = {
    "globalThis.token = 1": "globalThis.token",
    "globalThis[Symbol.for('a')] = 1": "globalThis[Symbol.for('a')]",
    "Object.defineProperty(globalThis, 'fixed', { value: 1 })": "globalThis.fixed",
    "Array.prototype.sum = () => 1": "[].sum",
    "Math.max = () => 0": "Math.max(1, 2) !== 2",
    "delete String.prototype.at": "!''.at",
    "Object.freeze(Math)": "Object.isFrozen(Math)",
    "Headers.prototype.get = () => 'x'": "new Headers().get('a')",
    "globalThis.URLPattern = 1": "URLPattern === 1",
    "globalThis.Intl = 1": "Intl === 1",
    "Temporal.Instant.prototype.mark = 1": "Temporal.Now.instant().mark",
    "Deno.errors.NotFound.mark = 1": "Deno.errors.NotFound.mark",
    "fetch.cache = 1": "fetch.cache",
    "Deno.env.get = () => 1": "Deno.env.get('a')",
    "Object.getPrototypeOf([].values()).mark = 1": "[].values().mark",
    "(await import('node:assert')).default.ok = 1": "(await import('node:assert')).default.ok === 1",
    "(await import('node:events')).default.defaultMaxListeners = 1": (
        "(await import('node:events')).default.defaultMaxListeners === 1"
    ),
    "addEventListener('ping', (event) => event.preventDefault())": (
        "!dispatchEvent(new Event('ping', { cancelable: true }))"
    ),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_the_next_call_does_not_see_a_change(value, change):
    assert await value(f"{change}; Boolean({CHANGES[change]})") is True
    assert await value(f"Boolean({CHANGES[change]})") is False


async def test_the_console_begins_anew(run):
    first, second = [await run("console.count(); console.group()") for _ in range(2)]
    assert first.logs == second.logs


@pytest.mark.parametrize(
    "code",
    [
        "globalThis.cache = new Map(); Deno.env.set('NL_X', 'y'); console.log(new Error('a'), new Date())",
        "await (await fetch('https://api.test/', { method: 'POST', body: new FormData() })).json()",
        "await crypto.subtle.digest('SHA-256', await new Blob(['a']).bytes()); new URL('a:')",
        "new Blob(['a']).stream().pipeThrough(new CompressionStream('gzip')); Buffer.from(btoa('a'))",
        "import assert from 'node:assert/strict'; assert.throws(() => assert.deepEqual([1], [2]))",
        "import fs from 'fs'; fs.writeFileSync('a', 'b'); await fs.createReadStream('a').toArray()",
        "import { createHash } from 'node:crypto'; import 'node:zlib'; import 'node:util'; createHash('md5')",
    ],
)
async def test_ordinary_code_keeps_its_process(value, code):
    before = await value("Deno.pid", fresh=True)
    await value(f"{code}; 1")
    assert await value("Deno.pid") == before
