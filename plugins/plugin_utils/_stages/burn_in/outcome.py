"""Says how a host's burn-in has ended, for its status in the report."""

from ....module_utils._checks._condemned import BURN_IN_FIX
from ..._burn_in.records import FAILED, PASSED
from ..._model.blockers import Blocker
from ..._model.measurements import PAIRS
from ..state import HostState

CLOSE_IT = "Run repair, which closes it, or take it out of service with nvidia_node_hold."


def of(state: HostState) -> Blocker | None:
    """Return None if it has passed, or if a failed check of its proof says it all."""
    burn_in, verdict = state.burn_in, state.burn_in.judgement.verdict
    obstacle = state.blocker or burn_in.setback
    if obstacle and obstacle.status != "deferred":
        return obstacle
    if verdict == FAILED and burn_in.left_with == FAILED:
        return Blocker("burn_in_failed", "it has failed its burn-in, and stays closed", BURN_IN_FIX, "failed")
    if verdict == FAILED:
        why = f": {obstacle.message}" if obstacle else ""
        return Blocker("burn_in_failed", f"it has failed its burn-in, and could not be closed{why}", CLOSE_IT, "failed")
    if verdict == PASSED:
        return obstacle if state.progress.slot else None  # otherwise it was only wanted as a partner
    return _without_a_verdict(state, obstacle)


def _without_a_verdict(state: HostState, obstacle: Blocker | None) -> Blocker | None:
    checks = state.burn_in.judgement.checks
    statuses = {result["status"] for result in checks.values()}
    if "fail" in statuses:
        return Blocker("check_failed", "a test could not be made, which says nothing against the node", status="failed")
    if obstacle or state.proof.failed:
        return obstacle
    lacks_partner = state.burn_in.entry and PAIRS not in checks and "skip" not in statuses
    why = (
        "the like nodes of this run were busy, blocked or faulty, so it had no partner"
        if lacks_partner
        else "a test has neither cleared nor convicted it"
    )
    return Blocker("burn_in_unfinished", f"its burn-in is unfinished: {why}", "Run burn_in again.", "unproven")
