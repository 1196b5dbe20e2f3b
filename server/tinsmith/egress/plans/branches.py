"""Which branch holds the file that a planned write to a forge would change."""

from collections.abc import Mapping

# How forges name a new branch, and then where it starts.
_ALWAYS_NEW = {"new_branch_name": ("old_ref_name", "old_branch_name"), "new_branch": ("branch",)}
_NEW_IF_STARTED = {"branch": ("start_branch", "start_sha", "ref"), "ref": ("sha",)}


class PlannedBranches:
    """A branch that the plan makes cannot be read yet, so its files are read where it starts."""

    def __init__(self) -> None:
        self._starts: dict[str, str] = {}

    def to_read(self, fields: Mapping[str, str]) -> str:
        """Take note of one more write, and give the branch or commit that it builds on.

        That is empty for the default branch.
        """
        for new, starts in (_ALWAYS_NEW | _NEW_IF_STARTED).items():
            start = next((_short(fields[name]) for name in starts if fields.get(name)), "")
            if fields.get(new) and (start or new in _ALWAYS_NEW):
                self._starts.setdefault(_short(fields[new]), self._starts.get(start, start))
        branch = _short(fields.get("branch", ""))
        return self._starts.get(branch, branch)


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/")
