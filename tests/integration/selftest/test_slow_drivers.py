import pytest

from variantkit.selftest.operators import self_test

pytestmark = pytest.mark.long

# A self-test of three cases. Its first run stalls after one of them, and later runs after $LATER.
SCRIPT = r"""#!/bin/sh
echo run >> "$0.runs"
[ "$(wc -l < "$0.runs")" -gt 1 ] && reach=$LATER || reach=1
printf 'device\tGPU0\tCard\n'
for case in 0 1 2; do
    printf 'start\tcase %s\n' $case
    [ $case -lt $reach ] || exec sleep 60
    printf 'error\t0\n'
done
echo done
"""


@pytest.mark.parametrize(("later", "failure"), [(3, None), (1, "the self-test timed out in case 1 on Card")])
def test_a_run_that_timed_out_is_repeated_only_while_it_gets_further(tmp_path, monkeypatch, later, failure):
    program = tmp_path / "bin/variantkit-selftest"
    program.parent.mkdir()
    program.write_text(SCRIPT)
    program.chmod(0o755)
    monkeypatch.setenv("LATER", str(later))
    monkeypatch.setenv("VARIANTKIT_TIMEOUT", "2")

    assert self_test(tmp_path, "GPU").failure == failure
    assert program.with_suffix(".runs").read_text() == "run\n" * 2
