//! `start`, and the checks of each period.

use super::*;

#[test]
fn a_date_counts_from_the_start_however_it_is_written() {
    for (start, submit, seconds) in [
        ("2027-01-01", "2027-03-01", 59.0 * DAY),
        ("2028-01-01", "'2028-03-01'", 60.0 * DAY),
        ("'2027-01-01'", "2027-01-02T06:30:00", DAY + 6.5 * 3600.0),
        ("2027-01-01T12:00:00", "'2027-01-02 00:00'", DAY / 2.0),
        ("2027-01-01T00:00:00Z", "2027-01-01T03:00:00+02:00", 3600.0),
        ("2027-01-01", "'3mo'", 3.0 * MONTH),
    ] {
        let scenario =
            format!("start = {start}\n{}jobs.a = {{ submit = {submit}, duration = 1 }}", nodes(1, 8));
        assert_eq!(starts(&scenario), [seconds], "{submit}");
    }
}

#[test]
fn nodes_events_and_flags_take_dates_and_the_text_shows_them() {
    let scenario = "start = 2027-01-01\nuntil = 2027-03-01
        nodes.n = { count = 1, gpu = 'H100', gpus = 8, installed = 2027-01-11 }
        events.down = { kind = 'outage', target = 'n1', at = 2027-02-01, for = '2d' }
        jobs.a = { duration = '1d' }\njobs.b = { submit = 2027-02-02, duration = '1d' }";
    assert_eq!(starts(scenario), [10.0 * DAY, 33.0 * DAY]);
    let folder = folder(scenario);
    assert_eq!(folder.json("run s.toml")["end"], 59.0 * DAY);
    assert_has(&folder.output("explain s.toml --job b"), &["2027-02-02", "2027-02-03"]);
    assert_has(&folder.output("capacity s.toml --at 2027-02-02 --gpus 1"), &["2027-02-02", "8 down"]);
    assert_eq!(folder.json("failover s.toml --at 2027-01-11T01:00 --lose n1")["at"], 10.0 * DAY + 3600.0);
}

#[test]
fn a_date_needs_a_start_that_is_no_later() {
    let job = format!("{}jobs.a = {{ submit = 2027-03-01, duration = 1 }}", nodes(1, 8));
    assert_has(&folder(&job).refusal("run s.toml"), &["s.toml:2", "start"]);
    assert_has(&folder(&format!("start = 2027-06-01\n{job}")).refusal("run s.toml"), &["s.toml:3", "before"]);
}

/// A job a day, of 12 hours. From day 70 on there is a second, which waits for the first.
fn two_jobs_a_day_from_day_70() -> String {
    let job = |name: &str, day: u32| {
        format!("jobs.{name}{day} = {{ gpus = 8, submit = '{day}d', duration = '12h' }}\n")
    };
    let jobs: String = (0..90).map(|day| job("a", day)).chain((70..90).map(|day| job("b", day))).collect();
    format!("start = 2027-01-01\nuntil = '90d'\nchecks.require = ['wait.mean <= 3h']\n{}{jobs}", nodes(1, 8))
}

#[test]
fn each_period_is_held_to_the_checks() {
    let folder = folder(&two_jobs_a_day_from_day_70());
    // The mean wait is 20 x 12 h / 110 in all, and 20 x 12 h / 50 in the last period.
    assert_eq!(folder.run("check s.toml").status, Some(0));
    assert_eq!(folder.run("check s.toml --set checks.every=30d").status, Some(1));
    let summary = folder.json("run s.toml --set checks.every=30d");
    assert_eq!(summary["runs_out"], 60.0 * DAY);
    assert_eq!(summary["periods"][2]["metrics"]["wait.mean"], 20.0 * 43_200.0 / 50.0);
    assert_eq!(column(&summary["periods"], "capacity"), [8.0; 3]);
    assert_eq!(column(&summary["periods"], "demand")[..2], [4.0; 2]);
    assert_has(
        &folder.output("run s.toml --set checks.every=30d"),
        &["runs out in the period from 2027-03-02"],
    );
    assert_eq!(folder.json("plan s.toml --vary nodes.n.count=1..4")["value"], 1.0);
    assert_eq!(folder.json("plan s.toml --vary nodes.n.count=1..4 --set checks.every=30d")["value"], 2.0);
}

#[test]
fn a_value_that_meets_the_checks_while_throttled_says_so() {
    let scenario = "nodes.n = { count = 1, gpu = 'H100', gpus = 8 }\npower.hall.limit = '18kW'
        jobs.a = { gpus = 16, duration = '1d' }\nchecks.require = ['wait.max <= 0']";
    assert_has(&folder(scenario).output("plan s.toml --vary nodes.n.count=1..2"), &["throttled", "hall"]);
}
