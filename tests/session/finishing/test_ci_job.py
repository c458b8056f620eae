"""The manual's CI job: its commands are run as GitHub would, with a local remote and a stand-in for gh."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.calls import ASK, complete, plan, step, write

PAGE = Path(__file__).parents[3] / "docs/unattended.md"


def run_job(folder, variables):
    """Return each step's status."""
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    statuses = {}
    for each in workflow["jobs"]["build"]["steps"]:
        is_skipped = any(statuses.values()) and each.get("if") != "always()"
        if "run" in each and each["name"] != "Install" and not is_skipped:
            command = ["bash", "-ec", each["run"]]
            statuses[each["name"]] = subprocess.run(command, cwd=folder, env=os.environ | variables).returncode
    return statuses


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.sweep
def test_the_job_keeps_the_run_and_opens_a_pull_request_only_on_status_0(command, gh, tmp_path, needs_sandbox, status):
    rig = command.rig
    rig.project({"README.md": "Old.\n"}, upstream := tmp_path / "upstream")
    rig.git("commit", "-q", "--allow-empty", "-m", "Later", cwd=upstream)
    rig.git("clone", "-q", "--depth", "1", upstream.as_uri(), rig.root, cwd=tmp_path)
    rig.server.plays(plan(step("a")), write("NOTES.md"), ASK if status else complete())
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TASK": "Write notes; $(touch injected)",
        "RUNNER_TEMP": str(tmp_path / "temp"),
        "GITHUB_RUN_ID": "7",
    }
    statuses = run_job(rig.root, variables)

    expected = {"Run the task": status, "Save the run": 0}
    if not status:
        expected["Open a pull request"] = 0
    assert statuses == expected
    assert gh.log.exists() == (status == 0)
    assert ("task-7" in rig.git("branch", cwd=upstream)) == (status == 0)
    assert "NOTES.md" in (tmp_path / "temp/run/report.html").read_text()
    rig.root = upstream
    command("import", tmp_path / "temp/run/job.l2mac")
    assert sorted(rig.files()) == ["NOTES.md", "README.md"]
    assert rig.git("rev-parse", "--is-shallow-repository") == "false"
