"""A rollout's target: a digest of what a node is changed to. Its canary and its failures are counted by that."""

from pathlib import Path

from ...module_utils._checks import _proof
from .._components.registry import COMPONENTS
from .._model import roles
from .._model.plan import Host, Plan, Scope
from .._model.roles import ALLOCATORS, COMPONENT_ROLES, DRIVER
from .._model.settings import Settings
from .._model.specs import DEFAULTS
from .._model.steps import InstallPackages, TakeOver, disruption_of

# These belong to no role on the host, and yet decide what a change does there.
ALSO_PART = (
    *("nvidia_cluster_enabled", "nvidia_rollout_adopt_operator"),
    *("nvidia_dra_compute_domains_enabled", "nvidia_dra_imex_mode"),
)

SETTINGS_IN_0_2 = (
    *(f"nvidia_{role}_state" for role in ("driver", "mig", "toolkit", "dra", "device_plugin", "dcgm", "dcgm_exporter")),
    *(f"nvidia_driver_{name}" for name in ("flavor", "source", "prebuilt", "packages", "module_options")),
    *("nvidia_toolkit_version", "nvidia_toolkit_default_runtime", "nvidia_mig_layout"),
)


def digest(host: Host, driver_version: str) -> str:
    operation, settings = host.scope.operation, host.settings
    if operation.target_prefix:
        return operation.target_prefix + operation.user_tasks
    shaping = (role for role in COMPONENT_ROLES if COMPONENTS[role].target_settings())
    on_host = [role for role in shaping if settings.is_on(role) and settings.is_on_host(role)]
    names = [name for role in on_host for name in COMPONENTS[role].target_settings()]
    # Only those that were set, so that a release with a new setting does not forget which rollouts have stopped.
    chosen = {name: settings.values[name] for name in (*names, *ALSO_PART) if settings.values[name] != DEFAULTS[name]}
    if not settings.runs_containers and settings.wants(settings.gpu_owner):
        chosen["nvidia_workload_type"] = settings.workload_type
    leaving = list(filter(settings.removes, ALLOCATORS))
    return _proof.digest(driver_version, on_host, chosen, _allocator_templates(host), leaving)


def title(scope: Scope, settings: Settings, plan: Plan) -> str:
    """Say in a few words what the node is changed to."""
    if scope.operation.user_tasks:
        return f"the tasks in {Path(settings.nvidia_maintain_tasks).name}"
    if scope.operation.removes_everything or scope.operation.target_prefix:
        return scope.operation.name
    if plan.changes_workload_type:
        return f"the hand-over to {settings.workload_type}"
    for step in plan.steps_of(InstallPackages, scope):
        if step.role == DRIVER and step.to_version != step.from_version:
            return f"driver {step.to_version}"
    if plan.has(scope, TakeOver):
        return "the hand-over from the GPU Operator"
    steps = plan.steps_for(scope)
    main_role = next((step.role for step in steps if step.disruption == disruption_of(steps)), "")
    # Without a step that needs a slot, the node is only opened. The labels that bring its pods back are no change.
    is_a_change = plan.needs_slot and main_role in roles.ROLES
    return f"a change of the {roles.title(main_role)}" if is_a_change else "an unfinished change"


def digest_in_0_2(host: Host, driver_version: str) -> str:
    """Return the digest under which release 0.2.0 has stored this target's slots and failures."""
    if host.scope.operation.target_prefix:
        return digest(host, driver_version)
    chosen = [host.settings.values[name] for name in SETTINGS_IN_0_2]
    return _proof.digest(driver_version, chosen, _allocator_templates(host))


def _allocator_templates(host: Host) -> dict[str, dict[str, str]]:
    return {role: templates for role, templates in host.templates.items() if host.settings.wants(role)}
