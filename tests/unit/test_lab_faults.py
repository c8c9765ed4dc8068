"""The lab's faults, and its stand-ins while a test changes a node under them."""

import os
import subprocess

from lab import client
from lab.node import kernel, machine
from tests.slow.test_repair import HARMLESS, SLOW_TO_SHOW, STAYING


def test_each_fault_of_the_lab_is_tried_by_the_tests_of_repair():
    staying = {fault for sick in (*STAYING, SLOW_TO_SHOW) for faults, _ in sick.values() for fault in faults.split()}
    assert {"xid", *staying, *HARMLESS} == set(machine.FAULTS)


def test_a_fault_that_is_set_again_replaces_its_file_so_that_no_reader_finds_it_empty(tmp_path, monkeypatch):
    faults = tmp_path / "faults"
    faults.mkdir()
    monkeypatch.setattr(machine, "HOME", tmp_path)
    monkeypatch.setattr(client, "FAULTS_DIRECTORY", str(faults))
    monkeypatch.setattr(client, "ssh", lambda _node, script: subprocess.run(["sh", "-c", script], check=True))
    client.set_fault("gpu1", "ecc", 1)

    with (faults / "ecc").open() as reader:
        client.set_fault("gpu1", "ecc", 2, cure="reboot")
        assert reader.read() == "1\n"

    assert {path.name: path.read_text() for path in faults.iterdir()} == {"ecc": "2\n", "ecc.cure": "reboot\n"}
    assert (machine.fault("ecc"), machine.fault("xid")) == (2, None)


def test_a_process_that_has_just_ended_is_not_listed():
    with subprocess.Popen(["true"]) as ended:
        pass
    assert list(kernel.process_names([os.getpid(), ended.pid])) == [os.getpid()]
