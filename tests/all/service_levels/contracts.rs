//! Contracts and cost, in cases that can be worked out on paper.

use rackwise::ContractFigures;

use crate::harness::*;
use crate::physics::rig;

fn gold(keys: &str, rest: &str) -> String {
    format!(
        "{}network.rack.size = 2\nnetwork.leaf.size = 4\ncontracts.gold = {{ tenant = \"lab\", {keys} }}\n{rest}\n",
        nodes(4, 8)
    )
}

/// Each rack has one node free.
const SCATTERED: &str =
    "jobs.a = { gpus = 8, duration = 3600, on = \"n1\" }\njobs.b = { gpus = 8, duration = 3600, on = \"n3\" }
    jobs.x = { gpus = 16, duration = 3600, within = \"rack\", tenant = \"lab\" }";

fn figures(scenario: &str) -> ContractFigures {
    simulation(scenario).run().unwrap().contracts.remove(0)
}

fn breaches(figures: &ContractFigures) -> Vec<(&str, u64)> {
    figures.breaches.iter().filter(|it| *it.1 > 0).map(|it| (it.0.as_str(), *it.1)).collect()
}

fn notices(scenario: &str) -> Vec<String> {
    let folder = Folder::new().with("s.toml", scenario);
    folder.output("run s.toml --out out");
    folder.read("out/notices.csv").lines().skip(1).map(|row| row.trim_end_matches(',').to_owned()).collect()
}

#[test]
fn a_late_start_is_a_breach_with_a_cause_a_place_and_a_time() {
    assert_eq!(notices(&gold("window = 900", SCATTERED)), ["900,gold,lab,x,breach,topology,rack,900"]);
    assert_eq!(figures(&gold("window = 3600", SCATTERED)).all.kept, 1);
    let folder = Folder::new().with("s.toml", gold("window = 900", SCATTERED));
    assert_has(&folder.output("explain s.toml --job x"), &["gold covered it, and was breached", "At 15m,"]);
}

#[test]
fn a_breach_is_put_down_to_the_longest_reason() {
    let full = "\njobs.c = { gpus = 16, duration = LENGTH, priority = 1, on = \"n[2,4]\" }";
    for (length, cause) in [("1700", "topology"), ("1900", "busy")] {
        assert_eq!(
            breaches(&figures(&gold(
                "window = 900",
                &(SCATTERED.to_owned() + &full.replace("LENGTH", length))
            ))),
            [(cause, 1)]
        );
    }
}

#[test]
fn a_request_that_still_has_time_when_the_run_ends_is_not_judged() {
    let requests =
        |until| figures(&format!("until = {until}\n{}", gold("window = 900", SCATTERED))).all.requests;
    assert_eq!([requests(900), requests(901)], [0, 1]);
}

#[test]
fn a_degraded_request_is_breached_once_that_has_lasted() {
    let rest = "power.pdu.limit = \"2400W\"\nevents.x = { kind = \"derate\", target = \"pdu\", at = 1000, to = 0.5 }
        jobs.a = { gpus = 4, duration = 2000, tenant = \"lab\" }\ncontracts.gold = { tenant = \"lab\", window = 0 }";
    assert_eq!(notices(&rig(1, rest)), ["1300,gold,lab,a,breach,power,pdu,1000"]);
}

#[test]
fn only_a_covered_request_falls_back_and_only_if_it_has_to() {
    let fallback = "window = 900, fallback = { after = 600, within = \"leaf\" }";
    assert_eq!(notices(&gold(fallback, SCATTERED)), ["600,gold,lab,x,substitution,within,\"n[2,4]\",600"]);
    let small =
        "jobs.s = { gpus = 0.5, duration = 9000, tenant = \"lab\", on = \"n1\", priority = 1 }\n".to_owned();
    let uncovered =
        gold(&format!("{fallback}, up_to = 16"), &(small + &SCATTERED.replace("gpus = 8", "gpus = 7")));
    assert_eq!(job(&record(&uncovered), "x").start(), Some(3600.0));
    let in_time = figures(&gold(fallback, &SCATTERED.replace("3600, on", "600, on")));
    assert_eq!((in_time.all.kept, in_time.substituted), (1, 0));
}

#[test]
fn a_fallback_to_another_model_saves_a_request_from_rejection() {
    let x = "jobs.x = { gpus = 8, duration = 60, gpu = \"H200\", tenant = \"lab\" }";
    assert_eq!(breaches(&figures(&gold("window = 900", x))), [("rejected", 1)]);
    let scenario = gold("window = 900, fallback = { after = 600, gpu = \"H100\" }", x);
    assert_eq!(notices(&scenario), ["600,gold,lab,x,substitution,gpu,n1,600"]);
}

#[test]
fn requests_are_covered_while_they_and_what_the_tenant_holds_stay_within_up_to() {
    let job = |id, submit, gpus| {
        format!("jobs.{id} = {{ gpus = {gpus}, duration = 100, submit = {submit}, tenant = \"kid\" }}\n")
    };
    let jobs =
        [job("a", 0, 8), job("b", 0, 16), job("c", 50, 8), job("d", 100, 8), job("e", 100, 8)].concat();
    // b is too much beside a, and c beside both. Beside c, d is covered and e is not.
    let figures =
        figures(&gold("window = 0, up_to = 16", &(jobs + "tenants = { lab = {}, kid.parent = \"lab\" }")));
    assert_eq!(figures.all.requests, 2);
}

#[test]
fn each_period_has_its_own_bill_and_the_largest_credit_that_is_due() {
    let keys = "window = 0, period = \"2h\", price = 2, target = 0.9, credits = [{ below = 0.9, refund = 0.1 }, { below = 0.6, refund = 0.25 }, { below = 0.5, refund = 1 }]";
    let jobs = "jobs.a = { gpus = 32, duration = \"1h\", tenant = \"lab\" }\njobs.b = { gpus = 8, duration = \"4h\", tenant = \"lab\" }
        jobs.c = { gpus = 8, duration = \"1h\", tenant = \"lab\", submit = \"2h\" }\njobs.other = { gpus = 4, duration = \"1h\" }";
    let summary = simulation(&gold(keys, jobs)).run().unwrap();
    let periods = Vec::from_iter(
        summary.contracts[0]
            .periods
            .iter()
            .map(|it| (it.keeping.attainment, it.keeping.bill, it.keeping.credit)),
    );
    assert_eq!(periods, [(0.5, 80.0, 20.0), (1.0, 48.0, 0.0), (0.0, 16.0, 0.0)]);
    assert_eq!((summary.contracts[0].all.credit, summary.contracts[0].missed_periods), (20.0, 1));
    let tiers = summary
        .tiers
        .map(|it| [it.guaranteed, it.best_effort].map(|it| (it.jobs, it.gpu_hours, it.wait.mean)));
    assert_eq!(tiers, Some([(3, 72.0, 1200.0), (1, 4.0, 3600.0)]));
    assert_eq!(figures(&format!("warmup = \"3h\"\n{}", gold(keys, jobs))).all.bill, 32.0);
}

#[test]
fn an_eviction_is_told_and_is_no_breach() {
    let rest = "jobs.x = { gpus = 8, duration = 900, tenant = \"lab\" }\nevents.e = { kind = \"outage\", target = \"n1\", at = 60 }";
    assert_eq!(notices(&gold("window = 0", rest)), ["60,gold,lab,x,relocation,failure,n1,60"]);
}

#[test]
fn a_contract_that_makes_no_sense_is_refused() {
    let cases = [
        ("tenant=lob", &["no tenant is called \"lob\"", "\"lab\""][..]),
        ("fallback.within=node", &["tighter"]),
        ("fallback.gpu=H100", &["tighter"]),
        ("fallback.gpu=H900", &["no node has"]),
        ("fallback.after=1m", &["allows nothing more"]),
        ("credits=[{below=1,refund=1}]", &["no price"]),
        ("period=1ms", &["100,000 periods"]),
    ];
    let folder = Folder::new().with("s.toml", gold("window = 900", SCATTERED));
    cases.iter().for_each(|(set, why)| {
        assert_has(&folder.refusal(&format!("run s.toml --set contracts.gold.{set}")), why)
    });
}

#[test]
fn nodes_cost_for_as_long_as_they_are_installed() {
    let scenario = "until = \"10h\"\nwarmup = \"1h\"\njobs.a = { gpus = 4, duration = \"6h\" }
        nodes.old = { count = 1, gpu = \"A100\", gpus = 4, price = 1, retired = \"8h\" }
        nodes.new = { count = 2, gpu = \"H100\", gpus = 8, price = 3, installed = \"5h\", qualified = \"7h\" }";
    let cost = simulation(scenario).run().unwrap().cost.unwrap();
    assert_eq!((cost.total, cost.per_productive_gpu_hour), (4.0 * 7.0 + 48.0 * 5.0, Some(268.0 / 20.0)));
}

#[test]
fn plan_finds_the_most_that_a_contract_can_cover_and_the_spares_that_it_needs() {
    let jobs = (0..8).map(|job| format!("jobs.j{job} = {{ gpus = 8, duration = 3600, tenant = \"lab\" }}\n"));
    let rest = jobs.collect::<String>()
        + "events.e = { kind = \"outage\", target = \"n1\" }\nchecks.require = [\"contracts.gold.attainment >= 1\"]";
    let folder = Folder::new().with("s.toml", gold("window = 60, up_to = 48", &rest));
    assert_eq!(folder.json("plan s.toml --most --vary contracts.gold.up_to=8..64:8")["value"], 24.0);
    assert_eq!(folder.json("plan s.toml --vary nodes.n.count=2..20")["value"], 7.0);
}

#[test]
fn a_request_that_nothing_will_ever_start_is_a_breach() {
    let rest = "events.e = { kind = \"outage\", target = \"n\", at = 60 }\njobs.x = { duration = 60, submit = 100, tenant = \"lab\" }";
    assert_eq!(breaches(&figures(&gold("window = 900", rest))), [("down", 1)]);
}

#[test]
fn a_job_that_is_too_slow_while_it_waits_to_grow_is_a_breach() {
    let rest = "power.pdu.limit = \"1200W\"\ncontracts.gold = { tenant = \"lab\", window = 0 }
        jobs.a = { gpus = 4, duration = 2000, tenant = \"lab\", grow_after = 0, grow_by = 4 }";
    assert_eq!(breaches(&figures(&rig(1, rest))), [("power", 1)]);
}

#[test]
fn each_wait_has_to_last_before_the_fallback_is_taken() {
    let (keys, x) = (
        "window = 900, fallback = { after = 600, within = \"leaf\" }",
        "jobs.x = { gpus = 16, duration = 9000, within = \"rack\", tenant = \"lab\"",
    );
    let grown = notices(&gold(keys, &format!("{x}, grow_after = 1000, grow_by = 8 }}")));
    assert_eq!(grown, ["1600,gold,lab,x,substitution,within,n[1-3],1600"]);
    let outage =
        format!("{x} }}\nevents.e = {{ kind = \"outage\", target = \"n[1,3]\", at = 1000, for = 599 }}");
    assert_eq!(figures(&gold(keys, &outage)).substituted, 0);
    assert_eq!(figures(&gold(keys, &outage.replace("599", "601"))).substituted, 1);
}

#[test]
fn surviving_nodes_are_held_and_billed() {
    let rest = "profiles.s.on_failure = \"replace\"\nevents.e = { kind = \"outage\", target = \"n1\", at = \"1h\", for = \"1h\" }
        jobs.a = { gpus = 32, duration = \"2h\", profile = \"s\", tenant = \"lab\" }
        jobs.b = { gpus = 8, duration = 0, submit = \"90m\", tenant = \"lab\" }";
    let all = figures(&gold("window = 0, up_to = 24, price = 1", rest)).all;
    assert_eq!((all.requests, all.bill), (0, 32.0 + 24.0 + 64.0));
}

#[test]
fn an_eviction_that_is_not_made_good_within_the_window_is_a_breach() {
    let own = "jobs.x = { gpus = 32, duration = 9000, tenant = \"lab\" }\nscheduler.preemption = true\n";
    let outage = "events.e = { kind = \"outage\", target = \"n1\", at = 100, for = LENGTH }";
    let rival = "jobs.r = { gpus = 8, submit = 100, duration = LENGTH, priority = 9 }";
    for (disruption, cause) in [(outage, "failure"), (rival, "preemption")] {
        let scenario =
            |length| gold("window = 900", &(own.to_owned() + &disruption.replace("LENGTH", length)));
        assert_eq!(figures(&scenario("900")).all.attainment, 1.0);
        let late = figures(&scenario("901"));
        assert_eq!((late.all.attainment, breaches(&late)), (0.0, vec![(cause, 1)]));
        assert!(notices(&scenario("901")).iter().any(|row| row.starts_with("1000,gold,lab,x,breach,")));
    }
}
