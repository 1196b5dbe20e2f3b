"""Tests of own tools: recorded once, replayed offline, and believed only if they can fail."""

from tinsmith.tools.testing.recordings import Recording, read_recordings
from tinsmith.tools.testing.report import SeenCall, TestReport, TestResult, ToolEvidence, Use
from tinsmith.tools.testing.runner import Mode, run_tests

__all__ = [
    "Mode",
    "Recording",
    "SeenCall",
    "TestReport",
    "TestResult",
    "ToolEvidence",
    "Use",
    "read_recordings",
    "run_tests",
]
