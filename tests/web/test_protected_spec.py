"""Adding and updating a protected spec on the Setup page, with a header that is typed there."""

from aiohttp import web

from tests.openapi.test_adding import described

KEY = "typed-on-the-page"


def test_the_header_reaches_the_spec_and_is_not_kept(tab, workspace, api):
    paths = ["/orders"]

    async def protected(request):
        is_known = request.headers.get("x-key") == KEY
        return web.json_response(described("Shop", *paths), status=200 if is_known else 401)

    api.route("GET", "/shop.json", handler=protected)
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    tab.page.get_by_label("The URL of an API").fill(f"{api.url}/shop.json")
    tab.page.get_by_label("Optional credential").fill(f"X-Key: {KEY}")
    tab.press("Add by URL")
    tab.sees("1 operation")

    paths.append("/carts")
    tab.page.get_by_label("Optional header for updating shop").fill(f"X-Key: {KEY}")
    tab.press("Update shop")
    tab.sees("The operation was added.")
    assert KEY not in workspace.read("tinsmith.toml")
