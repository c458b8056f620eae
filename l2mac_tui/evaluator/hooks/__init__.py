"""Files that are loaded into a project's own test runner, so that it reports each test however it was started."""

from pathlib import Path

NODE_HOOK = Path(__file__).with_name("report_tests.cjs")
UNITTEST_HOOK = Path(__file__).with_name("l2mac_unittest.py")
