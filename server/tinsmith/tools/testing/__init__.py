"""Tests of own tools: recorded once, replayed offline, and believed only if they can fail."""

from tinsmith.tools.testing.recordings import Recording, sound_recordings
from tinsmith.tools.testing.report import TestReport, TestResult, ToolEvidence, Use
from tinsmith.tools.testing.runner import Mode, run_tests

__all__ = [
    "Mode",
    "Recording",
    "TestReport",
    "TestResult",
    "ToolEvidence",
    "Use",
    "run_tests",
    "sound_recordings",
]
