import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._report import page
from tests import reports
from tests.browser import chromium
from tests.reports import busy, check, failing, gpu, halted, host

ESCAPE, SELECT_ALL = "\ue00c", "\ue009a\ue000"  # WebDriver's codes for keys
MIG = {"uuid": "MIG-1234", "profile": "3g.40gb", "gpu_instance_id": 2, "busy": True}
FLEET = {
    "well": host(gpus=[gpu("well", uuid="GPU-cafe", serial="1654", vbios="96.00", instances=[MIG])]),
    "hot-1": failing("health", "GPU 1: hardware slowdown", "Check the cooling."),
    "hot-2": failing("health", "GPU 6: hardware slowdown", "Check the cooling."),
    "novel": failing("brand_new", "it is broken"),
    "working": busy("research/pretrain-0"),
    "signed": halted("blocked", "secure_boot", "the kernel would reject the module", "Enroll the key."),
    "lost": halted("unreachable", "unreachable", "timed out", gpu_count=None, driver_version=""),
    "plain": host(checks={"fabric": check("skip", "it has no NVSwitch", on=False)}),
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if missing := chromium.missing_packages():
        pytest.skip(f"install the Debian packages {', '.join(missing)}, or run as root where there is apt-get")
    with chromium.started(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    def show(report=None, fragment=""):
        path = tmp_path / "report.html"
        path.write_text(page.render(report or reports.report(FLEET)), encoding="utf-8")
        browser.open(path, fragment)

    yield show
    assert browser.console() == []


def listed(browser):
    return browser.texts("#grid tbody th")


def details(browser, name):
    """By a scripted click, which is much quicker than a real one."""
    browser.evaluate("document.querySelector(arguments[0]).click()", f".tile[data-node='{name}']")
    (text,) = browser.texts("dialog")
    return " ".join(text.split())


def test_the_overview_has_every_node_and_the_worst_come_first(browser, show):
    show()
    assert browser.texts(".tile") == list(FLEET)
    assert listed(browser) == ["hot-1", "hot-2", "novel", "lost", "signed", "working", "well", "plain"]
    grid = dict(zip(browser.texts("#grid .check"), browser.texts("[data-node=plain] .c"), strict=True))
    assert grid == dict.fromkeys(reports.CHECKS, "pass") | {"fabric": "off", "brand_new": "off"}
    assert browser.texts(".skew") == ["Driver version skew: 580.178.04 on 6 hosts; 580.95.05 on working"]
    assert browser.texts("[data-node=working] .skewed") == ["580.95.05"]


def test_filters_combine_and_clear(browser, show):
    show()
    browser.click("nav [data-status=failed]")
    browser.click("nav [data-status=blocked]")
    assert listed(browser) == ["hot-1", "hot-2", "novel", "signed"]
    browser.click("#check option:nth-child(3)")
    assert listed(browser) == browser.texts(".tile:not(.dim)") == ["hot-1", "hot-2"]
    browser.type("#text", "gpu 6")
    assert (listed(browser), browser.texts("#shown")) == (["hot-2"], ["1 of 8"])
    browser.type("#text", "6")
    assert (listed(browser), browser.texts("#nothing")) == ([], ["No node matches these filters."])
    browser.click("#clear")
    assert len(listed(browser)) == len(FLEET)
    browser.click("[data-group='0']")
    assert listed(browser) == ["hot-1", "hot-2"]


def test_search_finds_names_gpus_and_pods(browser, show):
    show()
    for text, name in (("NOV", "novel"), ("cafe", "well"), ("h/pre", "working")):
        browser.type("#text", SELECT_ALL + text)
        assert listed(browser) == [name]


def test_details_show_gpus_plan_and_findings(browser, show):
    show()
    assert "GPU-cafe 1654 96.00 0000:18:00.0 81,559 MiB on idle 3g.40gb MIG-1234 GI 2 busy" in details(browser, "well")
    assert "GPU 6: hardware slowdown Check the cooling. GPUs 8 found" in details(browser, "hot-2")
    assert "GPUs Not known" in details(browser, "lost")
    assert "Blocked by secure_boot the kernel" in details(browser, "signed")
    working = details(browser, "working")
    assert "disruption: reload upgrade the driver from 580.95.05" in working
    assert "Waits for pod research/pretrain-0" in working
    browser.click("#close")
    assert browser.texts("dialog") == []


def test_a_link_opens_a_node_and_escape_closes_it(browser, show):
    show(fragment="#node=hot-1")
    assert browser.texts("#name") == ["hot-1"]
    browser.type("#close", ESCAPE)
    assert browser.texts("dialog") == []


def test_hostile_text_stays_text(browser, show):
    text = """"'></template></script><img id=planted onerror="document.title=1"><script>document.title=1</script>"""
    show(reports.saturated(f"{text}\udcff"))
    browser.click("#grid tbody button")
    assert browser.texts("#name") == [f"a{text}\ufffd"]
    assert browser.texts("#details")[0].count(text) == 19
    assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 1]
    assert browser.evaluate("document.title") == "GPU fleet report: site"


def test_the_policy_refuses_what_is_not_the_pages_own(browser, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(page.render(reports.report(FLEET)) + "<script>document.title = 1</script>", encoding="utf-8")
    browser.open(path)
    assert browser.evaluate("document.title") == "GPU fleet report: site"
    (complaint,) = browser.console()
    assert "Content Security Policy" in complaint


def test_it_follows_the_colour_scheme_and_fits_a_phone(browser, show):
    show()
    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(background)
    browser.emulate(width=390, scheme="dark")
    dark, width = browser.evaluate(f"[{background}, document.documentElement.scrollWidth]")
    browser.emulate()
    assert dark != light
    assert width <= 390


def test_a_thousand_nodes_are_all_in_view_and_can_be_searched(browser, show):
    show(reports.example(1000))
    assert browser.evaluate("document.getElementById('overview').getBoundingClientRect().bottom < innerHeight")
    browser.type("#text", "-fabr")
    assert listed(browser) == ["train-092"]


def test_a_plot_has_a_dot_for_each_node_and_names_the_outlier_as_text(browser, show):
    values = {"well": 470, "<b>slow</b>": 235}
    measurement = {"name": "nccl_gb_s", "title": "bus bandwidth", "unit": "GB/s", "nodes": "8 x H100", "median": 470}
    measurement |= {"floor": 400, "values": values, "earlier": {"other": 471}, "outliers": {"<b>slow</b>": "fail"}}
    show(reports.report(FLEET, measurements=[measurement]))
    assert browser.evaluate("document.querySelectorAll('#plots circle').length") == 3
    assert browser.texts("#plots .badge") == ["<b>slow</b>: 235 GB/s"]
