"""The odd node in a group of like ones."""

from pathlib import Path

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._report import oddities, page, summary
from tests.reports import check, gpu, host, report


def node(*, vbios="96.01", product="H100", count=8, firmware="28.41", **measured):
    known = [gpu("", number, vbios=vbios, product=product, missing=False) for number in range(count)]
    measurements = {"nvlinks": 144, "ports": 8, "ports_gbps": 3200} | measured
    links = check() | {"measurements": measurements, "firmware": {"adapter MT_1": [firmware]}}
    return host(known_gpus=known, checks={"links": links})


def odd(*hosts):
    found = oddities.by_host(dict(enumerate(hosts)))
    return {number: [each["what"] for each in own] for number, own in found.items() if own}


@pytest.mark.parametrize(
    ("difference", "what"),
    [
        ({"vbios": "96.00"}, "VBIOS"),
        ({"firmware": "28.39"}, "firmware of adapter MT_1"),
        ({"nvlinks": 143}, "NVLinks up"),
        ({"ports": 7, "ports_gbps": 2800}, "ports up"),
        ({"ports_gbps": 1600}, "total rate of the ports"),
    ],
)
def test_the_one_that_differs_is_named(difference, what):
    assert odd(node(), node(**difference), node()) == {1: [what]}


def test_it_takes_three_like_nodes_and_a_majority():
    assert odd(node(), node(vbios="1")) == {}
    assert odd(node(), node(), node(vbios="1"), node(vbios="1")) == {}
    assert odd(node(), node(), node(), node(vbios="1", product="A100"), node(nvlinks=72, count=4)) == {}


def test_a_node_with_no_reading_is_not_odd():
    unchecked = node() | {"checks": {"links": check("skip", "not run")}}
    assert odd(node(), node(), node(), unchecked, node(vbios=""), host()) == {}


def test_the_summary_and_the_page_point_it_out():
    hosts = {"a": node(), "b": node(), "c": node(vbios="96.00")}
    for name, found in oddities.by_host(hosts).items():
        hosts[name]["oddities"] = found
    sentence = "VBIOS: 96.00, where 2 nodes with the same GPUs have 96.01"
    assert f"c: odd node: {sentence}" in summary.render(report(hosts), Path("report.json"))
    assert sentence in page.render(report(hosts))
