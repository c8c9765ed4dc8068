"""Plans nvidia_node_hold: the node is closed under the guard of an upgrade, and nothing else is done to it."""

from dataclasses import replace

from .._model.blockers import Blocker
from .._model.cluster import Cluster
from .._model.operations import HOLD_TARGET
from .._model.plan import Host, Plan
from .._model.roles import GUARD
from .._model.steps import Disruption, HoldNode
from . import check_selection, guard


def plan(host: Host) -> Plan:
    result = Plan(driver_version=host.survey["driver"]["loaded_version"], target=HOLD_TARGET)
    if host.is_out_of_service:
        result.steps.append(HoldNode(role=GUARD, summary="keep the node closed for its repair"))
        return result
    result.steps.append(HoldNode(role=GUARD, summary="close the node for its repair", disruption=Disruption.RELOAD))
    check_selection.select(host, result)  # for the case that it is deferred, and stays in service
    if host.node and not host.node.ready:
        host = replace(host, cluster=Cluster())  # the pods of a dead Node never end, and must not keep it open
    try:
        guard.decide(host, result)
    except Blocker as blocker:
        result.blockers.append(blocker)
    return result
