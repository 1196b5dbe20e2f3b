import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.install.checkout import ROOT, run
from tests.install.image import Image
from tests.support.server import TOKEN, eventually

TOOLS = """\
/** Fetches a pet's name. */
export async function petName({ url }) {
  return (await (await fetch(url)).json()).name;
}
"""


def test_the_dockerfile_passes_its_linter():
    linter = ROOT / ".tools/node_modules/.bin/dockerfile-utils"
    if not linter.exists():
        pytest.skip("Run: npm install --prefix .tools dockerfile-utils")
    assert run(linter, "lint", "--json", ROOT / "Dockerfile").strip() == "[]"


@pytest.fixture(scope="module")
def image():
    if not shutil.which("micromamba"):
        pytest.skip("Install micromamba, which supplies the image's version of Python.")
    # Not tmp_path, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="tinsmith-image-") as root:
        image = Image(Path(root))
        image.build()
        yield image


@pytest.mark.stress
@pytest.mark.timeout(1200)
def test_the_image_serves_a_read_only_folder_from_an_empty_home(image, api, tmp_path):
    api.route("GET", "/pet", json={"name": "Rex"})
    agent = image.root / "agent"
    agent.mkdir()
    (agent / "tools.js").write_text(TOOLS)
    (agent / "tinsmith.toml").write_text(f'allow = ["{api.host}"]')
    run("chmod", "-R", "a-w", agent)
    assert not any(image.workdir.iterdir())
    assert run("id", "-u", **image.process()).strip() != "0"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    check = [word.replace(image.last("EXPOSE"), port) for word in image.command("HEALTHCHECK")]

    def healthy():
        return subprocess.run(check, capture_output=True, **image.process()).returncode == 0

    assert not healthy()
    log = tmp_path / "log"
    command = [*image.command("ENTRYPOINT"), "--frozen", agent, "--port", port]
    options = image.process(TINSMITH_TOKEN=TOKEN, TINSMITH_ALLOW=api.host)
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            eventually(lambda: server.poll() is not None or healthy(), 120)
            assert server.poll() is None, log.read_text()
            url, headers = (
                f"http://127.0.0.1:{port}/workspaces/agent/tools",
                {"Authorization": f"Bearer {TOKEN}"},
            )
            with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
                answer = http.post("/petName", json={"url": f"{api.url}/pet"}).json()
                overwrite = http.post("/write", json={"path": "tools.js", "content": ""}).json()
        finally:
            server.terminate()

    assert answer.get("result") == "Rex", answer
    assert not overwrite["ok"]
    assert server.returncode == 0, log.read_text()


@pytest.mark.stress
@pytest.mark.timeout(1200)
def test_the_demo_passes_on_the_images_python(image):
    assert "is refused" in run("tinsmith", "demo", "--exit", **image.process())


@pytest.mark.stress
@pytest.mark.timeout(1200)
def test_the_image_holds_bytecode(image):
    [package] = image.root.glob("opt/*/lib/*/site-packages/tinsmith")
    assert list(package.glob("__pycache__/home.*.pyc"))
