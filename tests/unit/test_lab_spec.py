"""Which nodes a lab with Slurm gets."""

import pytest

from lab import spec
from lab.shell import LabError


def test_only_a_lab_with_slurm_gets_a_controller():
    assert [node.name for node in spec.parse(["a", "b"])] == ["a", "b"]
    assert [node.name for node in spec.parse(["a,slurm=yes", "b,slurm=yes"])] == ["a", "b", "slurmctld"]


@pytest.mark.parametrize(
    ("node", "refusal"),
    [
        ("slurmctld,slurm=yes", "the name of Slurm's controller"),
        ("a,slurm=yes,os=debian12", "does not run on debian12"),
        ("a,slurm=yes,machine=vm", "a VM takes only"),
        ("a,slurm=controller", "must be one of no, yes"),
    ],
)
def test_slurm_is_refused_where_it_cannot_run(node, refusal):
    with pytest.raises(LabError, match=refusal):
        spec.parse([node])
