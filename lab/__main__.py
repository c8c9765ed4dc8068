"""The command line: python -m lab."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from lab import client, layout, lifecycle, prerequisites, spec
from lab.node.machine import FAULTS
from lab.shell import LabError, say


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="python -m lab", description="The test lab of gpufleet.stack.")
    commands = root.add_subparsers(dest="command", required=True)
    nodes_help = f"a number, or nodes such as gpu1,os=ubuntu2404,gpu=a100. Keys: {', '.join(spec.CHOICES)}"
    for name, text in (("up", "start bare nodes"), ("demo", "start the lab, run site, stop the lab")):
        commands.add_parser(name, help=text).add_argument("nodes", nargs="*", default=["3"], help=nodes_help)
    commands.add_parser("down", help="stop the lab and delete its nodes")
    commands.add_parser("check", help="say whether the lab can run on this machine")
    fault = commands.add_parser("fault", help="make a node's hardware fail, or repair it with `none`")
    fault.add_argument("node")
    fault.add_argument("fault", choices=[*FAULTS, "none"])
    fault.add_argument("gpu", nargs="?", type=int, default=0)
    commands.add_parser("ssh", help="log in to a node").add_argument("words", nargs=argparse.REMAINDER)
    commands.add_parser("kubectl", help="run kubectl").add_argument("words", nargs=argparse.REMAINDER)
    return root


def demo(nodes: list[spec.NodeSpec]) -> int:
    playbook = Path(sys.executable).with_name("ansible-playbook")
    try:
        lifecycle.up(nodes)
        command = [str(playbook), "-i", str(layout.INVENTORY), "gpufleet.stack.site"]
        environment = {"ANSIBLE_STDOUT_CALLBACK": "gpufleet.stack.progress", **os.environ}
        return subprocess.call(command, cwd=layout.CHECKOUT, env=environment)
    finally:
        lifecycle.down()


def main(arguments: argparse.Namespace) -> int:
    prerequisites.check_machine()
    if arguments.command in ("fault", "ssh", "kubectl") and not layout.INVENTORY.exists():
        raise LabError("the lab is not running; start it with `make lab-up`")
    match arguments.command:
        case "up":
            lifecycle.up(spec.parse(arguments.nodes))
        case "demo":
            return demo(spec.parse(arguments.nodes))
        case "down":
            lifecycle.down()
        case "fault" if arguments.fault == "none":
            client.clear_faults(arguments.node)
        case "fault":
            client.set_fault(arguments.node, arguments.fault, arguments.gpu)
        case "ssh":
            return subprocess.call(["ssh", "-F", layout.SSH_CONFIG, *arguments.words])
        case "kubectl":
            return subprocess.call([*client.kubectl_command(), *arguments.words])
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(parser().parse_args()))
    except LabError as error:
        say(str(error))
        sys.exit(1)
