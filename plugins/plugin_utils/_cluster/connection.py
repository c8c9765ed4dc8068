"""Finds the cluster and the credentials, by the rules of kubernetes.core."""

import os
from pathlib import Path

import urllib3
import yaml
from kubernetes import client, config

from .._settings.conversion import FALSE_WORDS
from .api import Api, ClusterError

ENVIRONMENT = {
    "K8S_AUTH_HOST": "host",
    "K8S_AUTH_SSL_CA_CERT": "ssl_ca_cert",
    "K8S_AUTH_CERT_FILE": "cert_file",
    "K8S_AUTH_KEY_FILE": "key_file",
    "K8S_AUTH_PROXY": "proxy",
}


def connect(kubeconfig: str | None, context: str | None, *, first_contact: bool = True) -> Api:
    given = {name: value for name, value in os.environ.items() if name.startswith("K8S_AUTH_") and value}
    if kubeconfig:
        # What the playbook names must not be redirected by whatever happens to be in the environment.
        given = {name: value for name, value in given.items() if name == "K8S_AUTH_PROXY"}
    kubeconfig = kubeconfig or given.get("K8S_AUTH_KUBECONFIG")
    configuration = client.Configuration()
    if kubeconfig or "K8S_AUTH_HOST" not in given:
        _load_kubeconfig(configuration, kubeconfig, context or given.get("K8S_AUTH_CONTEXT"))
    for name in given.keys() & ENVIRONMENT.keys():
        setattr(configuration, ENVIRONMENT[name], given[name])
    if "K8S_AUTH_HOST" in given or "K8S_AUTH_API_KEY" in given:
        configuration.refresh_api_key_hook = None  # it would put the kubeconfig's server and token back
    if token := given.get("K8S_AUTH_API_KEY"):
        configuration.api_key = {"authorization": f"Bearer {token.strip()}"}
    if "K8S_AUTH_VERIFY_SSL" in given:
        configuration.verify_ssl = given["K8S_AUTH_VERIFY_SSL"].lower() not in FALSE_WORDS
    if not configuration.verify_ssl:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    host = configuration.host.strip().rstrip("/")
    configuration.host = host if "://" in host else f"https://{host}"  # or the token would go out in the clear
    configuration.proxy = configuration.proxy  # once set, it is not looked up again for every request
    configuration.retries = 0  # Api retries
    return Api(client.ApiClient(configuration), first_contact=first_contact)


def _load_kubeconfig(configuration: client.Configuration, kubeconfig: str | None, context: str | None) -> None:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            raise ClusterError(
                f"There is no kubeconfig at {paths} on the controller. Set nvidia_cluster_kubeconfig, or "
                "nvidia_cluster_enabled: false for hosts without Kubernetes."
            )
        config.load_kube_config(paths, context or None, configuration, persist_config=False)
    except (config.ConfigException, OSError) as error:
        raise ClusterError(f"The kubeconfig {paths} cannot be used: {error}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError):
        # The parser's own message would quote the file, tokens included.
        raise ClusterError(f"{paths} is not a kubeconfig file.") from None
