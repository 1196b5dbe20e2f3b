import asyncio
import base64
import itertools
import json
import random

import pytest
from aiohttp import web

from tests.support.model import call, say
from tests.support.server import Server, eventually

LABEL_THREE = "for (const n of [1, 2, 3]) await send('POST', `/issues/${n}/labels`, { name: 'bug' });"
LABELS = [f"POST /issues/{number}/labels" for number in (1, 2, 3)]


@pytest.fixture
def ask(workspace, tracker):
    return lambda code: workspace.execute(tracker.script(code))["approval"]


def shown(client, approval):
    return client.get(f"/approvals/{approval['id']}").raise_for_status().json()


def outcome(run):
    return next(note["message"] for note in run["notes"] if note["code"] == "plan_applied")


def test_one_approval_covers_every_write_granted_ones_too(server, workspace, tracker, ask):
    workspace.configure(allow=[tracker.api.host, f"DELETE {tracker.api.host}/issues/*"])
    approval = ask(f"{LABEL_THREE} await send('DELETE', '/issues/3')")

    assert approval["summary"] == "Add a label (3 times); Delete an issue"
    assert [write["granted"] for write in approval["plan"]] == [False, False, False, True]
    assert (approval["url"], approval["plan_stopped"], tracker.sent) == (approval["plan"][0]["url"], None, [])

    run = server.decide(approval, "plan")

    assert (run["status"], run["usage"]["requests"]) == ("succeeded", 4)
    assert tracker.sent == [*LABELS, "DELETE /issues/3"]
    assert outcome(run) == "Sent 4: Add a label (3 times); Delete an issue."
    audit = server.http.get("/audit", params={"run": run["id"]}).json()
    assert [row["decided_by"] for row in audit if row["decision"] == "approved"] == ["admin"] * 4


def test_writes_made_at_once_are_one_plan_and_once_sends_only_the_first(server, workspace, tracker, ask):
    first = ask("await Promise.all([1, 2, 3].map((n) => send('POST', `/issues/${n}/labels`, {})))")
    assert [each["id"] for each in server.http.get(f"/approvals?run={first['run']}").json()] == [first["id"]]

    second = server.decide(first, "once")["approval"]

    assert (len(first["plan"]), len(second["plan"]), len(tracker.sent)) == (3, 2, 1)
    run = server.decide(second, "plan")
    assert (sorted(tracker.sent), run["usage"]["requests"]) == (LABELS, 3)


def test_a_skipped_write_is_denied_and_the_plan_says_if_that_ends_the_script(server, tracker, ask):
    brittle = ask(LABEL_THREE)
    assert [write["skip_ends_script"] for write in brittle["plan"]] == [True, True, False]
    run = server.decide(brittle, "plan", skip=[1])
    assert (run["error"]["code"], tracker.sent) == ("denied", LABELS[:1])
    url = tracker.api.url
    assert outcome(run) == (
        f"Sent 1: Add a label. Skipped 1: POST {url}/issues/2/labels. Skipping ended the script. "
        f"Left 1, not sent: POST {url}/issues/3/labels."
    )

    tracker.api.requests.clear()
    tolerant = ask(LABEL_THREE.replace("});", "}).catch((error) => console.log(error.code));"))
    assert not any(write["skip_ends_script"] for write in tolerant["plan"])
    run = server.decide(tolerant, "plan", skip=[0])
    assert (run["status"], run["logs"], tracker.sent) == ("succeeded", ["denied"], LABELS[1:])


def test_a_denied_plan_sends_nothing_and_asks_no_more(server, tracker, ask):
    approval = ask(LABEL_THREE.replace("});", "}).catch((error) => console.log(error.message));"))
    for answer in ({"decision": "plan", "skip": [3]}, {"decision": "once", "skip": [0]}):
        assert (
            server.http.post(f"/approvals/{approval['id']}", json=answer).json()["error"]["code"]
            == "bad_request"
        )

    run = server.decide(approval, "deny", reason="Wrong label")

    assert (run["logs"], tracker.sent) == (["A person denied this: Wrong label"] * 3, [])


