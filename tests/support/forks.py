"""Starts `tinsmith` by forking an interpreter that has done its imports, which are most of a start's cost.

A fork is a process of its own, with its own arguments, variables, streams and exit status. It runs what
`python -m tinsmith` runs. Tests of the manual and of installing start the command the ordinary way.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

_IMPORTS = ["tinsmith.cli", "tinsmith.server", "alembic.command", "dbos", "httpx", "httpcore", "rich.table"]
_MESSAGE_BYTES = 1 << 20


class ForkServer:
    """The interpreter that is forked. It ends when this process does."""

    def __init__(self, environment):
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.DEVNULL)
            self._process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], **pipes)

    def start(self, arguments, *, env, stdin, stdout, stderr):
        request = {"arguments": arguments, "environment": env, "folder": str(Path.cwd())}
        return Fork(self, arguments, self.ask(request, [stdin, stdout, stderr]))

    def ask(self, request, files=()):
        with self._lock:
            socket.send_fds(self._channel, [_line(request)], [file.fileno() for file in files])
            return json.loads(self._channel.recv(_MESSAGE_BYTES))


class Fork:
    """What tests use of `subprocess.Popen`. Only a parent can wait for a process, so the server is asked."""

    def __init__(self, server, args, pid):
        self._server = server
        self.args = args
        self.pid = pid
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _line(value):
    return json.dumps(value).encode() + b"\n"


def _serve(channel):
    """Returns only in a fork, with its request and its three streams."""
    while True:
        message, streams, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 3)
        if not message:
            os._exit(0)
        while not message.endswith(b"\n"):
            message += channel.recv(_MESSAGE_BYTES)
        request = json.loads(message)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            channel.sendall(_line(os.waitstatus_to_exitcode(status) if ended else None))
        elif pid := os.fork():
            channel.sendall(_line(pid))
        else:
            return request, streams
        for stream in streams:
            os.close(stream)


def _main():
    gc.disable()
    for name in _IMPORTS:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        request, streams = _serve(channel)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv[1:] = request["arguments"]
    runpy.run_module("tinsmith", run_name="__main__")


if __name__ == "__main__":
    _main()
