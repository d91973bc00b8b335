"""What a reader can do in a report: find a job, save a chart, zoom, and scroll on a phone."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import pandas
import pytest
from browsing import MARKUP, PUMP, figure, has_hidden_columns, pump, saved, settled
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 380, "height": 700}, "has_touch": True, "is_mobile": True}


def save(page, title, kind):
    return saved(page, figure(page, title).get_by_role("button", name=kind))


def ranges(page, title):
    return (
        figure(page, title).locator(".chart").evaluate("it => [it.layout.xaxis.range, it.layout.yaxis.range]")
    )


def test_any_job_can_be_found_with_its_wait_and_reasons(show):
    rows = (f"j{job},0,600,8\n" for job in range(3000))
    Path("jobs.csv").write_text("id,submit,duration,gpus\n" + "".join(rows))
    page, _ = show("run", "--trace", "jobs.csv", "--set", "nodes.n.count=1")
    page.get_by_label("Job or tenant").fill("J12")
    # j12, j120 to j129 and j1200 to j1299 match, and j12 waits for twelve jobs of ten minutes.
    expect(page.locator("#jobs [role=status]")).to_contain_text("111 jobs match")
    first = page.locator("#jobs tbody tr").first.locator("td").all_inner_texts()
    assert [first[0], *first[4:6]] == ["j12", "2h", "too few GPUs free (2h)"]


def test_a_name_stays_text_in_the_search(show):
    page, _ = pump(show, MARKUP)
    page.get_by_label("Job or tenant").fill("<b>")
    expect(page.locator("#jobs td").nth(1)).to_have_text(MARKUP)


def test_a_saved_picture_has_its_title_and_its_legend(show):
    page, _ = pump(show)
    texts = [
        "".join(it.itertext())
        for it in ElementTree.parse(save(page, "The installed GPUs", "SVG")).findall(".//{*}text")
    ]
    assert {"The installed GPUs", "productive", "slowed", "idle", "down"} <= set(texts)
    picture = save(page, "The installed GPUs", "PNG").read_bytes()
    assert (picture[1:4], struct.unpack(">I", picture[16:20])) == (b"PNG", (2000,))


def test_saved_data_are_the_chart_s(show):
    page, summary = pump(show)
    gpus = pandas.read_csv(save(page, "The installed GPUs", "CSV"), index_col=0)
    assert list(gpus.sum(axis="columns")) == pytest.approx([16] * len(gpus), abs=1e-3)
    events = pandas.read_csv(save(page, "Events", "CSV"), index_col=0)
    assert {name: list(span) for name, span in events.iterrows()} == {"pump": [2, 4], "crash": [9, 10]}
    held = pandas.read_csv(save(page, "GPUs held by jobs", "CSV"), index_col=0)
    assert held["0"].to_dict() == {"rack1": 100, "rack2": 50}
    hours = pandas.read_csv(save(page, "From installed", "CSV"), index_col=0)["GPU-hours"]
    assert hours["Productive"] == pytest.approx(summary["gpu_hours"]["productive"], rel=1e-5)


def test_saved_differences_have_their_intervals(show, hall):
    page, result = show("compare", hall, "--policy", "pack,spread", "--seeds", "3")
    difference = result["variants"][1]["differences"]["goodput"]
    row = pandas.read_csv(save(page, "Goodput", "CSV"), index_col=0).loc["spread"]
    assert list(row) == pytest.approx([100 * difference[key] for key in ("mean", "low", "high")], abs=1e-4)


def test_a_saved_name_is_no_formula(show):
    page, _ = pump(show, "=1+1,<b>")
    button = page.locator("#waits figure", has_text="=1+1").first.get_by_role("button", name="CSV")
    assert "'=1+1,<b>" in pandas.read_csv(saved(page, button), index_col=0).index


def test_a_zoomed_axis_reads_as_times_and_the_other_axis_follows(show):
    page, _ = pump(show)
    page.evaluate("zoomTo([0, 0.5])")
    chart = figure(settled(page), "The GPUs that jobs asked for")
    assert chart.locator(".xtick text").all_text_contents() == ["0", "5m", "10m", "15m", "20m", "25m", "30m"]
    # Four jobs ask for 20 GPUs at first, and in the last half hour a job of 4 GPUs runs while one of 8 waits.
    assert ranges(page, "The GPUs that jobs asked for")[1] == [0, 21]
    page.evaluate("zoomTo([9.5, 10])")
    assert ranges(settled(page), "The GPUs that jobs asked for")[1] == pytest.approx([0, 12.6])
    box = chart.locator(".nsewdrag")
    box.hover(position={"x": 100, "y": 40})
    box.hover(position={"x": 105, "y": 40})
    expect(chart.locator(".hoverlayer")).to_contain_text("9h 3")


def test_a_drag_zooms_all_dated_axes_alike(show):
    pump(show)
    page, _ = show("run", "pump.toml", "--set", "start=2027-03-01")
    area = figure(page, "The installed GPUs").locator(".nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + 0.21 * box["width"], box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.45 * box["width"], box["y"] + 40, steps=4)
    page.mouse.up()
    expect(page.locator(".unzoom").first).to_be_visible()
    assert [end[:13] for end in ranges(settled(page), "Events")[0]] == ["2027-03-01T02", "2027-03-01T04"]


@pytest.mark.parametrize("start", ["", "start = 2027-03-01"])
def test_the_middle_of_an_event_s_bar_opens_the_event(show, start):
    Path("pump.toml").write_text(start + PUMP)
    page, _ = show("run", "pump.toml")
    chart = figure(page, "Events")
    chart.scroll_into_view_if_needed()
    box = max((bar.bounding_box() for bar in chart.locator(".bars path").all()), key=lambda it: it["width"])
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(chart.locator(".hoverlayer")).to_contain_text("pump")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#timeline > details[open] > summary")).to_contain_text("pump")


def test_on_a_phone_a_swipe_over_a_chart_scrolls_the_page(show):
    pump(show)
    page, _ = show("run", "pump.toml", **PHONE)
    assert not has_hidden_columns(page)
    area = figure(page, "The installed GPUs").locator(".nsewdrag")
    area.evaluate("it => it.scrollIntoView({ block: 'center' })")
    before, scrolled, box = ranges(page, "The installed GPUs"), page.evaluate("scrollY"), area.bounding_box()
    device = page.context.new_cdp_session(page)
    for step in range(11):
        point = {"x": box["x"] + 40 + 6 * step, "y": box["y"] + 60 - 20 * step}
        device.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if step else "touchStart", "touchPoints": [point]},
        )
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("top => scrollY > top + 100", arg=scrolled)
    assert ranges(settled(page), "The installed GPUs") == before
