"""Compares objects with the cluster by server-side dry run, and applies those that differ."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import yaml

from .. import _names
from .api import Api, ClusterError, Object

PARALLEL_REQUESTS = 8
OWNERSHIP_LABELS = (_names.MANAGED_BY_LABEL, _names.INSTANCE_LABEL, _names.COMPONENT_LABEL)
SERVER_FIELDS = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")


class ForeignObject(ClusterError):
    """An object that we need exists, and belongs to someone else."""


@dataclass(frozen=True)
class Difference:
    definition: Object
    before: Object | None
    after: Object

    def __str__(self) -> str:
        return _title(self.definition)

    def as_diff(self) -> dict[str, str]:
        before, after = (yaml.safe_dump(side, allow_unicode=True) if side else "" for side in (self.before, self.after))
        if self.definition["kind"] == "Secret":
            before, after = "", "(the content of a Secret is not shown)\n"
        return {"before_header": str(self), "before": before, "after_header": str(self), "after": after}


def differences(api: Api, definitions: list[Object]) -> list[Difference]:
    # Discovery comes first, so that the threads only read its results.
    served = {kind: api.serves(*kind) for kind in {(item["apiVersion"], item["kind"]) for item in definitions}}

    def compare(definition: Object) -> Difference | None:
        live = api.get_path(api.path_of(definition)) if served[definition["apiVersion"], definition["kind"]] else None
        if live is None:
            return Difference(definition, None, definition)
        definition = _as_guest(definition, live) if definition["kind"] == "Namespace" else _if_ours(definition, live)
        before, after = _essence(live), _essence(_apply(api, definition, dry_run=True))
        return None if before == after else Difference(definition, before, after)

    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return [difference for difference in pool.map(compare, definitions) if difference]


def apply(api: Api, changes: list[Difference]) -> None:
    for change in changes:
        _apply(api, change.definition, dry_run=False)


def _apply(api: Api, definition: Object, dry_run: bool) -> Object:
    # Only on our own objects may we overrule another field manager.
    force = _names.MANAGED_BY_LABEL in definition["metadata"].get("labels", {})
    try:
        return api.apply(definition, dry_run=dry_run, force=force)
    except ClusterError as error:
        if error.status == 409 and not force:
            raise ForeignObject(
                f"{_title(definition)} exists, and its owner has given it labels that keep our pods out. "
                "Set nvidia_cluster_namespace to a namespace of our own."
            ) from None
        raise ClusterError(f"{_title(definition)} cannot be applied. {error}", error.status) from None


def _if_ours(definition: Object, live: Object) -> Object:
    labels = live["metadata"].get("labels", {})
    manager, instance = labels.get(_names.MANAGED_BY_LABEL), labels.get(_names.INSTANCE_LABEL)
    if manager != _names.MANAGER:
        raise ForeignObject(
            f"{_title(definition)} exists and is managed by {manager or 'someone else'}. "
            "Remove that installation, or switch our role for it off."
        )
    if instance != definition["metadata"]["labels"].get(_names.INSTANCE_LABEL):
        raise ForeignObject(
            f"{_title(definition)} belongs to our installation in the namespace {instance}. "
            f"A cluster has only one, so set nvidia_cluster_namespace: {instance}."
        )
    return definition


def _as_guest(definition: Object, live: Object) -> Object:
    """A namespace that someone else made gets the labels that our pods need, but does not become ours."""
    if live["metadata"].get("labels", {}).get(_names.MANAGED_BY_LABEL) == _names.MANAGER:
        return definition
    labels = {key: value for key, value in definition["metadata"]["labels"].items() if key not in OWNERSHIP_LABELS}
    return {**definition, "metadata": {**definition["metadata"], "labels": labels}}


def _essence(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key not in SERVER_FIELDS}
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}


def _title(item: Object) -> str:
    return f"{item['kind']} {item['metadata']['name']}"
