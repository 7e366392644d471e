import pytest

from variantkit.selftest.operators import read_proof
from variantkit.system.processes import Outcome

ALONE = "device\tGPU0\tFirst\nstart\trope\nlimit\t1\nerror\t0.5\ndevice\tGPU1\tSecond\nstart\trope\nerror\t0\n"
TOGETHER = "together\ndevice\tGPU0\tFirst\nstart\tcopy\n"


def read(report, status=1, said=""):
    return read_proof(Outcome(status, report, said), "GPU")


def test_a_report_that_names_no_limits_has_the_limit_of_products():
    report = "device\tGPU0\tCard\nstart\ta\nerror\t0.0004\nstart\tb\nerror\t0.0006\nstart\tc\nskipped\ndone\n"
    proof = read(report)
    assert [result.outcome for result in proof.results] == ["passed", "wrong", "skipped"]
    assert proof.failure == "b gives wrong numbers on Card (error 0.0006, limit 0.0005)"


def test_a_limit_holds_for_its_own_case_alone():
    proof = read("device\tGPU0\tCard\nstart\ta\nlimit\t0.01\nerror\t0.002\nstart\tb\nerror\t0.002\ndone\n")
    assert [result.outcome for result in proof.results] == ["passed", "wrong"]


@pytest.mark.parametrize(
    ("report", "status", "only_copies"),
    [
        (f"{ALONE}{TOGETHER}limit\t0\nerror\t1e-09\ndone\n", 1, True),
        (f"{ALONE}{TOGETHER}", -11, True),
        (f"{ALONE}start\tnorm\nerror\t1\n{TOGETHER}limit\t0\nerror\t1\ndone\n", 1, False),
        (f"{ALONE}start\tnorm\n", -11, False),
    ],
)
def test_only_a_failure_after_every_device_passed_alone_is_one_of_copies(report, status, only_copies):
    proof = read(report, status)
    assert proof.failure
    assert proof.only_copies_failed == only_copies


def test_devices_that_also_pass_together_have_no_failure():
    proof = read(f"{ALONE}{TOGETHER}limit\t0\nerror\t0\ndone\n", 0)
    assert (proof.failure, proof.only_copies_failed, proof.operators) == (None, False, 3)
    assert proof.devices == {"GPU0": "First", "GPU1": "Second"}


def test_a_crash_is_not_blamed_on_a_routine_line_of_ggmls():
    proof = read("device\tCPU\tChip\nstart\trope\n", -11, "repack: repack tensor leaf_0 with q4_0_8x8\n")
    assert proof.failure.endswith("in rope on Chip")
