"""What the tests of reports and of `serve` share."""

from pathlib import Path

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


def saved(page, button):
    """Clicks a button, and returns the file that the browser then saves, in the working directory."""
    # Chromium drops downloads beyond ten in a second.
    page.wait_for_timeout(110)
    with page.expect_download() as download:
        button.click()
    path = Path(download.value.suggested_filename)
    download.value.save_as(path)
    return path


def has_hidden_columns(page):
    return page.evaluate(
        "[...document.querySelectorAll('.scrolls'), document.documentElement].some(it => it.scrollWidth > it.clientWidth + 1)"
    )
