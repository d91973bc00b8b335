//! `plan` on a scenario with offers.

use super::*;

/// One node of 10 kW is busy throughout. Another is needed from day 100, and two more from day 250.
const STEPS: &str = "start = 2027-01-01\nuntil = '1y'\nchecks.require = ['wait.max <= 0']
    nodes.n = { count = 1, gpu = 'H100', gpus = 8, base_power = '4400W' }
    jobs.a = { gpus = 8, duration = '2y' }\njobs.b = { gpus = 8, duration = '2y', submit = '100d' }
    jobs.c = { gpus = 16, duration = '2y', submit = '250d' }\n";

fn offer(name: &str, keys: &str) -> String {
    format!(
        "offers.{name} = {{ nodes = {{ count = 1, gpu = 'H100', gpus = 8, base_power = '4400W' }}, {keys} }}\n"
    )
}

fn plan(scenario: &str) -> (Option<i32>, Value) {
    let outcome = folder(scenario).run("plan s.toml --json");
    (outcome.status, serde_json::from_str(&outcome.stdout).expect(&outcome.stderr))
}

/// As in `2 quick at 40`, in days.
fn orders(plan: &Value) -> Vec<String> {
    let orders = plan["orders"].as_array().unwrap().iter();
    orders
        .map(|it| {
            format!(
                "{} {} at {}",
                it["units"],
                it["offer"].as_str().unwrap(),
                it["order_at"].as_f64().unwrap() / DAY
            )
        })
        .collect()
}

#[test]
fn each_step_gets_the_cheapest_offer_that_is_in_time_as_late_as_it_can() {
    let offers = offer("quick", "lead_time = '50d', qualify = '10d', capex = 300")
        + &offer("slow", "lead_time = '200d', capex = 200");
    let (status, plan) = plan(&format!("{STEPS}{offers}"));
    assert_eq!(
        (status, orders(&plan)),
        (Some(0), vec!["1 quick at 40".to_owned(), "2 slow at 50".to_owned()])
    );
    assert_eq!((&plan["capex"], &plan["proven"]), (&700.0.into(), &true.into()));
    assert_eq!(plan["alternatives"][0]["capex"], 800.0);
    assert_eq!(column(&plan["periods"], "rated_power")[11], 40_000.0);
    assert_near(column(&plan["periods"], "cost").iter().sum(), 700.0, 1e-9);
}

#[test]
fn rent_fills_what_the_hall_cannot_hold() {
    let offers = offer("own", "capex = 300") + &offer("cloud", "price = 1");
    let scenario = format!(
        "{}{offers}power.hall.limit = '30kW'",
        STEPS.replace(
            "jobs.c = { gpus = 16",
            "jobs.d = { gpus = 8, duration = '2y', submit = '250d' }\njobs.c = { gpus = 8"
        )
    );
    let (_, plan) = plan(&scenario);
    assert_eq!(orders(&plan)[0], "1 own at 100");
    assert_eq!(plan["capex"], 600.0);
    // Day 250 is in the ninth month, and nodes are rented by the month.
    assert_near(plan["cost"]["rent"].as_f64().unwrap(), 8.0 * 4.0 * MONTH / 3600.0, 1e-9);
    assert_eq!((&plan["limits"][0]["name"], &plan["limits"][0]["is_full"]), (&"hall".into(), &true.into()));
}

#[test]
fn with_no_plan_it_says_which_limit_stops_it_and_when() {
    for (rest, kind, name, month) in [
        (offer("o", "capex = 1") + "power.hall.limit = '39kW'", "power", "hall", 8.0),
        (offer("o", "capex = 1") + "cooling.cdu = { capacity = '19kW', share = 0.5 }", "cooling", "cdu", 8.0),
        (offer("o", "capex = 1, most = 2"), "most", "o", 8.0),
        (offer("o", "capex = 1, lead_time = '150d'"), "lead_time", "o", 3.0),
    ] {
        let (status, plan) = plan(&format!("{STEPS}{rest}"));
        let obstacle = &plan["obstacle"];
        assert_eq!((status, orders(&plan).len()), (Some(1), 0), "{rest}");
        assert_eq!(
            [&obstacle["kind"], &obstacle["name"], &obstacle["at"]],
            [&Value::from(kind), &name.into(), &(month * MONTH).into()]
        );
    }
}