def test_a_new_id_is_known_after_its_step_and_matches_only_the_real_one(server, tracker, ask):
    code = """
        const made = await send('POST', '/issues', { title: 'New' });
        if (made.state !== 'open' || made.title !== 'New') throw new Error('unexpected');
        await send('POST', `/issues/${ID}/labels`, { of: made.id, slug: `See ${made.slug}` });"""
    approval = ask(code.replace("ID", "made.id"))
    label = approval["plan"][1]
    assert (label["url"], label["after"]) == (
        f"{tracker.api.url}/issues/⟨id, known after step 1⟩/labels",
        [0],
    )
    assert json.loads(label["body"]) == {
        "of": "⟨id, known after step 1⟩",
        "slug": "See ⟨slug, known after step 1⟩",
    }
    assert server.decide(approval, "plan")["status"] == "succeeded"
    assert tracker.api.writes[1].json == {"of": 101, "slug": 'See a "b"/101'}

    swerving = ask(code.replace("ID", "made.id > 1e6 ? made.id : 1"))
    again = server.decide(swerving, "plan")["approval"]

    assert again["url"] == f"{tracker.api.url}/issues/1/labels"
    assert "the plan did not have" in again["reason"]
    assert tracker.sent == ["POST /issues", "POST /issues/101/labels", "POST /issues"]


@pytest.mark.parametrize(
    ("next_line", "why"),
    [
        ("await send('GET', `/issues/${made.id}`)", "needs the answer to step 1"),
        (
            "await send('GET', '/issues/1', undefined, { authorization: `Basic ${btoa('a:' + made.slug)}` })",
            "step 1",
        ),
        ("await send('GET', `/issues/1?token=${made.token}`)", "only a real answer has"),
        ("await llm(`Describe ${made.id}`)", "llm() needs the answer to step 1"),
        ("await tinsmith.confirm('Go on?')", "asks: Go on?"),
    ],
)
def test_the_look_ahead_stops_and_says_where(workspace, tracker, ask, next_line, why):
    approval = ask(
        f"const made = await send('POST', '/issues', {{}}); try {{ {next_line} }} catch {{}} {LABEL_THREE}"
    )

    assert (len(approval["plan"]), tracker.api.requests, workspace.model.requests) == (1, [], [])
    assert why in approval["plan_stopped"]


def test_random_keys_do_not_depend_on_which_read_is_answered_first(server, tracker, ask):
    delays = random.Random(1)

    async def unevenly(_request):
        await asyncio.sleep(delays.random() * 0.4)
        return web.json_response({})

    tracker.api.route("GET", "/issues/{id}", handler=unevenly)
    approval = ask("""await Promise.all([...Array(20).keys()].map(async (n) => {
        await send('GET', `/issues/${n}`);
        await send('POST', `/issues/${n}/labels`, {}, { 'idempotency-key': crypto.randomUUID() });
    }))""")

    assert (server.decide(approval, "plan")["status"], len(tracker.sent)) == ("succeeded", 20)


def test_code_that_rejects_made_up_answers_asks_twice_and_not_for_every_write(server, tracker, ask):
    tracker.api.route("POST", "/issues/{id}/labels", json=[{"id": 5, "name": "bug"}])
    first = ask("""for (let n = 1; n <= 21; n++) {
        const now = await send('POST', `/issues/${n}/labels`, { labels: [5] });
        if (now[0]?.name !== 'bug') throw new Error('The label is missing');
    }""")
    assert (len(first["plan"]), "the code then failed" in first["plan_stopped"]) == (1, True)

    rest = server.decide(first, "plan")["approval"]

    assert (len(rest["plan"]), rest["plan_stopped"]) == (20, None)
    assert (server.decide(rest, "plan")["status"], len(tracker.sent)) == ("succeeded", 21)


