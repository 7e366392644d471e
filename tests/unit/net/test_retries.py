"""How long a server's Retry-After header asks to wait."""

import pytest

from variantkit.net.retries import retry_after


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("-1", None), (None, None)]
)
def test_retry_after(header, seconds):
    assert retry_after(header) == seconds
