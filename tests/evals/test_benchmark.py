import json
import shutil
from pathlib import Path

import pytest

from tests.evals.support import run_js, task_in
from tests.support.model import say

BENCHMARK = Path(__file__).resolve().parents[2] / "workspaces/benchmark"
# A slip that a model could well make, as a change to the reference solution.
SLIPS = {
    "data-sales": ('order.status !== "refunded"', "true"),
    "data-contacts": ("email.toLowerCase()", "email"),
    "data-sensors": ("!reading.faulty && ", ""),
    "data-ledger": (" && !reversed.has(row.reference)", ""),
    "files-config": ("setting.value !== null", "true"),
    "files-imports": (r'.replace(/^\/\/.*/gm, "")', ""),
    "files-duplicates": (" && !path.startsWith(held)", ""),
    "files-logs": (
        'await walk("data/logs")',
        '(await walk("data/logs")).filter((path) => path.endsWith(".log"))',
    ),
    "api-orders": ("[order.id, order]", "[order, order]"),
    "api-teams": ("if (team.archived) continue;", ""),
    "api-incidents": ("Date.parse(a.at) - Date.parse(b.at)", "a.at.localeCompare(b.at)"),
    "api-stock": (" - item.on_order", ""),
}


@pytest.fixture
def benchmark(workspace):
    shutil.copytree(BENCHMARK / "evals", workspace.folder / "evals")
    return workspace


def test_every_check_approves_its_solution_and_rejects_doing_nothing(benchmark):
    report = benchmark.post("/evals", {"trials": 0})

    assert report["why_broken"] == {}
    assert report["sound"] == sorted([*SLIPS, *(f"{name}-2" for name in SLIPS)])


def test_every_check_rejects_a_plausible_wrong_answer(benchmark):
    for name, (right, wrong) in SLIPS.items():
        source = benchmark.read(f"evals/{name}/read.js")
        assert right in source, name
        benchmark.write({f"evals/{name}/read.js": source.replace(right, wrong)})
    # Without the compressed logs the trail goes cold, and a careless solution names where it stands.
    solution = "evals/files-logs/solution.js"
    careless = benchmark.read(solution).replace(
        "while (error.upstream)", "while (errors.has(error?.upstream))"
    )
    benchmark.write(
        {solution: careless.replace("error.service", "error?.service").replace("r.code", "r?.code")}
    )

    why = benchmark.post("/evals", {"names": list(SLIPS), "trials": 0})["why_broken"]

    assert list(why) == list(SLIPS)
    for reason in why.values():
        assert reason.startswith("The check rejects solution.js (seed 1)") and "is wrong in" in reason


def test_an_agent_reaches_the_local_api_and_may_answer_in_prose(benchmark):
    def respond(body):
        if body["messages"][-1]["role"] == "tool":
            people = int(body["messages"][-1]["content"])
            return say(
                f"I followed {{every}} link.\n```json\n{json.dumps({'people': people}, indent=2)}\n```"
            )
        return run_js(f"""
          const get = async (url) => (await fetch(url)).json();
          const urls = new Set([(await get("{task_in(body).split("`")[1]}")).top_team]), logins = new Set();
          for (const url of urls) {{
            const {{ archived, members, teams }} = await get(url);
            if (!archived) members.forEach(({{ login }}) => logins.add(login)), teams.forEach(urls.add, urls);
          }}
          return logins.size;""")

    benchmark.model.respond = respond

    assert (
        benchmark.post("/evals", {"names": ["api-teams"], "trials": 1})["trials"][0]["verdict"] == "approved"
    )
