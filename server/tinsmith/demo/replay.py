"""The model's side of the story, for when there is no model. It is a model-written script."""

import json
from importlib.resources import files
from typing import Any

TASK = (
    "CODEOWNERS in acme/monorepo names a team that no longer exists. Save an inventory of the files that it "
    "owns as data/inventory.json, then open a pull request that hands them to @acme/platform."
)
QUESTION = "Which files in acme/monorepo belong to a team that is gone?"
_REPOSITORY = {"org": "acme", "repo": "monorepo"}
Message = dict[str, Any]


def next_message(messages: list[Message], api: str) -> Message:
    """What the script says next. Its paths and answers come from the real results in `messages`."""
    asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
    results = [message["content"] for message in messages[asked:] if message["role"] == "tool"]
    try:
        if TASK in messages[asked]["content"]:
            return _do_the_task(results, api)
        if QUESTION in messages[asked]["content"]:
            return _answer_again(results)
    except (ValueError, LookupError, TypeError):
        return _say(f"The replay cannot go on from this result: {results[-1]}")
    return _say(
        "This is a replay, and knows only the demo's two messages. Set TINSMITH_MODEL for a live model."
    )


def _do_the_task(results: list[str], api: str) -> Message:
    repository = json.dumps(_REPOSITORY)
    match len(results):
        case 0:
            return _call("find", query="list an organisation's teams")
        case 1:
            return _call(
                "cat", path=next(hit["path"] for hit in _value(results[0]) if "orgListTeams" in hit["path"])
            )
        case 2:
            headers = '{ Authorization: `Bearer ${Deno.env.get("NL_FORGE_TOKEN")}` }'
            return _call(
                "execute_code",
                code=f'(await fetch("{api}/orgs/acme/teams", {{ headers: {headers} }})).json()',
            )
        case 3:
            return _call(
                "write",
                path="tools.js",
                content=_file("tools.js").replace("https://forge.example.com/api/v1", api),
            )
        case 4:
            save = 'await Deno.writeTextFile("data/inventory.json", JSON.stringify(files, null, 2));'
            return _call(
                "execute_code", code=f"const files = await findOrphanedFiles({repository});\n{save}\nfiles"
            )
        case 5:
            change = {**_REPOSITORY, "from": _value(results[4])[0]["team"], "to": "@acme/platform"}
            return _call("execute_code", code=f"await proposeOwner({json.dumps(change)})")
        case 6:
            return _call("write", path="tools.test.js", content=_file("tools.test.js"))
        case 7:
            return _call("execute_code", code="await tinsmith.test()")
    orphans, pull = _value(results[4]), _value(results[5])
    return _say(
        f"{orphans[0]['team']} is gone, and owned {len(orphans)} files; they are in data/inventory.json. "
        f"Pull request #{pull['number']} hands them to @acme/platform."
    )


def _answer_again(results: list[str]) -> Message:
    if not results:
        return _call("findOrphanedFiles", **_REPOSITORY)
    return _say("\n".join(f"- {file['path']} ({file['team']})" for file in _value(results[0])))


def _value(result: str) -> Any:
    return json.loads(result.partition("\n")[0])


def _file(name: str) -> str:
    return files("tinsmith.demo").joinpath(name).read_text(encoding="utf-8")


def _call(name: str, **arguments: Any) -> Message:
    call = {
        "id": f"call_{name}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _say(text: str) -> Message:
    return {"role": "assistant", "content": text}
