"""A workspace with one loop, named `job`."""

CONTRACT, STATE, TRIGGER = "loops/job/contract.md", "loops/job/state.md", "loops/job/trigger.js"


def looping(server, files=None, **settings):
    return server.workspace({CONTRACT: "Do the job.", **(files or {})}, loops={"job": settings})


def tick(workspace):
    return workspace.post("/loops/job/tick")
