"""The server of `rackwise serve` without its page: its guards, its limits, and every control of every kind of baseline."""

import html
import http.client
import json
import re
import shutil
import tomllib
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

RECORDINGS = Path(__file__).parents[1] / "recordings"
SMALL = 'nodes.n = { count = 1, gpu = "H100", gpus = 8 }\njobs.a = { gpus = 8, duration = "1h" }\n'


def send(server, method, path, body=None, headers=None, **query):
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=120)
    query = {"token": address.query.removeprefix("token="), **query}
    connection.request(method, f"{path}?{urlencode(query)}", body, headers or {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def ask(server, start, what, **variant):
    """Returns the last contents of each part, and any `error` or file's `text`."""
    status, text = send(server, "POST", "/ask", json.dumps({"start": start, "ask": what, "variant": variant}))
    assert status == 200, text
    lines = [json.loads(line) for line in text.splitlines()]
    return {
        key: value
        for line in lines
        for key, value in ({line["part"]: line["html"]} if "part" in line else line).items()
    }


@pytest.fixture
def server(serve):
    Path("served").mkdir()
    Path("served/small.toml").write_text(SMALL)
    return serve("served/small.toml", "--timeout", "3s")


def test_it_listens_on_loopback_only(server):
    address = urlsplit(server.address)
    assert address.hostname == "127.0.0.1"
    if not Path("/proc/net/tcp").exists():
        pytest.skip("only Linux lists its sockets so")
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    assert [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{address.port:04X}")] == [
        f"0100007F:{address.port:04X}"
    ]


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/"), ("POST", "/ask"), ("PUT", "/drop"), ("GET", "/other")]
)
def test_it_refuses_a_wrong_token_another_host_and_another_origin(server, method, path):
    port = urlsplit(server.address).port
    assert send(server, method, path)[0] != 403
    assert (
        send(
            server, method, path, headers={"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
        )[0]
        != 403
    )
    for token in ("", "x" * 24):
        assert send(server, method, path, token=token)[0] == 403
    for host in (f"rebound.example:{port}", f"127.0.0.1.example:{port}", "localhost:1@example"):
        assert send(server, method, path, headers={"Host": host})[0] == 403
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert send(server, method, path, headers={"Origin": origin})[0] == 403


def test_a_browser_without_the_token_and_a_page_of_another_origin_get_nothing(server, browser):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(server.address.split("?")[0]).status == 403
        assert "token is missing or wrong" in page.inner_text("body")
        Path("other.html").write_text("")
        page.goto(Path("other.html").absolute().as_uri())
        with page.expect_response("**/ask*") as response:
            page.evaluate(
                "to => fetch(to, { method: 'POST', mode: 'no-cors' })", server.address.replace("/?", "/ask?")
            )
        assert response.value.status == 403


def test_it_reads_nothing_outside_its_folder(server):
    Path("secret.toml").write_text(SMALL)
    Path("secret.csv").write_text("id,submit,duration,gpus\na,0,60,1\n")
    Path("served/link.toml").symlink_to("../secret.toml")
    Path("served/extends.toml").write_text('extends = "../secret.toml"')
    Path("served/trace.toml").write_text(SMALL + 'workload.trace = "../secret.csv"')
    dropped = SMALL + f'workload.trace = "{Path("secret.csv").absolute()}"'
    assert send(server, "PUT", "/drop", dropped, drop=1, name="a.toml")[0] == 201
    assert (
        send(
            server,
            "PUT",
            "/drop",
            f"Include {Path('secret.csv').absolute()}\nNodeName=n1\n",
            drop=2,
            name="slurm.conf",
        )[0]
        == 201
    )
    files = ["../secret.toml", str(Path("secret.toml").absolute()), "link.toml", "extends.toml", "trace.toml"]
    for start in [*({"file": file} for file in files), {"drop": 1}]:
        assert "no such file is under the folder that is served" in ask(server, start, "open")["error"]
    assert "is missing" in ask(server, {"drop": 2}, "open")["error"]
    assert "error" not in ask(server, {"file": "small.toml"}, "open")


def test_a_drop_overwrites_nothing_and_is_gone_with_the_server(server):
    assert send(server, "PUT", "/drop", SMALL, drop=1, name="a.toml")[0] == 201
    for name in ("a.toml", "../b.toml", "..", "", str(Path("served/small.toml").absolute())):
        assert send(server, "PUT", "/drop", "other", drop=1, name=name)[0] == 400
    assert [path.read_text() for path in Path().rglob("*.toml")] == [SMALL, SMALL]
    (folder,) = Path("temporary").iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    server.terminate()
    server.wait()
    assert not folder.exists()


def test_oversized_input_and_a_runaway_run_get_an_error_and_the_server_lives_on(server):
    status, text = send(server, "POST", "/ask", " " * (2**20 + 1))
    assert status == 413 and "1,048,576 bytes" in text
    status, text = send(
        server, "PUT", "/drop", headers={"Content-Length": str(2**30 + 1)}, drop=1, name="a.csv"
    )
    assert status == 400 and "1,073,741,824 bytes" in text
    Path("served/many.toml").write_text(
        SMALL + 'generate.g = { rate = "1/s", count = 90_000_000, gpus = 1, duration = 1 }'
    )
    assert "limit of 5,000,000 jobs" in ask(server, {"file": "many.toml"}, "open")["error"]
    endless = 'profiles.p.checkpoint = { every = "1s", takes = "1s" }\njobs.b = { gpus = 8, duration = "3y", profile = "p" }'
    Path("served/endless.toml").write_text(SMALL + endless)
    # More than the server works on at once, so each must really have stopped.
    for _ in range(5):
        assert "no run ended within 3s" in ask(server, {"file": "endless.toml"}, "answer")["error"]
    assert "This is the baseline" in ask(server, {"file": "small.toml"}, "answer")["answer"]


def test_a_scenario_can_start_no_program(server):
    Path("served/own.toml").write_text(SMALL + 'scheduler.placement = "mine=touch started"')
    assert "error" in ask(server, {"file": "own.toml"}, "answer")
    assert not list(Path().rglob("started"))


def other_values(controls):
    """Yields the id of each control, with a value that the baseline does not have."""
    for tag, key, today, rest in re.findall(
        r'<(input|select) id="\w+" data-id="([^"]*)" data-today="([^"]*)"(.*?)</span>', controls
    ):
        if tag == "select":
            value = next(
                it
                for it in re.findall(r'value="([^"]*)"', rest)
                if it != today and (not key.startswith("gpu.") or it == "B200")
            )
        elif stride := re.search(r'data-stride="([^"]*)" data-usual="([^"]*)"', rest):
            value = f"{float(today) + float(stride[1]):g}" if today else stride[2]
        else:
            value = "gres/gpu=64" if "TRES" in key else "4TiB" if "memory" in key else "64"
        yield html.unescape(key), html.unescape(value)


def test_every_control_of_every_example_gives_a_valid_scenario(serve):
    server = serve()
    examples = re.findall(r"example&quot;:&quot;([\w-]+)", send(server, "GET", "/")[1])
    assert len(examples) == 10
    for example in examples:
        settings = dict(other_values(ask(server, {"example": example}, "open")["controls"]))
        # A research scheduler takes none of the built-in one's settings.
        settings.pop("policy")
        start, question = {"example": example}, {"fit": {"at": "0", "request": {"gpus": "1"}}}
        if example == "shared-lab":
            # Its jobs name a MIG profile that only the H100 has.
            assert "no node has the MIG profile" in ask(server, start, question, settings=settings)["error"]
            settings.pop("gpu.H100")
        fit = ask(server, start, question, settings=settings)
        assert len(settings) > 8 and fit.get("error") is None, example


@pytest.mark.parametrize(
    ("recording", "names", "expected"),
    [
        ("D-tiny", "*", "slurm.PriorityWeightAge"),
        ("kubernetes/tiny-fair", "[kn]*", "kueue.fairSharing"),
    ],
)
def test_every_control_of_an_operator_s_folder_gives_a_valid_scenario(serve, recording, names, expected):
    Path("site").mkdir()
    for path in (RECORDINGS / recording).glob(names):
        shutil.copy(path, "site")
    server = serve("site")
    settings = dict(other_values(ask(server, "folder", "open")["controls"]))
    assert expected in settings
    answer = ask(server, "folder", "answer", settings=settings)
    assert answer.get("error") is None and "The cluster then has" in answer["answer"]


def test_racks_that_are_added_to_listed_domains_get_their_own_and_join_the_rest(server):
    Path("served/listed.toml").write_text("""
        nodes.g = { names = "gpu[1-4]", gpu = "H100", gpus = 8 }
        network.rack.domains = { r1 = "gpu[1-2]", r2 = "gpu[3-4]" }
        network.spine.domains.s = "r1,r2"
        power.pdu = { limit = "30kW", domains = { p1 = "r1", p2 = "r2" } }
        partition.batch.nodes = "gpu[1-4]"
        generate.g = { rate = "100/s", count = 4, gpus = 16, within = "rack", partition = "batch", duration = "1h" }
    """)
    start, settings = {"file": "listed.toml"}, {"nodes.g.count": "4"}
    answer = ask(server, start, "answer", settings=settings)["answer"]
    assert "64 GPUs (from 32), 4 racks (from 2) and 4 PDUs (from 2)" in answer
    assert re.search(r"Mean wait</td><td[^>]*>30m</td><td[^>]*>0s<", answer)
    keys = tomllib.loads(ask(server, start, "save_variant", settings=settings)["text"])
    assert keys["network"]["spine"]["domains"] == {"s": "r1,r2,g-added"}
    assert "none can be taken away" in ask(server, start, "answer", settings={"nodes.g.count": "1"})["error"]


def test_an_added_rack_is_whole_and_leaves_the_other_gpus_in_their_domains(server):
    Path("served/mixed.toml").write_text("""
        nodes.new = { count = 2, gpu = "H100", gpus = 8 }
        nodes.old = { count = 2, gpu = "A100", gpus = 8 }
        nodes.login = { count = 1, gpus = 0, cpus = 8 }
        network.rack.size = 2
        power.rack = { size = 2, limit = "30kW" }
        events.crash = { kind = "outage", target = "network:rack2", for = "3h" }
        jobs.a = { gpus = 16, gpu = "H100", within = "rack", duration = "1h" }
        jobs.b = { gpus = 16, gpu = "H100", within = "rack", duration = "1h" }
        jobs.c = { gpus = 16, gpu = "A100", duration = "1h" }
    """)
    answer = ask(server, {"file": "mixed.toml"}, "answer", settings={"nodes.new.count": "2"})["answer"]
    # b no longer waits for a, and c still waits for its repair.
    assert re.search(r"Mean wait</td><td[^>]*>1h20m</td><td[^>]*>1h<", answer)
    assert "4 racks (from 3) and 4 power:rack domains (from 3)" in answer
