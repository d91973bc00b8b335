"""Each report.html, as a browser shows it."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas
import pytest
from playwright.sync_api import expect, sync_playwright

# A pump fails at 2 h, and halves the cooling under two of the three jobs that are running.
PUMP = """
gpus.G = { tdp = "500W", idle = "100W" }
nodes.n = { count = 4, gpu = "G", gpus = 4 }
network.rack.size = 2
power.pdu = { size = 2, limit = "5kW" }
cooling.cdu = { size = 2, capacity = "4.2kW" }
profiles.p.sensitivity = 1
events.pump = { kind = "derate", target = "cdu1", at = "2h", for = "2h", to = 0.5 }
events.crash = { kind = "outage", target = "n4", at = "9h", for = "1h" }
failover = { each = ["rack"], samples = 4 }

[jobs]
hot = { gpus = 4, duration = "8h", on = "n1", profile = "p", tenant = "TENANT" }
warm = { gpus = 4, duration = "3h", on = "n2", profile = "p", tenant = "lab" }
cool = { gpus = 4, duration = "10h", on = "n3", profile = "p", tenant = "lab" }
wide = { gpus = 8, duration = "1h", within = "rack", tenant = "lab" }
"""
MARKUP = "</script><b>x</b>%{y}$a$"
STUDIES = {
    "compare": "--policy pack,spread --seeds 3",
    "sweep": "--vary nodes.n.count=12,16,20 --seeds 2",
    "sweep ": "--vary nodes.n.count=12,16,20 --vary policy=pack,spread --seeds 2",
    "plan": "--vary nodes.n.count=4..40:4 --seeds 2 --set checks.require=['wait.mean<600']",
    "remedies": "--seeds 2 --set nodes.n.count=12",
    "failover": "--at 3000 --each rack",
}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser):
    """Runs a command, and returns its page and its JSON. The page may ask for nothing, and log no error."""
    faults, context = [], browser.new_context()

    def show(*arguments):
        shutil.rmtree("out", ignore_errors=True)
        command = ["rackwise", *arguments, "--out", "out", "--json"]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        page, address = context.new_page(), Path("out/report.html").absolute().as_uri()
        page.on("request", lambda it: it.url == address or faults.append(it.url))
        page.on("console", lambda it: it.type in ("error", "warning") and faults.append(it.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return settled(page), result

    yield show
    context.close()
    assert faults == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def pump(show, tenant="ops"):
    Path("pump.toml").write_text(PUMP.replace("TENANT", tenant))
    return show("run", "pump.toml")


def figure(page, title):
    return page.locator("figure:visible", has=page.locator("figcaption b", has_text=title)).first


def traces(page, title):
    return figure(page, title).locator(".chart").evaluate("chart => chart.data")


def assert_drawn(page):
    charts = page.locator("figure:visible .chart").all()
    assert charts
    for chart in charts:
        assert chart.locator(".point path, path.point, .js-line, .js-fill, .hm image").count() > 0
        assert chart.locator(".xtitle").text_content()


def test_a_run_shows_the_numbers_of_its_summary(show):
    page, _ = pump(show)
    summary = json.loads(Path("out/summary.json").read_text())
    assert_drawn(page)
    for key in ("uptime", "utilization", "goodput"):
        expect(page.locator(f"#{key}")).to_have_text(f"{summary[key]:.1%}")
    assert f"({summary['goodput']:.1%})" in page.locator("#findings").inner_text()
    hours, (waterfall,) = summary["gpu_hours"], traces(page, "From installed to productive")
    assert [waterfall["x"][0], waterfall["x"][-1]] == pytest.approx(
        [hours["installed"], hours["productive"]], rel=1e-5
    )
    losses = waterfall["x"]
    for loss in (hours["slowed"]["cooling"], hours["down"]["failure"], hours["idle"]["topology"]):
        assert loss > 0 and pytest.approx(loss, rel=1e-5) in losses
    for text in summary["assumptions"]:
        assert text in page.locator("#assumed").text_content()
    assert f"{summary['failover']['worst']:.1%}" in page.locator("#failover").inner_text()
    expect(page.locator("#command")).to_have_text("rackwise run pump.toml --out report")


def test_a_pump_failure_can_be_followed_to_the_jobs_that_it_slowed(show):
    page, _ = pump(show)
    event = page.locator("#timeline > details", has_text="pump")
    expect(event.get_by_text("hot", exact=True)).to_be_hidden()
    event.locator("> summary").click()
    assert event.locator(".jobs summary b").all_inner_texts() == ["hot", "warm"]
    event.get_by_text("hot", exact=True).click()
    expect(event.locator(".jobs li", has_text="cdu1").first).to_be_visible()
    event.get_by_role("button").click()
    for title in ("Heat in cdu1", "The installed GPUs", "GPUs held by jobs"):
        chart = figure(settled(page), title).locator(".chart")
        assert chart.evaluate("chart => chart.layout.xaxis.range") == [0, 6]
    assert {round(value, 3) for value in traces(page, "Heat in cdu1")[1]["y"]} >= {4.2, 2.1}


def test_an_outage_costs_the_work_that_it_threw_away_and_the_wait_to_restart(show):
    Path("crash.toml").write_text(
        """
        nodes.n = { count = 1, gpu = "H100", gpus = 8 }
        events.crash = { kind = "outage", target = "n1", at = "3h", for = "2h" }
        jobs.a = { gpus = 8, duration = "4h" }
        """
    )
    page, _ = show("run", "crash.toml")
    expect(page.locator("#event-0 > summary .number")).to_have_text(f"{8 * (3 + 2)} GPU-hours")


def test_the_findings_count_lost_work(show):
    Path("crash.toml").write_text(
        """
        nodes.n = { count = 2, gpu = "H100", gpus = 8 }
        events."%{x}" = { kind = "outage", target = "n1", at = "3h" }
        jobs.a = { gpus = 8, duration = "4h" }
        """
    )
    page, _ = show("run", "crash.toml")
    expect(page.locator("#findings")).to_contain_text("running jobs was 24 GPU-hours, lost")
    expect(page.locator("#timeline .annotation-text")).to_have_text("%{x}")


def test_a_sweep_shows_a_failover_capacity_of_nothing(show):
    Path("full.toml").write_text(
        """
        nodes.n = { count = 2, gpu = "H100", gpus = 8 }
        jobs.a = { gpus = 16, duration = "4h" }
        failover.each = "node"
        """
    )
    page, _ = show("sweep", "full.toml", "--vary", "nodes.n.count=2,3")
    assert traces(page, "Worst failover")[0]["y"] == [0, 100]


def test_the_map_has_a_row_for_each_rack_in_each_view(show):
    page, _ = pump(show)
    (held,) = traces(page, "GPUs held by jobs")
    assert [(name.strip(), row[0]) for name, row in zip(held["y"], held["z"], strict=True)] == [
        ("rack1", 100),
        ("rack2", 50),
    ]
    for view in ("power", "temperature", "downtime"):
        page.locator("#map select").select_option(view)
        assert_drawn(settled(page))
    assert [max(row) for row in traces(page, "GPUs out of service")[0]["z"]] == [0, 50]


def test_services_contracts_and_cost_show_their_figures(show, scenarios):
    page, summary = show("run", str(scenarios / "promises.toml"))
    assert_drawn(page)
    gold = summary["contracts"]["gold"]
    expect(page.locator("#services")).to_contain_text(
        f"for {1 - summary['services']['chat']['attainment']:.1%} of its"
    )
    expect(page.locator("#contracts")).to_contain_text(f"kept {gold['kept']} of {gold['requests']}")
    expect(page.locator("#cost")).to_contain_text(f"{summary['cost']['total']:,.0f}")
    assert sum(trace["x"][0] for trace in traces(page, "Breaches")) == gold["requests"] - gold["kept"] > 0


def test_a_name_stays_text_in_the_page_and_in_its_charts(show):
    page, _ = pump(show, MARKUP)
    assert MARKUP in page.locator("#waits .ytick text").all_text_contents()
    assert MARKUP in page.locator("#waits td").all_text_contents()
    assert page.locator("b", has_text="x").filter(has_not_text=" ").count() == 0


def test_a_section_with_nothing_to_say_is_left_out(show):
    Path("one.toml").write_text('nodes.n = { count = 1, gpu = "H100", gpus = 8 }\njobs.a.duration = 60')
    page, _ = show("run", "one.toml")
    assert page.locator("#waits, #replay, #episodes, #failover, #warnings").count() == 0
    assert_drawn(page)


def test_charts_follow_the_theme_and_a_narrow_window(show):
    page, _ = pump(show)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 380, "height": 700})
    chart = figure(page, "The installed GPUs").locator(".main-svg").first
    expect(chart).to_have_css(
        "background-color", page.evaluate("getComputedStyle(document.body).backgroundColor")
    )
    expect(chart).to_have_attribute("width", "356")
    assert page.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.parametrize("command", STUDIES)
def test_a_study_draws_its_charts_and_opens_its_folds(show, hall, command):
    page, _ = show(command.strip(), hall, *STUDIES[command].split())
    assert_drawn(page)
    assert page.locator("#findings p").count() > 0
    for fold in page.locator("section > details").all():
        expect(fold.locator("> div")).to_be_hidden()
        fold.locator("> summary").click()
        expect(fold.locator("> div")).to_be_visible()


def test_a_comparison_draws_each_difference_with_its_interval(show, hall):
    page, result = show("compare", hall, *STUDIES["compare"].split())
    difference, (dots,) = result["variants"][1]["differences"]["goodput"], traces(page, "Goodput")
    assert dots["x"] == pytest.approx([100 * difference["mean"]], abs=1e-5)
    assert dots["error_x"]["array"] == pytest.approx(
        [100 * (difference["high"] - difference["mean"])], rel=1e-4
    )


def test_a_sweep_of_two_keys_is_a_heat_map_of_its_results(show, hall):
    page, _ = show("sweep", hall, *STUDIES["sweep "].split())
    means = pandas.read_csv("out/results.csv").groupby(["nodes.n.count", "policy"])["goodput"].mean()
    assert [cell for row in traces(page, "Goodput")[0]["z"] for cell in row] == pytest.approx(
        list(100 * means), rel=1e-5
    )


def test_a_plan_marks_its_bound_and_its_answer(show, hall):
    page, result = show("plan", hall, *STUDIES["plan"].split())
    chart = figure(page, "wait.mean").locator(".chart")
    bound, answer = chart.evaluate("chart => chart.layout.shapes")
    unit = {"seconds": 1, "minutes": 60, "hours": 3600}[chart.locator(".ytitle").text_content()]
    assert (bound["y0"] * unit, answer["x0"]) == (pytest.approx(600), result["value"])


def test_a_failover_goes_from_free_down_to_sustained(show, hall):
    page, result = show("failover", hall, *STUDIES["failover"].split())
    steps = [result["cases"][0][step] for step in ("displaced", "free", "alone", "placed", "sustained")]
    assert traces(page, "Losing")[0]["x"] == steps


def test_a_failover_shows_what_eviction_would_free(show):
    Path("s.toml").write_text("""
        nodes.n = { count = 2, gpu = "H100", gpus = 8 }
        jobs.top = { gpus = 8, priority = 1, duration = 100 }
        jobs.low = { gpus = 6, on = "n2", duration = 100 }
        failover = { each = "node", samples = 1, min_priority = 1, preempt = true }
    """)
    for command in ["run s.toml", "failover s.toml --at 50 --lose n1"]:
        page, _ = show(*command.split())
        assert traces(page, "Losing")[0]["x"] == [8, 2, 6, 8, 8, 8]
