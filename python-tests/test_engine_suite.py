"""The engine's own tests, unchanged: whatever passes on its PostgreSQL store passes on ours."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import ENGINE_TESTS, HERE


def run_with(store, selection, report):
    """The failures by test id, and how many tests passed that opened a store."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-pswap_store", "-pno:cacheprovider"]
        + ["--rootdir=.", f"--junitxml={report}", "-ojunit_family=legacy", *selection],
        cwd=ENGINE_TESTS,
        env={**os.environ, "SWAP_IN": store, "PYTHONPATH": str(HERE)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    failures, passed = {}, 0
    for case in ElementTree.parse(report).iter("testcase"):
        if faults := case.findall("failure") + case.findall("error"):
            failures[f"{case.get('file')}::{case.get('name')}"] = faults[0].text
        elif any(stores.get("value") != "0" for stores in case.iter("property")):
            passed += 1
    return failures, passed


@pytest.mark.timeout(900)
def test_whatever_passes_on_the_engines_store_passes_on_ours(tmp_path):
    files = [
        path.name
        for path in sorted(ENGINE_TESTS.glob("test_*.py"))
        if "InMemoryCheckpointStore" in path.read_text()
    ]
    ours, passed = run_with("ours", files, tmp_path / "ours.xml")
    theirs = run_with("theirs", ours, tmp_path / "theirs.xml")[0] if ours else {}
    print(f"{passed} passed on our store; these fail on both: {sorted(theirs)}")
    assert not [fault for test, fault in ours.items() if test not in theirs]
    assert passed > len(files), "the swap reached too few tests"
