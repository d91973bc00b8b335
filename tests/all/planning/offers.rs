//! What ordered nodes join, and what they cost.

use super::*;

const HALL: &str = "until = '1y'\nnodes.n = { count = 2, gpu = 'H100', gpus = 8 }\nnetwork.rack.size = 2
    offers.rack = { nodes = { count = 2, gpu = 'H100', gpus = 8 }, lead_time = '30d', qualify = '10d', capex = 1000 }
    offers.cloud = { nodes = { count = 2, gpu = 'H100', gpus = 8 }, price = 2 }\n";

#[test]
fn a_unit_takes_jobs_after_its_lead_time_and_its_qualification_in_a_rack_of_its_own() {
    let jobs: String = (1..=3)
        .map(|job| format!("jobs.j{job} = {{ gpus = 16, within = 'rack', duration = '2y' }}\n"))
        .collect();
    let scenario = format!("{HALL}orders.o = {{ offer = 'rack', units = 2, at = '5d' }}\n{jobs}");
    assert_eq!(starts(&scenario), [0.0, 45.0 * DAY, 45.0 * DAY]);
    assert_eq!(
        starts(&format!(
            "{HALL}orders.o.offer = 'rack'\njobs.a = {{ gpus = 32, within = 'rack', duration = 1 }}"
        )),
        [-1.0]
    );
}

#[test]
fn bought_nodes_share_the_hall_s_power_and_rented_ones_are_elsewhere() {
    let peak = |offer: &str| {
        let rest = "power.hall.limit = '1MW'\njobs.a = { gpus = 16, duration = '2y' }\njobs.b = { gpus = 16, duration = '2y' }";
        let summary = folder(&format!("{HALL}orders.o.offer = '{offer}'\n{rest}")).json("run s.toml");
        assert_eq!(summary["jobs"]["unfinished"], 2);
        summary["peak_power"].as_f64().unwrap()
    };
    // A DGX H100 is rated at 10.2 kW.
    assert_eq!([peak("rack"), peak("cloud")], [40_800.0, 20_400.0]);
    assert_eq!(
        starts(&format!("{HALL}orders.o.offer = 'cloud'\njobs.a = {{ gpus = 32, duration = 1 }}")),
        [-1.0]
    );
}

#[test]
fn an_offer_joins_the_partition_that_it_names_and_has_to_choose_among_feeds() {
    let scenario = format!(
        "{HALL}orders.o.offer = 'rack'\npartition.a.nodes = 'n1'\npartition.b.nodes = 'n2'
        jobs.x = {{ gpus = 24, partition = 'b', duration = 1 }}"
    );
    assert_eq!(starts(&scenario), [-1.0]);
    assert_eq!(starts(&scenario.replace("capex", "joins = ['b'], capex")), [40.0 * DAY]);
    assert_has(
        &folder(&scenario.replace("capex", "joins = ['c'], capex")).refusal("run s.toml"),
        &["s.toml:4", "\"c\""],
    );
    let feeds = "power.feed = { limit = '1MW', domains = { east = 'n1', west = 'n2' } }";
    let joining =
        |joins: &str| folder(&format!("{}\n{feeds}", scenario.replace("capex", &format!("{joins} capex"))));
    for joins in ["", "joins = ['b'],", "joins = ['feed'],"] {
        assert_has(&joining(joins).refusal("run s.toml"), &["which power domain", "joins"]);
    }
    let peak = |joins| joining(joins).json("run s.toml")["domains"]["west"]["peak_power"].as_f64().unwrap();
    assert_eq!(peak("joins = ['west'],"), 3.0 * peak("joins = ['power:none'],"));
}

#[test]
fn the_tco_is_the_sum_of_its_parts() {
    let scenario = "until = '1y'\nnodes.n = { count = 1, gpu = 'H100', gpus = 8 }
        cost = { currency = 'EUR', energy_price = 0.2, pue = 1.5 }
        offers.own = { nodes = { count = 1, gpu = 'H100', gpus = 8 }, lead_time = '3mo', capex = 400000, life = '4y', running_cost = 8000 }
        offers.cloud = { nodes = { count = 1, gpu = 'H100', gpus = 8 }, price = 2 }
        orders.a = { offer = 'own', at = '3mo' }\norders.b = { offer = 'cloud', units = 3, at = '10d', until = '20d' }
        jobs.x = { gpus = 8, duration = '2y' }\njobs.y = { gpus = 8, duration = '2y', on = 'a' }";
    let cost = simulation(scenario).run().unwrap().cost.unwrap();
    let parts = [400_000.0 / 8.0, 4000.0, 10.2 * 1.5 * 8760.0 * 1.5 * 0.2, 24.0 * 240.0 * 2.0];
    for (actual, expected) in [cost.depreciation, cost.running, cost.energy, cost.rent].into_iter().zip(parts)
    {
        assert_near(actual, expected, 1e-9);
    }
    assert_near(cost.tco, parts.iter().sum(), 1e-9);
    assert_has(
        &unwrapped(&folder(scenario).output("run s.toml")),
        &["50,000 EUR for depreciation", "have no price"],
    );
}
