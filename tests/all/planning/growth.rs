//! Demand that grows, against the integral of its rate.

use super::*;

/// The months of flat demand that bring as much as so many months of growth at a monthly rate.
fn volume(rate: f64, months: f64) -> f64 {
    ((1.0 + rate).powf(months) - 1.0) / rate.ln_1p()
}

fn submitted(rest: &str, tenant: &str) -> f64 {
    let stream =
        |name| format!("generate.{name} = {{ tenant = '{name}', rate = '3000/mo', duration = 1 }}\n");
    let run = record(&format!(
        "start = 2027-01-01\nuntil = '12mo'\n{rest}\n{}{}{}",
        nodes(1, 8),
        stream("a"),
        stream("b")
    ));
    run.jobs().filter(|job| job.tenant() == Some(tenant)).count() as f64
}

#[test]
fn a_tenant_s_growth_wins_over_its_parent_s_and_the_workload_s() {
    let rest = "workload.growth = '8%/mo'\ntenants.p.growth = '-5%/mo'\ntenants.b.parent = 'p'";
    assert_near(submitted(rest, "a"), 3000.0 * volume(0.08, 12.0), 0.02);
    assert_near(submitted(rest, "b"), 3000.0 * volume(-0.05, 12.0), 0.02);
    assert_near(submitted(&format!("{rest}\ntenants.b.growth = '0%/mo'"), "b"), 36_000.0, 0.02);
}

#[test]
fn a_schedule_goes_on_from_the_level_that_it_has_reached() {
    let rest = "workload.growth = [{ from = '2mo', rate = '20%/mo' }, { from = '6mo', rate = '0%/mo' }]";
    assert_near(submitted(rest, "a"), 3000.0 * (2.0 + volume(0.2, 4.0) + 6.0 * 1.2_f64.powi(4)), 0.02);
}

#[test]
fn the_seeds_spread_over_a_range_and_the_first_has_its_middle() {
    let counts =
        [1, 2, 3, 4, 5].map(|seed| submitted(&format!("seed = {seed}\nworkload.growth = '2%..10%/mo'"), "a"));
    assert_near(counts[0], 3000.0 * volume(0.06, 12.0), 0.02);
    let (least, most) = (counts.into_iter().fold(f64::MAX, f64::min), counts.into_iter().fold(0.0, f64::max));
    assert!((3000.0 * volume(0.02, 12.0)..3000.0 * volume(0.04, 12.0)).contains(&least), "{counts:?}");
    assert!((3000.0 * volume(0.08, 12.0)..3000.0 * volume(0.105, 12.0)).contains(&most), "{counts:?}");
}

#[test]
fn a_service_s_requests_grow() {
    let scenario = format!(
        "until = '12mo'\nworkload.growth = '8%/mo'\n{}
        services.chat = {{ throughput = '20/s', demand = '10/s', latency = {{ quantile = 0.9, below = '1s' }} }}",
        nodes(1, 8)
    );
    let requests = simulation(&scenario).run().unwrap().services[0].requests;
    assert_near(requests, 10.0 * MONTH * volume(0.08, 12.0), 0.006);
}

#[test]
fn a_history_of_weeks_runs_on_for_years_and_keeps_its_time_of_day() {
    let rows: String =
        (0..29 * 8).map(|job| format!("j{job},{},60\n", job / 8 * 86_400 + job % 8 * 3600)).collect();
    let grown = |rate| {
        record(&format!(
            "until = '2y'\nworkload = {{ growth = '{rate}', inline = '''id,submit,duration\n{rows}''' }}\n{}",
            nodes(1, 8)
        ))
    };
    assert_eq!(grown("0%/mo").jobs().count(), 8 * 730);
    let run = grown("5%/mo");
    assert_near(run.jobs().count() as f64, 8.0 * MONTH / DAY * volume(0.05, 24.0), 0.02);
    assert!(run.jobs().all(|job| job.submit() % DAY < 8.0 * 3600.0));
}

#[test]
fn growth_that_is_no_rate_or_past_the_limit_is_refused() {
    let folder =
        folder(&format!("until = '10y'\n{}generate.g = {{ rate = '1/h', duration = 1 }}", nodes(1, 8)));
    for rate in ["8", "8%", "8%/m", "10%..5%/mo", "-100%/mo"] {
        assert_has(
            &folder.refusal(&format!("run s.toml --set workload.growth={rate}")),
            &["not a rate of growth"],
        );
    }
    assert_has(&folder.refusal("run s.toml --set workload.growth=50%/mo"), &["100,000,000"]);
}
