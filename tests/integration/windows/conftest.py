import sys

import pytest

# on_windows/ runs on Windows. Elsewhere, test_under_wine.py runs it.
collect_ignore = ["test_detect.py", "test_under_wine.py"] if sys.platform == "win32" else ["on_windows"]

if sys.platform == "win32":

    @pytest.fixture(scope="session")
    def _on_x86_linux():
        """Replaces the requirement of the other integration tests."""
