"""Where the lab keeps its files, and the addresses it uses."""

from pathlib import Path

SOURCE = Path(__file__).resolve().parent
CHECKOUT = SOURCE.parent

# What users need: the inventory and the kubeconfig.
OUTPUT = CHECKOUT / ".lab"
INVENTORY = OUTPUT / "inventory.yml"
KUBECONFIG = OUTPUT / "kubeconfig"
SSH_CONFIG = OUTPUT / "ssh_config"

# Built once and shared by all checkouts.
CACHE = Path("/var/cache/gpufleet-lab")
# The running lab. A machine has one at a time.
STATE = Path("/var/lib/gpufleet-lab")
LOGS = STATE / "logs"

GATEWAY = "10.213.0.1"
PREFIX_LENGTH = 24
API_PORT = 6443
API_URL = f"https://{GATEWAY}:{API_PORT}"
REPOSITORY_PORT = 8080
REPOSITORY_URL = f"http://{GATEWAY}:{REPOSITORY_PORT}"

MAX_NODES = 200


def node_address(number: int) -> str:
    return f"10.213.0.{10 + number}"


def node_directory(name: str) -> Path:
    return STATE / "nodes" / name
