"""Stand-ins that run inside a node, on its own Python and the standard library alone."""


def launcher(program: str, *arguments: str) -> str:
    """The text of an executable that runs one of these programs."""
    return (
        "#!/usr/bin/python3 -IS\nimport sys\nsys.path.insert(0, '/opt/lab')\n"
        f"from lab.node.{program} import main\nsys.exit(main(*{arguments!r}))\n"
    )
