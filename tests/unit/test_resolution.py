"""The choice of a version, on a package manager that is played here. The lab tests run the real ones."""

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._resolution import Available, Refusal, Transaction, resolve
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import dnf, wishes
from tests.builders import survey

LOCKS = "/etc/dnf/plugins/versionlock.list"


class Sandbox:
    def __init__(self, available, uninstallable=(), removes=()):
        self.installed = dict.fromkeys(removes, "1")
        self._available, self._uninstallable, self._removes = available, uninstallable, list(removes)

    def spec(self, name, version):
        return f"{name}={version}"

    def refresh(self, request, key):
        pass

    def stream(self, candidates):
        return ""

    def available(self, patterns):
        return [Available(name, version, True) for name, versions in self._available.items() for version in versions]

    def simulate(self, install, pins):
        if pins["nvidia-dkms"] in self._uninstallable:
            raise Refusal("package_conflict", pins["nvidia-dkms"])
        return Transaction(dict(spec.split("=") for spec in install), self._removes)


def offer(sandbox, version="580", replaces=""):
    names = ["nvidia-dkms", "nvidia-fabricmanager"]
    return resolve(
        sandbox,
        wishes.request(["nvidia*"], packages=names, version=version, catalog="nvidia-dkms", replaces=replaces),
    )


ALL = ["580.9.1-1", "580.10.1-1", "580.10.1-2", "580.11.1-1", "595.1.1-1"]


def test_the_newest_version_that_every_package_has_at_its_newest_revision():
    found = offer(Sandbox({"nvidia-dkms": ALL, "nvidia-fabricmanager": ALL[:2]}))
    assert found["install"] == ["nvidia-dkms=580.10.1-2", "nvidia-fabricmanager=580.10.1-1"]


def test_a_version_that_cannot_be_installed_gives_way_to_an_older_one():
    assert offer(Sandbox({"nvidia-dkms": ALL, "nvidia-fabricmanager": ALL}, ["580.11.1-1"]))["version"] == "580.10.1"


def test_a_named_version_that_lacks_a_package_says_which():
    with pytest.raises(Refusal, match=r"has 580\.11\.1, but not of nvidia-fabricmanager"):
        offer(Sandbox({"nvidia-dkms": ALL, "nvidia-fabricmanager": ALL[:2]}), "580.11.1")


def test_a_version_that_has_left_the_repository_can_be_kept_but_not_put_back():
    sandbox = Sandbox({"nvidia-dkms": ALL[3:], "nvidia-fabricmanager": ALL[3:]})
    sandbox.installed = {"nvidia-dkms": ALL[0], "nvidia-fabricmanager": ALL[0]}
    assert offer(sandbox, "580.9.1", replaces="580.9.1")["packages"] == sandbox.installed
    assert not offer(sandbox, "595", replaces="580.9.1")["reversible"]


def test_other_peoples_packages_are_never_removed():
    with pytest.raises(Refusal, match="would remove slurmd"):
        offer(Sandbox({"nvidia-dkms": ALL, "nvidia-fabricmanager": ALL}, removes=["slurmd"]))


def test_other_peoples_version_locks_stay():
    theirs = "# ours\nkernel-0:5.14.0-1.*\n"
    locked = dnf.lock(survey(files={LOCKS: theirs}), "nvidia_toolkit", {"a": "0:1-1"}, "")[LOCKS]
    assert "\na-0:1-1.*\n" in locked
    assert dnf.lock(survey(files={LOCKS: locked}), "nvidia_toolkit", {}, "") == {LOCKS: theirs}
