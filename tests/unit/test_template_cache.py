"""The compiled templates that the controller keeps never change what a template gives."""

import sys

import jinja2
import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._model import template_cache


@pytest.fixture(autouse=True)
def _writing_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def rendered(directory, **options):
    cache = type(template_cache.BYTECODE)(str(directory))
    loader = jinja2.DictLoader({"page": "{{ text }}"})
    return jinja2.Environment(loader=loader, bytecode_cache=cache, **options).get_template("page").render(text="<")


def test_what_an_earlier_installation_has_left_is_not_used(tmp_path, monkeypatch):
    assert rendered(tmp_path) == "<"
    monkeypatch.setattr(template_cache, "INSTALLATION", "a later one", raising=False)

    assert rendered(tmp_path, autoescape=True) == "&lt;"


@pytest.mark.parametrize("ending", [b"", b"\xff" * 200], ids=["cut short", "overwritten"])
def test_a_file_that_cannot_be_loaded_is_compiled_again(tmp_path, ending):
    rendered(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:40] + ending)

    assert rendered(tmp_path) == "<"


def test_a_directory_that_cannot_be_written_does_no_harm(tmp_path):
    assert rendered(tmp_path / "missing") == "<"
