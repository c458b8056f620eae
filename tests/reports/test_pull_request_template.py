"""Our sections go into a repository's own template."""

import pytest

from l2mac_tui.reports.pull_request_template import fill

SECTIONS = {"Summary": "SUMMARY", "Concerns": "CONCERNS", "Task": "TASK", "Changes": "CHANGES", "Checks": "CHECKS"}
TEMPLATE = """\
## What does this do?
<!--
## Testing
-->
Some advice.

Type of change
--------------
- [x] Bug fix

**How was it tested?**

```sh
# Why not try it
```
- [ ] All tests pass.
- [ ] All tests pass on Windows
"""


def test_each_section_goes_under_the_heading_that_asks_for_it():
    body = fill(TEMPLATE, SECTIONS, tests_pass=False)
    assert body.startswith("## Concerns\n\nCONCERNS\n\n## What does this do?")
    assert "-->\n\nSUMMARY\n\nCHANGES\n\nSome advice." in body
    assert "**How was it tested?**\n\nCHECKS\n\n```sh\n# Why not try it\n```" in body
    assert body.endswith("on Windows\n\n## Task\n\nTASK")


@pytest.mark.parametrize(("tests_pass", "expected"), [(True, ["- [x] All tests pass."]), (False, [])])
def test_only_a_box_that_was_seen_to_hold_is_ticked(tests_pass, expected):
    lines = fill(TEMPLATE, SECTIONS, tests_pass=tests_pass).split("\n")
    assert [line for line in lines if "[x]" in line] == expected


def test_a_comment_that_is_never_closed_hides_nothing():
    assert "-->\n\nSUMMARY" in fill("## Summary\n<!-- Say what it does", SECTIONS, tests_pass=False)
