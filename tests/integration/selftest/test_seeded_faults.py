"""The self-test finds faults that are seeded into a stand-in GPU, and passes healthy ones."""

import pytest
from support import faults
from support.tools import REPOSITORY

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def machine(whisper, best_level, tmp_path_factory):
    return faults.FaultyMachine(whisper, best_level, tmp_path_factory.mktemp("faulty"))


@pytest.mark.parametrize(
    "healthy",
    [{"cards": 2}, {"integrated": 1}, {"operator": "MUL_MAT", "damage": "bf16-rounding"}, {"lacks": "SET_ROWS"}],
    ids=faults.described,
)
def test_a_healthy_device_passes(machine, healthy):
    proof = machine.proof(**healthy)
    assert (proof.failure, proof.only_copies_failed) == (None, False)
    assert len(proof.devices) == healthy.get("cards", 1)


def test_a_device_without_flash_attention_passes_with_a_note(machine):
    proof = machine.proof(lacks="FLASH_ATTN_EXT")
    assert proof.failure is None
    assert proof.notes == ["Faulty0 lacks the operator flash_attn_ext; engines work without it, more slowly"]


def test_bad_copies_between_cards_are_told_apart_from_a_bad_card(machine):
    between = machine.proof(cards=2, copy="async 1-0")
    assert between.only_copies_failed
    assert between.failure.startswith("async copy of 16 kB from Faulty1 to Faulty0 gives wrong numbers")
    within = machine.proof(cards=2, copy="within")
    assert within.failure
    assert not within.only_copies_failed


@pytest.mark.builds
def test_the_share_of_faults_that_it_catches_is_the_published_one(machine):
    seeded = faults.by_kind()
    missed = {kind: [fault for fault in group if not machine.catches(fault)] for kind, group in seeded.items()}
    page = (REPOSITORY / "docs/self-test.md").read_text()

    assert sum(map(len, missed.values())) <= 0.05 * sum(map(len, seeded.values())), missed
    for kind, group in seeded.items():
        assert f"| {kind.capitalize()} | {len(group)} | {len(group) - len(missed[kind])} |" in page, missed[kind]
