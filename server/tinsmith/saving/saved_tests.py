"""Adding the tests of a save to the workspace, and removing the saved tests that no longer hold."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from tinsmith.errors import Invalid, TinsmithError
from tinsmith.runs.runner import Stopped
from tinsmith.saving.editing import edit_file, text_in
from tinsmith.saving.replaying import SavedTest, recording_from, test_of
from tinsmith.saving.tests_file import TestsFile
from tinsmith.testing import TestReport, run_tests
from tinsmith.testing.recordings import Recording, parse_recording, recording_path
from tinsmith.testing.suite import Suite
from tinsmith.tools.access import TESTS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.execute import SnippetResult
from tinsmith.tools.own import own_tools

_TOO_LARGE = "Its result is over 1 MB, or nested too deep. Call it with arguments that return less."
_TESTS_PER_TOOL = 2
"""How many of a tool's calls become tests. A later call is kept only if it makes a new kind of request."""


@dataclass
class SavedTests:
    """The tests that one save adds and removes."""

    context: Context
    tools: list[str]
    """The tools that were just saved."""
    added: list[SavedTest] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """By tool, why a call of it did not become a test."""
    outdated: list[str] = field(default_factory=list)
    """The tests that were removed, since they were true only of an earlier version."""

    async def add(self, ran: SnippetResult) -> None:
        context = self.context
        file = TestsFile(text_in(context, TESTS_FILE))
        with Suite(
            context, {tool.name: tool for tool in await own_tools(context)}
        ).in_new_processes() as suite:
            for call in (each for each in ran.calls if each.returned and each.name in self.tools):
                earlier = [test for test in self.added if test.tool == call.name]
                known = {rule for test in earlier for rule in test.rules}
                has_room = len(earlier) < _TESTS_PER_TOOL
                heard = recording_from(context, call, ran.clock, ran.seed)
                if not has_room and all(each.rule in known for each in heard.requests):
                    continue
                try:
                    test = await test_of(suite, file, call, heard, partial(self._is_free, file))
                except Stopped:
                    raise
                except TinsmithError as error:
                    self.failures.setdefault(call.name, _TOO_LARGE if call.value_cut else error.message)
                    continue
                if all(test.name != each.name for each in earlier) and (has_room or test.rules - known):
                    self.added.append(test)
        if self.added:
            await edit_file(context, TESTS_FILE, self._with_tests)

    async def replay_all(self) -> TestReport:
        """The report on every test of the workspace, once the saved tools' failing saved tests are gone."""
        context, new = self.context, {test.name: test.tool for test in self.added}
        report = await run_tests(context, mode="replay")
        failed = {
            test.name: test.error.message
            for test in report.tests
            if test.error and (test.name in new or set(test.tools) & set(self.tools))
        }
        for unloadable in (test.error for test in report.tests if test.name == TESTS_FILE and test.error):
            failed = dict.fromkeys(new, f"{TESTS_FILE} does not load. {unloadable.message}")
        if removed := failed and failed.keys() & TestsFile(text_in(context, TESTS_FILE)).saved.keys():
            self.failures |= {new[name]: failed[name] for name in removed & new.keys()}
            self.outdated = sorted(removed - new.keys())
            self.added = [test for test in self.added if test.name not in removed]
            await self._remove(removed)
            report = await run_tests(context, mode="replay")
        return report

    def _is_free(self, file: TestsFile, name: str, recording: Recording) -> bool:
        """Whether a new test may take this name.

        One that found the work done replaces none that made a write.
        """
        files, path = self.context.workspace.files, recording_path(name)
        writes = _writes(recording)
        if name in file.saved and files.stat(path):
            with suppress(Invalid):
                if _writes(parse_recording(path, files.text(path))) - writes:
                    return False
        namesakes = (test for test in self.added if test.name == name)
        return not file.is_taken(name) and all(_writes(test.recording) == writes for test in namesakes)

    async def _with_tests(self, text: str) -> str:
        edited = TestsFile(text).edited({test.name: test.code for test in self.added})
        # First, since a test with no recording would be recorded against the real API.
        for test in self.added:
            self.context.workspace.files.write(recording_path(test.name), test.recording.text().encode())
        return edited

    async def _remove(self, names: set[str]) -> None:
        async def without_them(text: str) -> str:
            return TestsFile(text).edited({}, names)

        files = self.context.workspace.files
        await edit_file(self.context, TESTS_FILE, without_them)
        for path in filter(files.stat, map(recording_path, names)):
            files.remove(path)


def _writes(recording: Recording) -> set[str]:
    return {request.rule for request in recording.requests if request.write}
