"""What the status and the report call a rollout."""

from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Cluster, Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import host as planning
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import targets
from tests.builders import converged, host, labelled_cluster


def title(cluster, **variables):
    planned = host(converged(), cluster, **variables)
    return targets.title(planned.scope, planned.settings, planning.plan(planned))


def test_a_change_is_named_by_its_most_disruptive_step():
    assert title(labelled_cluster(), nvidia_driver_module_options={"NVreg_A": 1}) == "a change of the driver"


def test_to_bring_our_pods_back_to_a_closed_node_is_no_change_of_their_role():
    assert title(Cluster({"gpu1": Node("gpu1")})) == "an unfinished change"
