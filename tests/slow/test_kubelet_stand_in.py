"""What the lab's kubelet must do as a real one does, for a run on an overloaded machine to mean anything."""

import json

from lab import client
from lab.shell import wait_for
from tests.harness import start_lab

OBJECTS = {"node gpu1": "Unknown", "pod web": "False"}


def is_ready(name):
    return ("Ready", "True") in {(each["type"], each["status"]) for each in client.get(name)["status"]["conditions"]}


def test_a_node_that_was_given_up_for_a_late_lease_is_ready_again_with_its_pods():
    start_lab("gpu1,count=0")
    client.kubectl("run web --image example.com/web")
    client.kubectl("wait --for condition=Ready pod/web --timeout=30s")

    for name, status in OBJECTS.items():  # as the node lifecycle controller does
        patch = json.dumps({"status": {"conditions": [{"type": "Ready", "status": status}]}})
        client.kubectl(f"patch {name} --subresource status -p '{patch}'")

    wait_for("both to be ready again", lambda: all(map(is_ready, OBJECTS)), 25)