def test_only_a_read_that_follows_a_planned_write_is_sent_again(server, tracker, ask):
    label = "await send('POST', '/issues/3/labels');"
    approval = ask(f"await send('GET', '/issues/1'); {label} await send('GET', '/issues/2'); {label}")

    assert server.decide(approval, "plan")["status"] == "succeeded"
    reads = [request.path for request in tracker.api.requests if request.method == "GET"]
    assert reads == ["/issues/1", "/issues/2", "/issues/2"]


def test_twin_writes_keep_their_own_dependents(server, tracker, ask):
    label = "send('POST', `/issues/${(await send('POST', '/issues', {})).id}/labels`, { n })"
    approval = ask(f"await Promise.all([...Array(20).keys()].map(async (n) => {label}))")

    assert (server.decide(approval, "plan")["status"], len(tracker.sent)) == ("succeeded", 40)


def test_a_plan_shows_and_reads_the_real_destination(server, tracker):
    elsewhere = "tracker.example.com"
    workspace = tracker.workspace(server, hosts={elsewhere: {"send_to": tracker.api.url}})
    code = f"for (const n of [1, 2]) await fetch(`https://{elsewhere}/issues/${{n}}`, {{ method: 'DELETE' }})"
    approval = shown(server.http, workspace.execute(code)["approval"])

    assert [(write["url"], write["before"]["id"]) for write in approval["plan"]] == [
        (f"{tracker.api.url}/issues/{number}", number) for number in (1, 2)
    ]
    assert server.decide(approval, "plan")["status"] == "succeeded"


def test_code_that_polls_for_its_write_does_not_keep_the_person_waiting(server, tracker, ask):
    poll = "while ((await send('GET', '/issues/1')).state !== 'closed');"
    approval = ask(f"await send('PATCH', '/issues/1', {{ state: 'closed' }}); {poll}")

    assert "again and again" in approval["plan_stopped"]
    assert server.decide(approval, "plan")["status"] == "succeeded"


def test_applying_has_the_same_clock_seed_and_model_answers_and_files_change_once(
    server, workspace, tracker, ask
):
    workspace.model.script(say("A title"))
    approval = ask("""
        await send('POST', '/issues/1/labels', {});
        await Deno.writeTextFile('data/log.txt', 'once', { append: true });
        await new Promise((wake) => setTimeout(wake, 30));
        await send('GET', '/issues/1');
        await send('POST', '/issues', {
          title: await llm('Name it'), at: Date.now(), key: crypto.randomUUID(),
          log: await Deno.readTextFile('data/log.txt'),
        });""")
    assert not (workspace.folder / "data/log.txt").exists()

    assert server.decide(approval, "plan")["status"] == "succeeded"

    assert tracker.api.writes[1].json == json.loads(approval["plan"][1]["body"])
    assert (workspace.read("data/log.txt"), len(workspace.model.requests)) == ("once", 1)


def test_before_is_masked_and_only_for_those_who_may_answer(server, tracker):
    tracker.issues[1]["title"], tracker.issues[2]["email"] = "Confidential", "ann@example.com"
    tool = "await send('PATCH', '/issues/1', { title: 'New' }, key); await send('DELETE', '/issues/2');"
    tool = f"const key = {{ authorization: `Bearer ${{Deno.env.get('NL_TOKEN')}}` }}; {tool}"
    tool += "await send('PUT', '/issues/9', { title: 'Nine' });"
    files = {"tools.js": f"export async function tidy() {{ {tracker.script(tool)} }}"}
    workspace = tracker.workspace(server, files, mask=["email"], secrets={"NL_TOKEN": [tracker.api.host]})
    workspace.freeze()
    workspace.model.script(call("tidy"), say("Done."))
    made = server.http.post("/tokens", json={"name": f"pat-{workspace.id}", "workspaces": [workspace.id]})

    with server.client(made.json()["token"]) as pat:
        run = pat.post(f"{workspace.path}/chat", json={"message": "Tidy up"}).json()
        told = [run, shown(pat, run["approval"]), pat.get("/approvals").json(), server.events(run["id"])]

    plan = shown(server.http, run["approval"])["plan"]
    removed = {"id": 2, "title": "Issue 2", "state": "open", "email": "masked"}
    assert [(w["before"], w["creates"]) for w in plan] == [
        ({"title": "Confidential"}, False),
        (removed, False),
        (None, True),
    ]
    [read] = [request for request in tracker.api.requests if request.path == "/issues/1"]
    assert read.headers["authorization"] == "Bearer s3cret-value-of-the-token"
    assert sum(row["decision"] == "read" for row in server.http.get(f"/audit?run={run['id']}").json()) == 3
    assert server.decide(run["approval"], "plan")["status"] == "succeeded"
    assert "Confidential" not in json.dumps([told, workspace.model.requests])


