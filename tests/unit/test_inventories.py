import shutil

import pytest

from lab.layout import CHECKOUT
from tests.harness import play

EXAMPLES = sorted(path.parent for path in CHECKOUT.glob("inventories/*/hosts.yml"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_a_copy_of_the_example_alone_passes_the_settings_check_and_renders(example, tmp_path):
    fleet = shutil.copytree(example, tmp_path / "my-fleet", symlinks=True)  # as cp -r does
    objects = tmp_path / "objects.yml"
    strict = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true"}
    play("render", inventory=fleet, env=strict, nvidia_render_path=str(objects)).succeeded()
    assert objects.exists()


@pytest.mark.parametrize("name", ["drain.yml", "resume.yml"])
def test_the_slurm_hooks_are_also_where_earlier_inventories_name_them(name):
    assert (CHECKOUT / "examples/slurm" / name).samefile(CHECKOUT / "inventories/slurm/.hooks" / name)
