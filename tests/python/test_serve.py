"""The page of `rackwise serve`, as a user works it."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from browsing import MARKUP, PUMP, has_hidden_columns, saved
from playwright.sync_api import expect

RECORDINGS = Path(__file__).parents[1] / "recordings"
# Two racks of one node take six jobs of an hour, two at a time.
QUEUE = """
nodes.n = { count = 2, gpu = "H100", gpus = 8 }
network.rack.size = 1
cooling.cdu = { size = 1, capacity = "20kW" }
power.hall = { limit = "45kW", units = 3 }
checks.require = ["wait.max <= 1h"]
""" + "".join(f'jobs.j{job} = {{ gpus = 8, duration = "1h", tenant = "lab" }}\n' for job in range(6))


@pytest.fixture
def visit(browser, serve):
    """Serves something, and returns the page with its first answer. The page may ask no other server, and log no error."""
    faults, context = [], browser.new_context()
    context.set_default_timeout(60_000)

    def visit(*arguments):
        page, address = context.new_page(), serve(*arguments).address
        own = address.split("?")[0]
        page.on("request", lambda it: it.url.removeprefix("blob:").startswith(own) or faults.append(it.url))
        page.on("console", lambda it: it.type in ("error", "warning") and faults.append(it.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return answered(page)

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def queue(visit):
    Path("queue.toml").write_text(QUEUE)
    return visit("queue.toml")


def answered(page):
    page.wait_for_selector("#outcome[aria-busy=false] :is(#answer:not(.stale) table, .error)")
    return page


def row(page, title):
    return (
        answered(page)
        .locator("#answer tr", has=page.get_by_text(title, exact=True))
        .locator("td")
        .all_inner_texts()[1:]
    )


def change(page, label, value):
    field = page.locator("#controls").get_by_label(label, exact=True)
    field.evaluate("it => it.closest('details').open = true")
    if field.evaluate("it => it.tagName") == "SELECT":
        field.select_option(value)
    else:
        field.fill(value)
        field.blur()
    return answered(page)


def panel(page, name):
    page.locator(f"#questions a[href='#{name}-panel']").click()
    return page.locator(f"#{name}-panel")


def result(command):
    return json.loads(
        subprocess.run([*shlex.split(command), "--json"], check=True, stdout=subprocess.PIPE).stdout
    )


def test_without_a_scenario_it_begins_from_an_example_that_has_racks_and_cdus(visit):
    page = visit()
    assert [page.locator(it).count() for it in (".rack", "[data-place^=cdu]")] == [8, 2]
    page.get_by_label("More: Racks").click(click_count=2)
    expect(answered(page).locator("#answer")).to_contain_text("720 GPUs (from 576), 10 racks (from 8)")
    assert row(page, "Mean wait")[3] == "better" and "±" in row(page, "Mean wait")[2]


def test_one_more_rack_shortens_the_queue(queue):
    change(queue, "Racks (8 GPUs each)", "3")
    # The waits are 0, 0, 1, 1, 2 and 2 hours, and then 0, 0, 0, 1, 1 and 1.
    assert row(queue, "Mean wait")[:3] == ["1h", "30m", "-30m"]
    assert [cell.split(":")[0] for cell in row(queue, "wait.max <= 1h")] == ["failed", "passed"]
    expect(queue.locator(".rack")).to_have_count(3)
    queue.get_by_role("button", name="Undo").click()
    expect(answered(queue).locator("#answer")).to_contain_text("This is the baseline")


def test_a_cdu_is_lost_at_the_moment_shown_from_the_keyboard(queue):
    queue.get_by_label("Moment").focus()
    for key in ["Home", "ArrowRight", "Tab", "Home", "Tab", "Tab", "Tab", "ArrowRight", "Enter"]:
        queue.keyboard.press(key)
    moment = queue.locator("#moment-text").inner_text()
    expect(answered(queue).locator("#changes")).to_contain_text(f"Lose cdu2 at {moment}, for 1h")
    assert row(queue, "Evictions")[:2] == ["0", "1"]
    expect(queue.locator("#restarts")).to_contain_text("displaces 8 GPUs in 1 job")
    assert queue.locator(".rack span").all_inner_texts() == ["100%", "down"]
    expect(queue.locator("[data-place=cdu2]")).to_be_focused()
    queue.keyboard.press("Enter")
    expect(answered(queue).locator("#changes")).to_be_empty()


def test_a_lost_feed_takes_its_share_of_the_limit(queue):
    hall = queue.locator("[data-supply][data-place=hall] span")
    before = int(hall.inner_text().rstrip("%"))
    queue.get_by_role("button", name="a feed of hall").click()
    answered(queue)
    assert int(hall.inner_text().rstrip("%")) == pytest.approx(before * 3 / 2, abs=1.3)


def test_racks_are_coloured_by_use_heat_or_slowing_through_time(visit):
    Path("pump.toml").write_text(PUMP)
    page = visit("pump.toml")
    moment = page.get_by_label("Moment")
    last = int(moment.get_attribute("max"))
    for layer, share, texts in [
        ("use", 0, ["100%", "50%"]),
        ("heat", 0, ["95%", "57%"]),
        ("slowing", 0.3, ["100%", "0%"]),
    ]:
        page.get_by_label("Colour by").select_option(layer)
        moment.fill(str(round(share * last)))
        assert page.locator(".rack span").all_inner_texts() == texts


def test_the_saved_files_and_the_commands_repeat_the_answer(queue):
    change(queue, "GPU model", "B200")
    repeat = panel(queue, "repeat")
    saved(queue, repeat.get_by_role("button", name="Save what-if.toml"))
    compare, run = repeat.locator(".command").all_inner_texts()
    # A B200 trains 2.2 times as fast as an H100.
    assert row(queue, "Mean wait")[1] == "27m16s"
    assert result(run.removesuffix(" --open"))["wait"]["mean"] == pytest.approx(3600 / 2.2, abs=0.01)
    assert result(compare)["variants"][1]["metrics"]["wait.mean"]["mean"] == pytest.approx(
        3600 / 2.2, abs=0.01
    )
    report = saved(queue, repeat.get_by_role("button", name="report of the first seed"))
    assert "Jobs waited 27m16s on average" in report.read_text()


def test_the_last_answer_is_that_of_compare(visit, hall):
    page = change(visit(hall), "Rate at which jobs arrive", "250")
    repeat = panel(page, "repeat")
    saved(page, repeat.get_by_role("button", name="Save what-if.toml"))
    text = subprocess.run(
        shlex.split(repeat.locator(".command").first.inner_text()), check=True, capture_output=True, text=True
    ).stdout
    printed = next(line for line in text.splitlines() if line.split()[:1] == ["wait.mean"])
    assert "±" in printed and " ".join(row(page, "Mean wait")).split() == printed.split()[1:]


def test_a_job_can_be_found_and_explained_and_a_request_tried(queue):
    jobs = panel(queue, "jobs")
    jobs.get_by_label("Job or tenant").fill("j5")
    expect(jobs.locator("td[data-title=Waited]")).to_have_text(["2h"])
    jobs.get_by_role("button", name="j5").click()
    expect(jobs.locator("#story")).to_contain_text("2h because too few GPUs were free")
    change(queue, "Racks (8 GPUs each)", "8")
    expect(jobs.locator("#story")).to_be_empty()
    change(queue, "Power limit of hall", "200")
    fit = panel(queue, "fit")
    fit.get_by_label("GPUs").fill("8")
    queue.get_by_label("Moment").fill("1")
    fit.get_by_role("button", name="Try it").click()
    expect(fit.locator("#fit")).to_contain_text("could use 16 of 64")


def test_a_plan_and_the_remedies_are_of_the_variant(queue):
    plan = panel(queue, "plan")
    plan.get_by_role("button", name="Run the plan").click()
    expect(plan.locator(".findings")).to_contain_text("are 3, with 24 GPUs")
    change(queue, "GPU model", "B200")
    plan.get_by_role("button", name="Run the plan").click()
    expect(plan.locator(".findings")).to_contain_text("are 2, with 16 GPUs")
    change(queue, "Racks (8 GPUs each)", "5")
    plan.get_by_role("button", name="Run the plan").click()
    expect(plan.locator(".findings")).to_contain_text("That is today's size")
    expect(plan.locator(".chart .point").first).to_be_attached()
    change(queue, "Racks (8 GPUs each)", "2")
    expect(plan.locator(".findings")).to_have_count(0)
    remedies = panel(queue, "remedies")
    remedies.get_by_role("button", name="Find remedies").click()
    expect(remedies.locator(".findings")).to_contain_text("in the queue 27m16s")


def test_kept_variants_outlast_a_reload_and_are_compared(queue):
    for name, racks in [("three", "3"), ("six <b>racks", "6")]:
        change(queue, "Racks (8 GPUs each)", racks)
        queue.get_by_label("Name of the variant").fill(name)
        queue.get_by_role("button", name="Keep this variant").click()
    queue.reload()
    kept = panel(answered(queue), "kept")
    assert kept.locator("li b").all_inner_texts() == ["three", "six <b>racks"]
    kept.get_by_role("button", name="Compare them").click()
    expect(kept.locator(".findings")).to_contain_text("six-b-racks is ahead")
    for button in kept.get_by_role("button", name="save its TOML").all():
        saved(queue, button)
    variants = result(kept.locator(".command").inner_text())["variants"]
    assert [it["metrics"]["wait.mean"]["mean"] for it in variants] == [3600, 1800, 0]
    kept.get_by_role("button", name="show: three").click()
    assert row(queue, "Mean wait")[1] == "30m"


def test_an_error_replaces_the_answer_and_the_next_change_works(queue):
    change(queue, "Racks (8 GPUs each)", "2000000")
    expect(queue.locator(".error")).to_contain_text("past the limit of 1,000,000 nodes")
    expect(queue.locator("#answer")).to_be_empty()
    assert row(change(queue, "Racks (8 GPUs each)", "6"), "Mean wait")[1] == "0s"


def test_a_newer_change_cancels_the_older_run(visit):
    page, cancelled = visit(), []
    page.on("requestfailed", lambda it: cancelled.append(it.post_data_json["variant"]["settings"]))
    with page.expect_response("**/ask*"):
        page.get_by_label("More: Rate").click()
    page.get_by_label("More: Rate").click()
    expect(answered(page).locator("#changes")).to_contain_text("100% → 120%")
    assert {"workload.load": "110"} in cancelled


def test_an_operator_s_dropped_files_become_the_baseline(queue):
    queue.locator("#files").set_input_files(sorted((RECORDINGS / "D-tiny").iterdir()))
    expect(queue.locator("#controls")).to_contain_text("PriorityWeightAge")
    change(answered(queue), "SchedulerType", "sched/builtin")
    repeat = panel(queue, "repeat")
    baseline = saved(queue, repeat.get_by_role("button", name="Save baseline.toml")).read_text()
    assert (
        'trace = "sacct-wide.txt"' in baseline
        and "temporary" not in baseline + queue.locator("main").inner_text()
    )
    saved(queue, repeat.get_by_role("button", name="Save what-if.toml"))
    Path("sacct-wide.txt").write_bytes((RECORDINGS / "D-tiny/sacct-wide.txt").read_bytes())
    without_backfill = result(repeat.locator(".command").first.inner_text())["variants"][1]
    assert without_backfill["differences"]["wait.mean"]["mean"] > 0 and row(queue, "Mean wait")[2].startswith(
        "+"
    )


def test_a_trace_that_is_dragged_onto_the_page_gets_a_cluster(queue):
    files = queue.evaluate_handle("""() => {
        const files = new DataTransfer();
        files.items.add(new File(["id,submit,duration,gpus\\na,0,60,24\\n"], "week.csv"));
        return files;
    }""")
    queue.dispatch_event("body", "drop", {"dataTransfer": files})
    expect(queue.locator("#about")).to_contain_text("32 GPUs and 4 nodes")
    expect(answered(queue).locator("#answer")).to_contain_text("with no scenario, the cluster is")


def test_names_stay_text(visit):
    name = "<img src=x onerror=alert(1)>"
    Path(f"{name}.toml").write_text(PUMP.replace("TENANT", MARKUP).replace("hot =", f'"{name}" ='))
    page = change(visit(f"{name}.toml"), f"Quota of {MARKUP}, in GPUs", "8")
    panel(page, "jobs").get_by_role("button", name=name).click()
    expect(page.locator("#story")).to_contain_text(f"Job {name} of {MARKUP}")
    assert page.locator("img").count() == 0 and MARKUP in page.locator("#changes").inner_text()


def test_it_fits_a_narrow_window(queue):
    queue.set_viewport_size({"width": 360, "height": 700})
    change(queue, "Racks (8 GPUs each)", "3")
    for summary in queue.locator("main > details > summary").all():
        summary.click()
    expect(queue.locator("#found td").first).to_be_visible()
    expect(queue.locator("#over-time .js-fill").first).to_be_attached()
    assert not has_hidden_columns(queue)


def test_a_policy_shows_its_own_settings_which_can_be_changed_back(visit):
    jobs = 'jobs.a = { gpus = 8, duration = "3h" }\njobs.b = { gpus = 8, duration = "1h" }\n'
    Path("s.toml").write_text(
        f'nodes.n = {{ count = 1, gpu = "H100", gpus = 8 }}\npolicies.short.order = "sjf"\n{jobs}'
    )
    page = change(visit("s.toml"), "Policy", "short")
    expect(page.get_by_label("Order of the queue")).to_have_value("sjf")
    assert row(page, "Mean wait")[:2] == ["1h30m", "30m"]
    assert row(change(page, "Order of the queue", "fifo"), "Mean wait")[1] == "1h30m"


def test_a_plan_finds_how_many_nodes_to_add_to_a_partition_that_lists_its_own(visit):
    jobs = "".join(f'jobs.j{job} = {{ gpus = 8, duration = "1h", partition = "p" }}\n' for job in range(5))
    nodes = 'nodes.g = { names = "gpu[1-2]", gpu = "H100", gpus = 8 }\npartition.p.nodes = "gpu[1-2]"\n'
    Path("s.toml").write_text(nodes + jobs)
    plan = panel(page := visit("s.toml"), "plan")
    plan.get_by_role("textbox").fill("wait.max <= 0")
    plan.get_by_role("button", name="Run the plan").click()
    expect(plan.locator(".findings")).to_contain_text("5 seeds is 3.")
    expect(answered(page).locator("#answer")).to_contain_text("The new nodes are in the partition p.")
