"""Follows the Dockerfile without Docker: its paths move into one folder, and no step runs as root."""

import json
import os
import re
import shlex
import shutil
from string import Template

from tests.install.checkout import ROOT, run, tracked
from tests.support.server import environment

_PATHS = re.compile(r"(?<![\w/.])/(?=(?:src|opt|home|usr/local)\b)")
_ACCOUNTS = ("useradd ", "install -d -o ")  # only root can run these; VOLUME makes the same folder


class Image:
    def __init__(self, root):
        self.root = root
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
        lines = _PATHS.sub(f"{root}/", text).splitlines()
        self.steps = [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]
        uid, gid = map(int, self.last("USER").split(":"))
        self.owner = (uid, gid) if os.getuid() == 0 else (os.getuid(), os.getgid())
        self.as_user = {"user": uid, "group": gid, "extra_groups": []} if os.getuid() == 0 else {}
        self.variables = {"PATH": f"{root}/usr/local/bin:/usr/bin:/bin", "HOME": self.last("VOLUME")}
        self.workdir = root

    def last(self, instruction):
        return [rest for name, rest in self.steps if name == instruction][-1]

    def command(self, instruction):
        rest = self.last(instruction)
        return json.loads(rest[rest.index("[") :])

    def build(self):
        for instruction, rest in self.steps:
            match instruction:
                case "FROM":
                    self._start_stage(re.match(r"python:([\d.]+)-slim", rest)[1])
                case "WORKDIR":
                    self.workdir = self.root / rest
                    self.workdir.mkdir(parents=True, exist_ok=True)
                case "VOLUME":
                    (self.root / rest).mkdir(parents=True, exist_ok=True)
                case "COPY":
                    self._copy(*rest.split())
                case "RUN" if not rest.startswith(_ACCOUNTS):
                    self._hand_over()
                    run("sh", "-c", rest, env=environment(**self.variables), cwd=self.workdir, **self.as_user)
                case "ENV":
                    for name, value in (pair.split("=", 1) for pair in shlex.split(rest)):
                        self.variables[name] = Template(value).substitute(self.variables)
                case _:
                    assert instruction in ("RUN", "USER", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT")
        self._hand_over()
        run("chmod", "-R", "a-w", self.root / "opt", self.root / "usr")

    def process(self, **variables):
        """Options for a process of the container, which inherits nothing."""
        return {"env": self.variables | variables, "cwd": self.workdir, **self.as_user}

    def _start_stage(self, version):
        shutil.rmtree(self.root / "src", ignore_errors=True)
        self.workdir, prefix = self.root, self.root / "usr/local"
        if not prefix.exists():
            create = ["micromamba", "create", "--yes", "--always-copy", "--channel", "conda-forge"]
            run(*create, "--prefix", prefix, f"python={version}")

    def _copy(self, *words):
        if words[0].startswith("--from="):
            assert words[1] == words[2], "The stages share one folder here."
            return
        ignore = (ROOT / ".dockerignore").read_text().split()
        for path in set(tracked(*words[:-1])) & set(
            tracked(*(line[1:] for line in ignore if line[0] == "!"))
        ):
            target = self.workdir / words[-1] / path
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, target)

    def _hand_over(self):
        run("chown", "-R", "{}:{}".format(*self.owner), self.root)
