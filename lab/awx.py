"""A stand-in for the part of AWX's API that the awx playbook uses. It refuses what AWX refuses, or would drop.

Its rules are those of the repository ansible/awx: awx/main/utils/ansible.py says which files are playbooks,
awx/api/views/__init__.py checks a survey, awx/main/models/mixins.py its answers, and awx/api/serializers.py a schedule.
Where it differs, it takes less than AWX does.
"""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Object = dict[str, Any]

TOKEN = "lab-awx-7f3a9c"
PLAYBOOK_LINE = re.compile(r"^\s*-?\s*(hosts|(ansible\.builtin\.)?(include|import_playbook)):", re.M)
QUESTION_TYPES = ("text", "textarea", "password", "multiplechoice", "multiselect", "integer", "float")
NODES, APPROVALS = "workflow_job_template_nodes", "workflow_approval_templates"
# By endpoint, the fields that are required and the others that it takes.
FIELDS = {
    "projects": ("name organization scm_type scm_url", "scm_branch credential default_environment"),
    "inventory_sources": (
        "name inventory source source_project",
        "source_path credential execution_environment update_on_launch overwrite overwrite_vars",
    ),
    "job_templates": (
        "name project playbook inventory",
        "description organization extra_vars job_slice_count survey_enabled "
        "ask_limit_on_launch ask_job_type_on_launch ask_diff_mode_on_launch",
    ),
    "workflow_job_templates": ("name", "description organization survey_enabled ask_limit_on_launch"),
    NODES: ("workflow_job_template", "identifier type unified_job_template"),
    APPROVALS: ("name", "description timeout"),
    "schedules": ("name rrule unified_job_template", "enabled"),
}
LINKS = {"job_templates": ("credentials",), NODES: ("always_nodes", "success_nodes", "failure_nodes")}


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def playbooks(project: Path) -> set[str]:
    """Those that AWX offers for a template."""
    found = set()
    for directory, below, names in os.walk(project):
        below[:] = [name for name in below if not re.fullmatch(r"\..*|roles|tasks|group_vars|host_vars", name)]
        files = (Path(directory, name) for name in names if name.endswith((".yml", ".yaml")))
        found |= {str(file.relative_to(project)) for file in files if PLAYBOOK_LINE.search(file.read_text())}
    return found


def check_survey(survey: Object) -> None:
    if not all(isinstance(survey.get(key), str) for key in ("name", "description")) or not survey.get("spec"):
        raise Refused("A survey needs a name, a description and questions.")
    kinds = {"type": str, "question_name": str, "variable": str, "required": bool}
    for question in survey["spec"]:
        if any(type(question.get(key)) is not kind for key, kind in kinds.items()):
            raise Refused(f"A question needs {kinds}.")
        if question["type"] not in QUESTION_TYPES or (question["type"].startswith("multi") != ("choices" in question)):
            raise Refused(f"{question['variable']} has a bad type, or choices that do not fit it.")
        if question["type"] not in ("integer", "float") and not isinstance(question.get("default", ""), str):
            raise Refused(f"The default of {question['variable']} must be a string.")
        if any(type(question.get(key, 0)) is not int for key in ("min", "max")):
            raise Refused("min and max must be integers.")
    if len({question["variable"] for question in survey["spec"]}) < len(survey["spec"]):
        raise Refused("A variable is asked for twice.")


def survey_vars(survey: Object, answers: Object) -> Object:
    """The extra vars that a launch gets from a survey."""
    questions = {question["variable"]: question for question in survey["spec"]}

    def fits(name: str, answer: object) -> bool:
        question = questions.get(name)
        if not question or not isinstance(answer, str):
            return False
        is_long_enough = question.get("min", 0) <= len(answer) <= question.get("max", len(answer))
        return answer in question.get("choices", [answer]) and is_long_enough

    faulty = [name for name, answer in answers.items() if not fits(name, answer)]
    faulty += [name for name, each in questions.items() if each["required"] and name not in answers]
    if faulty:
        raise Refused(f"Answers are missing or not allowed: {faulty}")
    return {name: each["default"] for name, each in questions.items() if fits(name, each.get("default"))} | answers


