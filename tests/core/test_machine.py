import os
from types import SimpleNamespace

import psutil
import pytest

from workbench.core import machine

VERSION_1 = "4:memory:/jobs/7\n2:cpu,cpuacct:/jobs/7\n1:name=systemd:/\n"
VERSION_2 = "0::/jobs/7\n"


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Simulates the kernel's files on a machine with 64 cores and 9,000 free bytes."""
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_HIERARCHIES", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=9000))

    def under(membership, files):
        for name, text in ({"membership": membership} | files).items() if membership else ():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        return machine.usable_cores(), machine.free_memory()

    return under


def test_without_control_groups_the_machine_counts(limits):
    assert limits(None, {}) == (64, 9000)


@pytest.mark.parametrize("group", [".", "jobs", "jobs/7"])
def test_version_2_at_any_level(limits, group):
    files = {"jobs/7/cpu.max": "max 100000", "jobs/7/memory.max": "max", "jobs/7/memory.current": 9}
    assert limits(VERSION_2, files) == (64, 9000)
    files = {"cpu.max": "250000 100000\n", "memory.max": 1000, "memory.current": 700}
    files["memory.stat"] = "anon 400\nfile 300\nactive_file 50\ninactive_file 150\nshmem 100\n"
    assert limits(VERSION_2, {f"{group}/{name}": files[name] for name in files}) == (3, 500)


@pytest.mark.parametrize("group", [".", "jobs", "jobs/7"])
@pytest.mark.parametrize(
    ("quota", "memory", "expected"),
    [(-1, 2**63 - 4096, (64, 9000)), (20_000, 1000, (1, 500)), (10**7, 100, (64, 0))],
)
def test_version_1_at_any_level(limits, group, quota, memory, expected):
    files = {
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 100_000,
        f"memory/{group}/memory.limit_in_bytes": memory,
        f"memory/{group}/memory.usage_in_bytes": 700,
        f"memory/{group}/memory.stat": "inactive_file 1\ntotal_inactive_file 200\n",
    }
    assert limits(VERSION_1, files) == expected
