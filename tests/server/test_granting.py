"""A rule is added before any run asks for it."""

TOOLS = "export async function send({ url }) { return (await fetch(url, { method: 'POST' })).status; }"


def test_a_host_is_allowed_and_a_write_is_granted_to_one_released_tool(server, api):
    api.route("POST", "/{name}", json={})
    workspace = server.workspace({"tools.js": TOOLS})
    workspace.freeze()

    def refusal(rule, tool):
        answer = server.http.post(f"{workspace.path}/rules", json={"rule": rule, "tool": tool})
        return answer.json()["error"]["code"]

    assert refusal(f"POST {api.host}/a", "sned") == "unknown_tool"
    assert refusal(api.host, "send") == refusal("POST", None) == "bad_rule"

    workspace.post("/rules", {"rule": api.host})
    assert server.cli("allow", workspace.id, f"POST {api.host}/a*", "--tool", "send").returncode == 0
    assert workspace.call("send", url=f"{api.url}/ab")["result"] == 200
    assert workspace.call("send", url=f"{api.url}/b")["approval"]
