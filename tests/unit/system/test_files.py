"""Locks and links, as the running system provides them."""

from contextlib import closing

import pytest

from variantkit.system.files import SharedLock, is_locked, switch_link
from variantkit.system.machine import SYSTEM


def test_many_share_a_lock_and_only_one_has_it_alone(tmp_path):
    path = tmp_path / "lock"
    with closing(SharedLock(path)) as one, closing(SharedLock(path)) as other:
        assert not is_locked(path)
        assert one.try_acquire(shared=True)
        assert other.try_acquire(shared=True)
        assert is_locked(path)
        assert not one.try_acquire(shared=False)
        other.release()
        assert one.try_acquire(shared=False)
        assert not other.try_acquire(shared=True)
    assert not is_locked(path)


def test_a_lock_knows_when_its_file_was_replaced(tmp_path):
    with closing(SharedLock(tmp_path / "lock")) as lock:
        assert not lock.is_deleted()
        (tmp_path / "lock").unlink()
        if "lock" in [path.name for path in tmp_path.iterdir()]:
            pytest.skip("here a deleted file keeps its name while it is open, so nothing can take its place")
        (tmp_path / "lock").touch()
        assert lock.is_deleted()


def test_a_link_to_a_directory_is_switched_and_not_entered(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        switch_link(tmp_path / "current", name)
        assert SYSTEM.read_link(tmp_path / "current") == name
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["current", "new", "old"]
    assert SYSTEM.read_link(tmp_path / "old") is None