def test_a_write_whose_shown_fields_have_changed_asks_again_and_skips_stay(server, tracker, ask):
    approval = ask(
        "for (const n of [1, 2, 3]) await send('PATCH', `/issues/${n}`, { state: 'closed' }).catch(() => {})"
    )
    tracker.issues[1]["title"] = "Not a shown field"
    tracker.issues[2]["state"] = "locked"

    again = server.decide(approval, "plan", skip=[2])["approval"]

    assert "Someone has changed this record" in again["reason"]
    assert [write["before"] for write in shown(server.http, again)["plan"]] == [{"state": "locked"}]
    tracker.issues[2]["state"] = "pinned"
    third = server.decide(again, "plan")["approval"]
    assert tracker.sent == ["PATCH /issues/1"]
    assert server.decide(third, "plan")["status"] == "succeeded"
    assert tracker.sent == ["PATCH /issues/1", "PATCH /issues/2"]


def test_a_field_that_differs_at_every_read_is_nobodys_change(server, tracker, ask):
    links = itertools.count()

    async def signed(_request):
        return web.json_response({"id": 1, "link": f"signed-{next(links)}"})

    tracker.api.route("GET", "/issues/1", handler=signed)

    assert server.decide(ask("await send('DELETE', '/issues/1')"), "plan")["status"] == "succeeded"


def test_the_terminal_shows_changes_decoded_and_allows_the_plan(server, tracker, ask):
    tracker.issues[1]["text"] = base64.b64encode(b"one\ntwo\n").decode()
    approval = ask(
        f"await send('PUT', '/issues/1', {{ text: btoa('one\\nthree\\n'), title: 'New' }}); {LABEL_THREE}"
    )

    listed = server.cli("approvals", approval["id"])
    allowed = server.cli("approve", approval["id"], "--plan", "--skip", "4")

    for line in ("-two", "+three", "title: Issue 1 → New", "Add a label (3 times)"):
        assert line in listed.stdout
    assert "Skipped 1" in allowed.stderr
    assert tracker.sent == ["PUT /issues/1", *LABELS[:2]]


@pytest.mark.stress
def test_a_plan_is_cut_at_its_limit_and_says_so(ask):
    approval = ask("for (let n = 0; n < 5001; n++) await send('POST', `/issues/${n}/labels`, {})")

    assert (len(approval["plan"]), approval["plan_stopped"]) == (5000, "A plan is cut at 5,000 writes.")


@pytest.mark.stress
def test_a_plan_survives_a_kill_while_it_waits_and_while_it_is_applied(tmp_path, tracker, database_variables):
    with Server(tmp_path / "home", **database_variables) as server:
        code = LABEL_THREE.replace("});", "}), await send('GET', `/pause/${n}`);")
        approval = tracker.workspace(server).execute(tracker.script(code))["approval"]
        server.kill()
        server.start()
        killed = []

        async def kill(_request):
            if not killed:
                killed.append(server.kill())
            return web.json_response({})

        tracker.api.route("GET", "/pause/2", handler=kill)
        server.http.post(f"/approvals/{approval['id']}", json={"decision": "plan"}).raise_for_status()
        eventually(lambda: killed)
        server.start()

        run = server.settled(approval["run"])
        assert (run["status"], tracker.sent) == ("succeeded", LABELS)
        assert outcome(run) == "Sent 3: Add a label (3 times)."
