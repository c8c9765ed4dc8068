"""The later runs of the playbook awx, which loads the templates."""

import json

from lab import awx as stand_in
from tests.awx import EXAMPLE, load


def test_the_loaders_second_run_writes_nothing():
    with stand_in.serving() as awx:
        load(awx).succeeded()
        awx.writes.clear()
        assert (load(awx).succeeded().changed, awx.writes) == (0, [])


def test_the_loader_checks_without_writing_and_updates_in_place():
    with stand_in.serving() as awx:
        assert (load(awx, "--check").succeeded().changed, awx.writes) == (1, [])
        load(awx, nvidia_awx_scm_url=f"file://{EXAMPLE}").succeeded()
        count = len(awx.objects)
        load(awx, nvidia_awx_job_slices=" 2 ", nvidia_awx_schedule_enabled="Off").succeeded()
        assert (len(awx.objects), awx.find("schedules")[0]["enabled"]) == (count, False)
        for template in awx.find("job_templates"):
            assert json.loads(template["extra_vars"])["nvidia_awx_job_slices"] == 2
            assert template["job_slice_count"] == (
                1 if template["name"].endswith(("repair", "burn in", "status", "pause", "resume")) else 2
            )


def test_the_loader_checks_what_a_failed_load_has_left():
    with stand_in.serving() as awx:
        assert load(awx, nvidia_awx_machine_credential="No such key").code == 2
        awx.writes.clear()
        assert (load(awx, "--check").succeeded().changed, awx.writes) == (2, [])


def test_the_loader_names_all_bad_settings_and_shows_no_password():
    with stand_in.serving() as awx:
        url = "https://me:hunter2@example.com/fleet.git"
        done = load(awx, "-v", nvidia_awx_scm_url=url, nvidia_awx_inventory="", nvidia_awx_schedule_enabled="flase")
        assert (done.code, awx.writes) == (2, [])
        assert all(f"- nvidia_awx_{name}" in done.output for name in ("scm_url", "inventory", "schedule_enabled"))
        assert "hunter2" not in done.output