#[test]
fn the_orders_of_a_plan_pass_the_checks_that_fail_without_them() {
    let scenario = format!(
        "until = '6mo'\nworkload.growth = '20%..30%/mo'\nchecks = {{ every = '1mo', require = ['wait.p95 <= 2h'] }}
        generate.g = {{ rate = '20/d', gpus = 8, duration = {{ exponential = '4h' }} }}\n{}{}",
        nodes(8, 8),
        offer("o", "capex = 100, life = '1y', lead_time = '2w'")
    );
    let (_, plan) = plan(&scenario);
    let placed = plan["orders"].as_array().unwrap().iter().enumerate();
    let placed: String = placed
        .map(|(index, it)| {
            format!("orders.o{index} = {{ offer = 'o', units = {}, at = {} }}\n", it["units"], it["order_at"])
        })
        .collect();
    let folder = folder(&scenario).with("placed.toml", format!("extends = 's.toml'\n{placed}"));
    assert_eq!(
        ["s", "placed"].map(|name| folder.run(&format!("check {name}.toml --seeds 5")).status),
        [Some(1), Some(0)]
    );
    let passes = (6..16)
        .filter(|seed| folder.run(&format!("check placed.toml --seed {seed} --seeds 1")).status == Some(0));
    assert_eq!(plan["odds"]["throughout"], passes.count() as f64 / 10.0);
    let one_thread = folder.command("plan s.toml --json").env("RAYON_NUM_THREADS", "1").output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&one_thread.stdout).unwrap(), plan);
}

#[test]
fn an_imported_site_s_history_grows_into_a_plan() {
    let site = crate::studies::sites::slurm(24 * 5);
    let folder =
        site.iter().fold(Folder::new(), |folder, (name, text)| folder.with(&format!("site/{name}"), text));
    let imported = folder.output("import site");
    let future = "extends = 'site.toml'\nstart = 2027-01-01\nuntil = '3mo'\nworkload.growth = '40%/mo'
        offers.node = { nodes = { count = 1, gpu = 'H100', gpus = 8, cpus = 8, labels.ib = true }, lead_time = '7d', capex = 9, life = '1y' }
        checks = { every = '1mo', require = ['wait.mean <= 1m'] }";
    let plan = folder.with("site.toml", imported).with("s.toml", future).json("plan s.toml --seeds 1");
    // Three jobs of 4 GPUs come together each hour, and at the end 3 x 1.4^3 = 8.2, which take five nodes or nearly so.
    let units: f64 = column(&plan["orders"], "units").iter().sum();
    assert!((2.0..=3.0).contains(&units), "{plan}");
    let demand = column(&plan["periods"], "demand");
    assert_near(demand[2] / demand[0], 1.4 * 1.4, 0.05);
}

#[test]
fn a_spike_is_rented_for_its_own_months_or_bought_but_not_both() {
    // The job runs in the sixth month and the seventh, and cannot span the hall and the cloud.
    let spike = format!(
        "until = '1y'\nchecks = {{ every = '1mo', require = ['wait.max <= 1h'] }}\n{}{}
        jobs.base = {{ gpus = 16, duration = '2y' }}\njobs.launch = {{ gpus = 32, submit = '178d', duration = '7d' }}\n",
        nodes(2, 8),
        offer("cloud", "price = 3")
    );
    assert_near(plan(&spike).1["cost"]["tco"].as_f64().unwrap(), 32.0 * 3.0 * 2.0 * MONTH / 3600.0, 1e-9);
    assert_eq!(orders(&plan(&(spike + &offer("own", "capex = 1000, life = '5y'"))).1), ["4 own at 178"]);
}

#[test]
fn a_budget_that_fails_is_named() {
    let scenario = STEPS.replace("<= 0']", "<= 0', 'cost.tco <= 2']") + &offer("o", "capex = 1");
    let (status, plan) = plan(&scenario);
    assert_eq!(
        (status, &plan["obstacle"]["name"], &plan["nearest"]["capex"]),
        (Some(1), &"cost.tco <= 2".into(), &3.0.into())
    );
}

#[test]
fn a_service_grows_onto_slower_gpus_with_more_replicas() {
    let scenario = nodes(1, 8)
        + "until = '2mo'\nchecks.require = ['services.chat.attainment >= 99%']
        services.chat = { gpus = 1, throughput = '20/s', demand = '200/s', latency = { quantile = 0.95, below = '1s' } }
        offers.old = { nodes = { count = 1, gpu = 'A100', gpus = 8 }, capex = 1 }";
    assert_eq!(orders(&plan(&scenario).1), ["1 old at 0"]);
}

#[test]
fn a_spare_node_comes_in_time_for_each_new_job() {
    let scenario = STEPS
        .replace("'wait.max <= 0'", "'wait.max <= 0', 'failover.worst >= 1'")
        .replace("gpus = 16", "gpus = 8");
    let (_, plan) = plan(&format!(
        "{scenario}failover = {{ each = ['node'], samples = 1 }}\n{}",
        offer("o", "capex = 1")
    ));
    assert_has(&plan["warnings"].to_string(), &["may fail between them"]);
    assert_eq!(orders(&plan), ["1 o at 0", "1 o at 100", "1 o at 250"]);
}
