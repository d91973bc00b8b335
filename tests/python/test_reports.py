"""Each report.html, as a browser shows it."""

import json
from pathlib import Path

import pandas
import pytest
from browsing import MARKUP, figure, has_hidden_columns, pump, settled, traces
from playwright.sync_api import expect

STUDIES = {
    "compare": "--policy pack,spread --seeds 3",
    "sweep": "--vary nodes.n.count=12,16,20 --seeds 2",
    "sweep ": "--vary nodes.n.count=12,16,20 --vary policy=pack,spread --seeds 2",
    "plan": "--vary nodes.n.count=4..40:4 --seeds 2 --set checks.require=['wait.mean<600']",
    "remedies": "--seeds 2 --set nodes.n.count=12",
    "failover": "--at 3000 --each rack",
}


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
    event.get_by_role("button", name="Show it").click()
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
    for view in ("power", "heat", "temperature", "slowing", "downtime"):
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
    assert not has_hidden_columns(page)
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_timeout(300)
    assert not has_hidden_columns(settled(page))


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
    assert (bound["y0"] * unit, answer["x0"]) == (pytest.approx(600), result["value"] / 4)
    expect(page.locator("#findings")).to_contain_text(f"are {result['value'] / 4:.0f}, with")
    expect(page.locator("#findings")).to_contain_text("That is today's size")
    verdicts = page.locator("#tried td:last-child").all_inner_texts()
    assert [text.startswith("meets") for text in verdicts] == [it["met"] for it in result["tried"]]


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


def test_a_failed_pump_is_a_hot_patch_on_the_map(show):
    page, _ = pump(show)
    page.locator("#map select").select_option("heat")
    (heat,) = traces(settled(page), "The heat in its cooling domain")
    by_hour = {hour: heat["z"][0][sum(edge <= hour for edge in heat["x"]) - 1] for hour in (1, 3.5)}
    # Eight GPUs draw 4 kW of 4.2 kW, and then all of the half that is left.
    assert by_hour == pytest.approx({1: 100 * 4 / 4.2, 3.5: 100}, abs=0.2)


def test_a_run_shows_its_checks(show):
    pump(show)
    page, _ = show("run", "pump.toml", "--set", "checks.require=['wait.max<=1s','jobs.rejected<=0']")
    expect(page.locator("#findings")).to_contain_text("failed 1 of its 2 checks: wait.max<=1s")
    verdicts = page.locator("#checks td:last-child").all_inner_texts()
    assert [text.split(":")[0] for text in verdicts] == ["failed", "passed"]


def test_a_sweep_marks_what_passes_and_draws_no_interval_below_zero(show, hall):
    check = "checks.require=['wait.mean<600']"
    page, _ = show("sweep", hall, "--vary", "nodes.n.count=8,24,28", "--seeds", "2", "--set", check)
    means = pandas.read_csv("out/results.csv").groupby("nodes.n.count")["wait.mean"].mean()
    verdicts = page.locator("td[data-title=Checks]").all_inner_texts()
    assert [text == "passes" for text in verdicts] == list(means < 600) == [False, True, True]
    line = traces(page, "Mean wait")[0]
    assert (
        min(mean - below for mean, below in zip(line["y"], line["error_y"]["arrayminus"], strict=True)) == 0
    )


def test_the_failover_section_names_a_stranded_job_and_a_command_that_repeats_its_figures(show):
    Path("s.toml").write_text("""
        nodes.n = { count = 2, gpu = "H100", gpus = 8 }
        jobs.big = { gpus = 8, duration = "100001s" }
        jobs.small = { gpus = 1, duration = "100001s" }
        failover = { each = "node", samples = 7 }
    """)
    page, summary = show("run", "s.toml")
    section = page.locator("#failover")
    expect(section).to_contain_text("big (8 GPUs)")
    expect(section).to_contain_text("All jobs count")
    _, result = show(*section.locator("pre").inner_text().split()[1:])
    assert result["at"] == summary["failover"]["at"]
