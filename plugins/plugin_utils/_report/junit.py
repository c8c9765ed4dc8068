"""The report as junit.xml: a suite per host, with a case for its status and one per check that is on."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._model import printable
from . import remarks
from .document import Report, is_ok

# A warning passes, as it does for the host's status.
_OUTCOME_OF_CHECK = {"pass": None, "warn": None, "fail": "failure", "skip": "skipped"}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_PROPERTIES = ("node", "gpu_count", "driver_version", "driver_pool", "os", "kernel")


def render(report: Report) -> str:
    root = Element("testsuites", name=f"gpufleet.stack.{report['playbook']}")
    root.extend([_suite(name, host, report) for name, host in report["hosts"].items()])
    for element in (root, *root):
        element.attrib |= {key: str(len(list(element.iter(tag)))) for key, tag in _COUNTED.items()}
        element.set("time", "0")  # not measured, but some loaders insist on it
    for suite in root:
        suite.set("timestamp", report["started"].removesuffix("Z"))
    indent(root)
    # ElementTree escapes markup, and lets illegal characters through.
    return printable.text(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


def _suite(name: str, host: Report, report: Report) -> Element:
    suite = Element("testsuite", name=name)
    properties = SubElement(suite, "properties")
    for key in _PROPERTIES:
        SubElement(properties, "property", name=key, value="" if host[key] is None else str(host[key]))
    _add_status(suite, host, report)
    for check_name, check in host["checks"].items():
        if check["on"]:
            status, message = check["status"], check["message"]
            details = _explained(f"{status}: {message}", check["fix"])
            outcome = _OUTCOME_OF_CHECK[status]
            if check["recalled"] or (outcome and is_ok(report, host)):
                outcome = "skipped"  # it has not run now, or the user lets such a host pass
            _add_case(suite, check_name, outcome, status, message, details)
    return suite


def _add_status(suite: Element, host: Report, report: Report) -> None:
    """This case fails wherever the report is not `ok`, so a run that was killed half-way does not look green."""
    status, reason = host["status"], host["reason"]
    message = ": ".join(filter(None, (f"{status} ({reason})", host["message"])))
    outcome: str | None
    if not is_ok(report, host):
        outcome = "error" if status == "unreachable" else "failure"
    elif not report["finished"]:
        outcome, reason, message = "error", "in_progress", "the run has not finished"
    else:
        outcome = None if status == "ready" else "skipped"
    details = [_explained(f"{each.label}: {each.message}", each.fix, *each.lines) for each in remarks.of_host(host)]
    _add_case(suite, "host status", outcome, reason, message, "\n".join(details) or message)


def _add_case(suite: Element, name: str, outcome: str | None, kind: str, message: str, details: str) -> None:
    # CI systems group by class name, and some show no suite names.
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time="0")
    if outcome is None:
        SubElement(case, "system-out").text = details
    elif outcome == "skipped":
        SubElement(case, outcome, message=message).text = details
    else:
        SubElement(case, outcome, message=message, type=kind).text = details


def _explained(headline: str, fix: str, *lines: str) -> str:
    return "\n".join((headline, *lines, *([f"Fix: {fix}"] if fix else [])))
