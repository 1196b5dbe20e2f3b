"""A real `tinsmith serve` in a process of its own, and the handles that tests and benchmarks drive it by."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from functools import cache, partial
from pathlib import Path

import httpx
import tomlkit

from tests.support.forks import ForkServer

TOKEN = "the-admins-token-in-tests"
TINSMITH = [sys.executable, "-m", "tinsmith"]
_OURS = re.compile(r"TINSMITH_|NL_|OPENAI_|ANTHROPIC_|OTEL_|(?i:(https?|all|no)_proxy)")
_READ_WHILE_STARTING = re.compile(r"PYTHON|LANG|LC_|SSL_|TZ$")
FORKING = False
"""The tests turn this on. Benchmarks measure whole starts."""
# Two take turns, so that a restarted server has another hash seed, as it would in real use.
_fork_servers = itertools.cycle([cache(lambda: ForkServer(environment())) for _ in range(2)])


def environment(**variables):
    """This process's environment, less whatever would point Tinsmith at something real."""
    return {name: value for name, value in os.environ.items() if not _OURS.match(name)} | variables


def eventually(condition, seconds=60):
    """Waits for a condition, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def start_process(command, variables, **streams):
    """`tinsmith` is forked where that makes no difference to it."""
    env = environment(**variables)
    if FORKING and command[:3] == TINSMITH and not any(map(_READ_WHILE_STARTING.match, variables)):
        return next(_fork_servers)().start(command[3:], env=env, **streams)
    return subprocess.Popen(command, env=env, **streams)


def run_cli(home, *arguments, input="", **variables):
    command, variables = [*TINSMITH, *map(str, arguments)], {"TINSMITH_HOME": str(home), **variables}
    file = partial(tempfile.TemporaryFile, "w+")
    with file() as stdin, file() as stdout, file() as stderr:
        stdin.write(input)
        stdin.seek(0)
        process = start_process(command, variables, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(240)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


def events_of(response):
    """The events of a server-sent stream, as they come."""
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


class Server:
    def __init__(self, home, models=None, *, arguments=(), command=None, **variables):
        self.home = Path(home)
        self.models = models
        self.variables = {"TINSMITH_TOKEN": TOKEN, "TINSMITH_HOME": str(home), **variables}
        if models:
            self.variables["OPENAI_BASE_URL"] = models.url
        self._command = command or [*TINSMITH, "serve", *map(str, arguments)]
        self._log = self.home.with_name(f"{self.home.name}-{uuid.uuid4().hex[:6]}.log")
        self.port = 0

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        """Also after `stop` or `kill`, on the same port."""
        with self._log.open("w") as log, Path(os.devnull).open() as nothing:
            command = [*self._command, "--port", str(self.port)]
            self.process = start_process(command, self.variables, stdin=nothing, stdout=log, stderr=log)

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"Tinsmith is at ", self.log)

        eventually(announced, 120)
        self.url = json.loads((self.home / ".tinsmith/server.json").read_text())["url"]
        self.port = httpx.URL(self.url).port
        self.http = self.client(self.variables["TINSMITH_TOKEN"])
        return self

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False, **options
        )

    def cli(self, *arguments, **options):
        return run_cli(self.home, *arguments, **{**self.variables, **options})

    def workspace(self, files=None, *, id=None, **settings):
        """A new workspace with a scripted model of its own. `settings` are those of tinsmith.toml."""
        workspace = Workspace(self, id or f"w{uuid.uuid4().hex[:8]}")
        workspace.folder.mkdir(parents=True)
        workspace.configure(**settings)
        workspace.write(files or {})
        return workspace

    def run(self, run_id):
        return self.http.get(f"/runs/{run_id}").raise_for_status().json()

    def events(self, run_id):
        """All of a run's events, once it has ended or waits."""
        with self.http.stream("GET", f"/runs/{run_id}/events") as response:
            return list(events_of(response.raise_for_status()))

    def settled(self, run_id):
        """The run, once it has ended or waits."""
        return self.events(run_id)[-1]["run"]

    def decide(self, approval, decision="once", **more):
        """Answers an approval, and returns its run once that has ended or waits again."""
        self.http.post(f"/approvals/{approval['id']}", json={"decision": decision, **more}).raise_for_status()
        return self.settled(approval["run"])


class Workspace:
    def __init__(self, server, id):
        self.server = server
        self.id = id
        self.path = f"/workspaces/{id}"
        self.folder = server.home / "workspaces" / id
        self.model = server.models and server.models.model()
        self._settings = {"model": self.model.name} if self.model else {}

    def configure(self, **settings):
        self._settings |= settings
        self.write({"tinsmith.toml": tomlkit.dumps(self._settings)})

    def write(self, files):
        """Straight to disk, as a person's editor would. A value is text, bytes, or data to save as JSON."""
        for path, content in files.items():
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, path):
        return (self.folder / path).read_text()

    def get(self, path, **query):
        return _json(self.server.http.get(self.path + path, params=query))

    def post(self, path, body=None):
        return _json(self.server.http.post(self.path + path, json=body))

    def call(self, tool, /, **arguments):
        return self.post(f"/tools/{tool}", arguments)

    def execute(self, code):
        return self.call("execute_code", code=code)

    def value(self, code):
        """The value of code that must succeed."""
        answer = self.execute(code)
        assert answer["ok"], answer
        return answer["result"]

    def chat(self, message, **options):
        return self.post("/chat", {"message": message, **options})

    def freeze(self):
        return self.post("/freeze")


def _json(response):
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json()