class Awx:
    def __init__(self) -> None:
        self.url = ""
        self.objects: dict[int, Object] = {}
        # By URL, the surveys and the lists of linked IDs.
        self.parts: dict[str, Any] = {}
        self.writes: list[str] = []
        organization = self.add("organizations", name="Default")["id"]
        self.add("inventories", name="GPU nodes", organization=organization)
        self.add("execution_environments", name="gpufleet", organization=None)
        for name in ("SSH key", "Cluster token", "Git key"):
            self.add("credentials", name=name, organization=organization)

    def add(self, endpoint: str, **fields: Any) -> Object:
        number = len(self.objects) + 1
        url = f"/api/v2/{endpoint}/{number}/"
        own = {"id": number, "type": endpoint.removesuffix("s"), "url": url, "summary_fields": {}, "scm_revision": ""}
        self.objects[number] = fields | own | {"related": {"survey_spec": f"{url}survey_spec/"}}
        return self.objects[number]

    def find(self, endpoint: str, **filters: object) -> list[Object]:
        kinds = (
            ("projects", "inventory_sources", "job_templates", "workflow_job_templates")
            if endpoint == "unified_job_templates"
            else (endpoint,)
        )
        items = (item for item in self.objects.values() if item["url"].split("/")[3] in kinds)
        return [item for item in items if all(str(item.get(key)) == str(value) for key, value in filters.items())]

    def answer(self, method: str, url: str, body: Object) -> tuple[int, Object]:
        address = urlsplit(url)
        match = re.fullmatch(r"/api/v2/(\w+)/(?:(\d+)/(?:(\w+)/)?)?", address.path)
        if not match or (match[2] and not self.find(match[1], id=match[2])):
            raise Refused("Not found.", 404)
        endpoint, number, part = match.groups()
        if method != "GET":
            self.writes.append(f"{method} {url}")
        if not number and method == "GET":
            return 200, _page(self.find(endpoint, **dict(parse_qsl(address.query))))
        if not number:
            return 201, self.add(endpoint, **self._checked(endpoint, body, body))
        item = self.objects[int(number)]
        if part:
            return self._part(method, endpoint, item, part, body)
        if method == "PATCH":
            item |= self._checked(endpoint, body, item | body)
        return 200, item

    def _part(self, method: str, endpoint: str, item: Object, part: str, body: Object) -> tuple[int, Object]:
        url = f"{item['url']}{part}/"
        if part == "survey_spec":
            if method == "POST":
                check_survey(body)
                self.parts[url] = body
            return 200, self.parts.get(url, {})
        if (endpoint, part, method) == (NODES, "create_approval_template", "POST"):
            approval = self.add(APPROVALS, **self._checked(APPROVALS, body, body))
            item["unified_job_template"], item["related"]["unified_job_template"] = approval["id"], approval["url"]
            return 201, approval
        if part not in LINKS.get(endpoint, ()):
            raise Refused("Not found.", 404)
        linked = self.parts.setdefault(url, [])
        if method == "GET":
            return 200, _page([self.objects[number] for number in linked])
        if body.get("disassociate"):
            linked.remove(body["id"])
        else:
            linked.append(body["id"])
        return 204, {}

    def _checked(self, endpoint: str, sent: Object, whole: Object) -> Object:
        required, optional = (set(names.split()) for names in FIELDS[endpoint])
        if faulty := (sent.keys() - required - optional) | {name for name in required if not whole.get(name)}:
            raise Refused(f"Fields are missing or unknown: {sorted(faulty)}")
        if endpoint == "job_templates":
            project = Path(self.objects[whole["project"]]["scm_url"].removeprefix("file://"))
            if whole["playbook"] not in playbooks(project):
                raise Refused("Playbook not found for project.")
        if "rrule" in sent and not re.fullmatch(r"DTSTART(:\w+Z|;TZID=\S+) RRULE:\S*INTERVAL=[1-9]\S*", sent["rrule"]):
            raise Refused("An rrule needs DTSTART with a time zone, RRULE and INTERVAL.")
        if re.search(r"SECONDLY|BYDAY=\d|COUNT=", sent.get("rrule", "")):
            raise Refused("AWX limits these parts of an rrule.")
        return sent


def _page(items: list[Object]) -> Object:
    return {"count": len(items), "next": None, "results": items}


@contextmanager
def serving() -> Iterator[Awx]:
    """On a free port of the loopback address."""
    awx = Awx()

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            try:
                if self.headers["Authorization"] != f"Bearer {TOKEN}":
                    raise Refused("Authentication credentials were not provided.", 401)
                status, answer = awx.answer(self.command, self.path, body)
            except Refused as error:
                status, answer = error.status, {"error": str(error)}
            self.send_response(status)
            self.send_header("X-API-Product-Name", "AWX")
            self.send_header("X-API-Product-Version", "24.6.1")
            self.end_headers()
            if status != 204:
                self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        awx.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield awx
        finally:
            server.shutdown()
