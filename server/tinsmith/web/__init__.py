"""The browser client. Pages are rendered here, from the same functions that the API calls.

There is no build step. The server renders all HTML from `templates/`, that of a streaming answer too.
`static/` has one style sheet and a few ES modules. A form with `data-send` posts JSON (see `forms.js`),
a region with `data-load` is fetched when it is first unfolded, and a page with `data-poll` refreshes itself.
A form that changes something holds `parts.version` of it.
`remedies.py` words an error's hint for a page: it leaves out commands, and adds a button.

`pytest tests/web` needs `chromium` on the PATH, and `npm install --prefix .tools axe-core`.
"""

from tinsmith.web import (
    approvals,
    chat,
    configuring,
    front_pages,
    loops,
    people,
    releases,
    runs,
    setup,
    work,
    workspace,
)

# `front_pages` comes last, since it answers for every page that the others lack.
ROUTERS = [
    approvals.pages,
    *(module.pages for module in (chat, setup, workspace, releases, runs, work, loops, people, front_pages)),
    *(module.actions for module in (chat, configuring, setup, releases, work, loops, people)),
]
