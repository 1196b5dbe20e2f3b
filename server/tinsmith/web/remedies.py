"""An error's hint as a page gives it: with no command to type, and with a button to where it is put right.

Hints are written once, for terminals, programs and models too, and stored with their runs. So the page
leaves out the sentences that it cannot offer, whatever error they come with.
"""

import re
from typing import NamedTuple


class Remedy(NamedTuple):
    label: str = ""
    page: str | None = None
    """Below the workspace's own address. With none, the button loads the same page again."""
    instead: str = ""
    """What to say in place of a sentence that names a command."""
    admin_only: bool = True


class Advice(NamedTuple):
    text: str
    button: Remedy | None


TYPED_ELSEWHERE = re.compile(
    r"\btinsmith [a-z]|(?<![\w-])--[a-z]{2}|\b(GET|POST) /(runs|approvals)\b|(?<!\S)/openapi\.json"
)
"""A command, one of its options, or one of our own routes."""
SETTING = re.compile(r"tinsmith\.toml|\blimits\.\w|under \[\w")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`])")

_SETTINGS = Remedy("Edit the settings", "files/tinsmith.toml?edit=1")
_RECORD = Remedy("Run the tests, or record them again", "tools#tests")
_OWN_SECRET = Remedy("Open your secrets", "secrets", admin_only=False)
_ANOTHER_NAME = Remedy(instead="Give it another name.")
_RELOAD = Remedy("Reload the page", admin_only=False)
_JOURNAL = Remedy(instead="The run's page shows each attempt.")
REMEDIES = {
    "already_decided": _RELOAD,
    "already_exists": _ANOTHER_NAME,
    "bad_bundle": Remedy(instead="A release's page has the button “Download bundle”."),
    "bad_id": _ANOTHER_NAME,
    "bad_recording": _RECORD,
    "frozen": Remedy("Unfreeze it under Releases", "releases"),
    "host_not_allowed": Remedy("Allow the host", "setup#hosts"),
    "loop_paused": Remedy("Resume it under Loops", "loops"),
    "needs_credentials": Remedy(
        "Bind a secret", "setup#secrets", "Give a header beside the URL, or bind a secret."
    ),
    "no_model": Remedy("Choose a model", "setup#model"),
    "no_operations": Remedy(instead="If it is split over files, add all of it as a zip."),
    "no_sign_in": _OWN_SECRET,
    "no_source": Remedy("Drop its new version", "setup#specs"),
    "no_such_spec": Remedy("See the specs", "setup#specs"),
    "not_a_spec": Remedy(
        "Add it under Specs", "setup#specs", "Adding it converts it. Then delete this copy."
    ),
    "not_finished": Remedy("Resume it under Evals", "evals"),
    "not_recorded": _RECORD,
    "nothing_to_restore": Remedy("See the history", "history"),
    "own_secret_required": _OWN_SECRET,
    "package_not_added": Remedy("Add the package", "packages"),
    "rejected": _JOURNAL,
    "sign_in_again": _OWN_SECRET,
    "sign_in_required": _OWN_SECRET,
    "spec_exists": Remedy(instead="Tick “Replace” to put this one in its place, or give it another name."),
    "stale_form": _RELOAD,
    "tests_failed": _RECORD,
    "unchecked": _JOURNAL,
}


def advise(code: str | None, hint: str | None, message: str = "") -> Advice:
    """What a page says of a hint, and its button. An error that names a setting opens the settings."""
    remedy = REMEDIES.get(code or "", Remedy())
    sentences = _SENTENCE_END.split(hint or "")
    said = [remedy.instead if TYPED_ELSEWHERE.search(each) else each for each in sentences]
    if remedy.label:
        return Advice(" ".join(each for each in said if each and not SETTING.search(each)), remedy)
    text = " ".join(filter(None, said))
    return Advice(text, _SETTINGS if SETTING.search(f"{message} {text}") else None)
