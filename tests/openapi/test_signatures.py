"""What a model is told of an operation before it calls it, and the requests that its arguments become."""

from urllib.parse import unquote

import pytest

from tests.openapi.samples import LIBRARY, STRING, library, returning, taking
from tests.openapi.samples import api as described
from tests.support.model import call, say
from tests.tools.petshop import LISTS, open_shop, run
from tinsmith.sources.openapi.endpoint import OpenApiEndpoint
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import load_spec
from tinsmith.sources.task_search import operations_for

COLOURS, SHADES = ["blue", "a,b"], {"R": 100, "G": 200}


def only(spec):
    [operation] = spec.operations.values()
    return operation


@pytest.mark.parametrize(
    ("place", "style", "explode", "written"),
    [
        ("path", "simple", False, ["blue", "blue,a%2Cb", "R,100,G,200"]),
        ("path", "simple", True, ["blue", "blue,a%2Cb", "R=100,G=200"]),
        ("path", "label", False, [".blue", ".blue,a%2Cb", ".R,100,G,200"]),
        ("path", "label", True, [".blue", ".blue.a%2Cb", ".R=100.G=200"]),
        ("path", "matrix", False, [";c=blue", ";c=blue,a%2Cb", ";c=R,100,G,200"]),
        ("path", "matrix", True, [";c=blue", ";c=blue;c=a%2Cb", ";R=100;G=200"]),
        ("query", "form", False, ["c=blue", "c=blue,a%2Cb", "c=R,100,G,200"]),
        ("query", "form", True, ["c=blue", "c=blue&c=a%2Cb", "R=100&G=200"]),
        ("query", "spaceDelimited", False, ["c=blue", "c=blue%20a%2Cb", "c=R%20100%20G%20200"]),
        ("query", "pipeDelimited", False, ["c=blue", "c=blue%7Ca%2Cb", "c=R%7C100%7CG%7C200"]),
        ("query", "deepObject", True, ["c=blue", "c%5B%5D=blue&c%5B%5D=a%2Cb", "c%5BR%5D=100&c%5BG%5D=200"]),
        ("header", "simple", True, ["blue", "blue,a,b", "R=100,G=200"]),
        ("cookie", "form", True, ["c=blue", "c=blue; c=a%2Cb", "R=100; G=200"]),
    ],
)
def test_every_style(spec_from, place, style, explode, written):
    parameter = {"name": "c", "in": place, "style": style, "explode": explode}
    spec = spec_from(described({"/{c}" if place == "path" else "/": {"get": {"parameters": [parameter]}}}))
    requests = [
        OpenApiEndpoint(spec, only(spec)).request([{"c": value}], {}) for value in ("blue", COLOURS, SHADES)
    ]

    assert [each.path[1:] + each.query + "".join(each.headers.values()) for each in requests] == written


def test_a_nested_form_and_names_that_collide(spec_from):
    form = {"requestBody": {"content": {"application/x-www-form-urlencoded": {"schema": {"type": "object"}}}}}
    parameters = [
        {"name": "id", "in": "path"},
        {"name": "id", "in": "query"},
        {"name": "body", "in": "query"},
    ]
    spec = spec_from(described({"/{id}": {"post": form | {"parameters": parameters}}}))
    body = {"items": [{"price": "a&b", "on": True}], "tags": ["x", "y"], "none": None}
    request = OpenApiEndpoint(spec, only(spec)).request(
        [{"id": 1, "query_id": 2, "query_body": 3, "body": body}], {}
    )

    assert (request.path, request.query) == ("/1", "id=2&body=3")
    pairs = ["items[0][price]=a&b", "items[0][on]=true", "tags=x", "tags=y"]
    assert [unquote(pair) for pair in request.body.decode().split("&")] == pairs


def test_a_signature_has_the_call_and_its_result_and_spells_a_type_out_once():
    spec, writer = library(), SignatureWriter()
    assert writer.call(spec, spec.operations["addBook"]) == (
        'api.library.addBook({body: {title, binding?: "hard"|"soft", author?: {name, books?: {…}[]}}})'
        ' -> Book{id: int, title, binding: "hard"|"soft", author: {name, books: {…}[]}}'
    )
    listing = writer.call(spec, spec.operations["listBooks"])
    assert listing.startswith("api.library.listBooks[.all]({shelf: ") and listing.endswith(" -> Book[]")


def test_a_cut_signature_keeps_what_is_required_and_what_was_asked_about(spec_from):
    fields = {f"spare_field_{number}": STRING for number in range(500)}
    fields |= {"due_date": STRING, "text": STRING | {"description": "Must be base64 encoded."}}
    thing = {"properties": fields, "required": ["text"]}
    spec = spec_from(described({"/a": {"post": taking(thing) | returning(thing)}}))
    signature = SignatureWriter("change the due date").call(spec, only(spec))

    assert "text /* Must be base64 encoded */" in signature
    assert signature.count("due_date") == 2 and len(signature) < 1100


