"""Servers that share a Postgres."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx

from tests.support.server import Server, Workspace, events_of

KEY = "a-key-that-every-replica-is-given"


class Replica(Server):
    def __init__(self, home, models, url, lease=30, **variables):
        shared = {
            "TINSMITH_DATABASE_URL": url,
            "TINSMITH_SECRET_KEY": KEY,
            "TINSMITH_LEASE_SECONDS": str(lease),
        }
        super().__init__(home, models, **shared | variables)

    def start(self):
        """In a home that is shared, server.json names only the first replica."""
        super().start()
        self.http.close()
        self.url = re.search(r"Tinsmith is at (\S+)", self.log)[1]
        self.port = httpx.URL(self.url).port
        self.http = self.client(self.variables["TINSMITH_TOKEN"])
        return self

    def sees(self, workspace):
        """The same workspace, through this replica. A home of its own gets a copy of the folder."""
        here = Workspace(self, workspace.id)
        if not here.folder.exists():
            shutil.copytree(workspace.folder, here.folder)
        return here


@contextmanager
def running(*replicas):
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        for starting in [threads.submit(stack.enter_context, replica) for replica in replicas]:
            starting.result()
        yield replicas


def start_chat(workspace, message, **more):
    body = {"message": message, "stream": True, **more}
    with workspace.server.http.stream("POST", f"{workspace.path}/chat", json=body) as response:
        return next(events_of(response.raise_for_status()))["run"]


def post(api, path):
    return f"(await fetch('{api.url}{path}', {{ method: 'POST' }})).status"
