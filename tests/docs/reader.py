"""Someone who types a page's lines into a shell."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.support.server import environment, eventually

ALWAYS = "always\n\n" * 2
"""The answer to each write that asks, and to the rule that it proposes."""


class Reader:
    def __init__(self, folder, **variables):
        self.folder = folder
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = environment(PATH=path, **variables)
        self._servers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.terminate()
            server.wait(60)

    def follow(self, lines, substitutes):
        """Each line must succeed. A substitute is text, or a function that is asked at each use."""
        printed = ""
        for line in lines:
            for written, meant in substitutes.items():
                if re.search(written, line):
                    line = re.sub(written, meant() if callable(meant) else meant, line)
            printed += self.type(line)
        return printed

    def type(self, line):
        if line.startswith("export "):
            self.variables |= dict(word.split("=", 1) for word in line.split()[1:])
            return ""
        if line.startswith("tinsmith serve"):
            return self._serve(line.partition("#")[0])
        done = subprocess.run(
            ["bash", "-ec", line],
            cwd=self.folder,
            env=self.variables | (self._other_home() if "in another home" in line else {}),
            input=ALWAYS,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def _other_home(self):
        return {"TINSMITH_HOME": tempfile.mkdtemp(dir=self.folder.parent)}

    def _serve(self, line):
        """It stays up, as in a second terminal. A home has one server, so later ones get their own."""
        log = self.folder / f"server-{len(self._servers)}.log"
        env = self.variables | (self._other_home() if self._servers else {})
        command = ["bash", "-c", f"exec {line} --port 0 > {log.name} 2>&1"]
        self._servers.append(server := subprocess.Popen(command, cwd=self.folder, env=env))

        def link():
            assert server.poll() is None, f"{line}\n{log.read_text()}"
            return log.exists() and re.search(r"Tinsmith is at (\S+)\n", log.read_text())

        with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
            assert browser.get(eventually(link, 120)[1]).raise_for_status().url.path != "/ui/login"
        return log.read_text()

    def write(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