@pytest.mark.parametrize("file", ["forgejo.json", "discord.json", "kubernetes.json", "slack.json"])
def test_every_real_operation_has_a_short_signature_under_a_name_that_finds_it(shared, file):
    spec = load_spec(shared / "specs" / file)
    lengths = sorted(len(SignatureWriter().call(spec, each)) for each in spec.operations.values())

    assert lengths[len(lengths) // 2] < 1200 and lengths[-1] < 3000
    assert all(spec.api.operations_by_name[name].id == key for key, name in spec.api.code_names.items())


def test_a_task_finds_its_actions_and_the_lists_that_they_need(shared):
    spec = load_spec(shared / "specs/forgejo.json")
    task = 'Close all issues in milestone v1 of acme/web and comment on each with "delete the wiki".'
    found = [hit.operation.id for hit in operations_for(task, [spec])]

    assert {"issueListIssues", "issueEditIssue", "issueCreateComment"} <= set(found[:10])
    assert operations_for("Thanks!", [spec]) == []


@pytest.mark.parametrize(
    ("task", "needed"),
    [
        ("In acme/web, assign dee to every issue whose title starts with auth.", {"issueEditIssue"}),
        ("Open a pull request in acme/web that raises replicas in deploy/app.yaml.", {"repoUpdateFile"}),
    ],
)
def test_a_task_finds_operations_that_its_verbs_do_not_name(shared, task, needed):
    spec = load_spec(shared / "specs/forgejo.json")

    assert needed <= {hit.operation.id for hit in operations_for(task, [spec])[:10]}


def test_asking_for_a_tool_does_not_change_what_a_task_finds(shared):
    specs = [load_spec(shared / "specs/forgejo.json")]
    task = "puts a label on every open issue of a repository."
    asked = f"Build and save a tested tool that {task} Run it on acme/web."

    assert operations_for(asked, specs) == operations_for(task, specs)


def test_a_name_of_two_parts_is_whatever_the_api_names_so(spec_from):
    paths = ("/models/{space}/{name}/versions", "/datasets/{id}/versions", "/versions")
    spec = spec_from(described({path: {"get": returning(STRING)} for path in paths}))

    assert operations_for("List the versions of acme/tiny.", [spec])[0].operation.path == paths[0]


def test_signatures_go_with_the_message_once_and_leave_the_system_prompt_alone(server):
    workspace, prompts = server.workspace({"library.yaml": LIBRARY.read_bytes()}), []
    workspace.model.script(*[lambda request: prompts.append(request["messages"]) or say("Done.")] * 2)

    first = workspace.chat("List the books, then create a book.")
    workspace.chat("Create a book again.", conversation=first["conversation"])

    (system, task), (*earlier, again) = prompts
    assert "api.library.listBooks[.all]({" in task["content"] and "api.library.addBook({" in task["content"]
    assert "addBook" not in system["content"] + again["content"]
    assert earlier[:2] == [system, task]


def test_a_saved_tool_that_fits_goes_with_the_message(server, api):
    def use_it(request):
        assert (
            "- await listPets({ kind })  // List the pets in the shop." in request["messages"][-1]["content"]
        )
        return call("execute_code", code="await listPets({})")

    shop = open_shop(server, api)
    run(shop, lists=LISTS)
    shop.model.script(use_it, say("Two."))

    assert shop.chat("List the pets.")["output"] == "Two."


def test_find_takes_several_questions_also_from_code(server):
    workspace = server.workspace({"library.yaml": LIBRARY.read_bytes()})
    answer = workspace.call("find", query="create a book; delete a book; bake bread")

    signatures = " ".join(hit["signature"] for hit in answer["result"])
    assert "addBook({body: {title" in signatures and "deleteBook({" in signatures
    assert ["'bake bread'" in note["message"] for note in answer["notes"]] == [True]
    assert workspace.value("await find('create a book', ['delete a book', 'bake bread'])") == answer["result"]
    as_a_list = workspace.call("find", query=["create a book", "delete a book", "bake bread"])
    assert as_a_list["result"] == answer["result"]


def test_a_comment_on_how_a_value_is_written_finishes_its_sentence(spec_from):
    said = (
        "Give the tags either as a list of the integers that are their ids, or else as a list of their names"
    )
    parameter = {"name": "tags", "in": "query", "schema": STRING, "description": said}
    spec = spec_from(described({"/a": {"get": {"parameters": [parameter]}}}))
    assert f"/* {said} */" in SignatureWriter().call(spec, only(spec))


def test_a_shortened_comment_keeps_the_values_that_it_lists(spec_from):
    said = "The answer's entries are bare unless you ask for more of each. Give `extras`, comma-separated: "
    said += """"body" adds the text, and 'last_edit' adds who changed it."""
    parameter = {"name": "extras", "in": "query", "schema": STRING, "description": said}
    quoting = {**parameter, "name": "note", "description": f'{"Any text at all. " * 6}Try "this" or "that".'}
    spec = spec_from(described({"/a": {"get": {"parameters": [parameter, quoting]}}}))
    signature = SignatureWriter().call(spec, only(spec))

    assert 'extras? /* comma-separated "body"|"last_edit" */' in signature
    assert '"that"' not in signature


def test_find_gives_the_signature_of_every_close_operation(server):
    paths = {f"/{place}/labels": {"get": {"summary": "List labels"}} for place in "abcdef"}
    found = server.workspace({"many.json": described(paths)}).call("find", query="list labels")["result"]

    assert [hit["signature"].endswith("() -> unknown") for hit in found] == [True] * 6
