//! A million jobs on 100,000 GPUs, with and without limits that bind. Compare the rows of one run.

use std::time::Instant;

use rackwise::{Scenario, Simulation};

/// 1,392 NVL72 racks at a load of 0.8.
const PLAIN: &str = r#"
    nodes.n = { count = 25056, gpu = "GB200", gpus = 4 }
    network.rack.size = 18
    network.leaf.size = 72
    workload.estimate = 2
    amend.large = { where = "gpus > 4", within = "rack" }
    generate.g.rate = "9570/h"
    generate.g.count = 1000000
    generate.g.gpus = { 1 = 8, 2 = 4, 4 = 4, 8 = 2, 32 = 1, 64 = 1 }
    generate.g.duration = { median = "45m", p95 = "4h" }
"#;

/// A rack could draw 120 kW.
const LIMITS: &str = r#"
    power.pdu = { size = 18, limit = "108kW" }
    cooling.cdu = { size = 72, capacity = "415kW" }
    profiles = { heavy.load = 0.95, light.load = 0.7 }
    amend.heavy = { where = "gpus > 4", profile = "heavy" }
    amend.light = { where = "gpus <= 2", profile = "light" }
"#;

const HALL: &str = r#"power.hall.limit = "126MW""#;

fn main() {
    let cases = [
        ("no limits", &[PLAIN][..]),
        ("racks and loops", &[PLAIN, LIMITS]),
        ("and the hall", &[PLAIN, LIMITS, HALL]),
    ];
    let mut plain = None;
    println!(
        "{:<16}{:>9}{:>7}{:>9}{:>20}{:>17}",
        "run", "seconds", "cost", "slowed", "domains throttled", "hall throttled"
    );
    for (name, parts) in cases {
        let simulation = Simulation::new(&Scenario::from_toml(&parts.concat()).unwrap()).unwrap();
        let timed = (0..3).map(|_| {
            let began = Instant::now();
            (simulation.run().unwrap(), began.elapsed())
        });
        let (summary, time) = timed.min_by_key(|run| run.1).unwrap();
        let cost = time.div_duration_f64(*plain.get_or_insert(time));
        let slowed =
            100.0 * summary.gpu_hours.slowed.total() / summary.gpu_hours.installed / summary.utilization;
        let throttled = summary.domains.iter().filter(|domain| domain.throttled > 0.0).count();
        let hall = summary
            .domains
            .iter()
            .find(|domain| domain.name == "hall")
            .map_or(0.0, |hall| hall.throttled / 3600.0);
        println!(
            "{name:<16}{:>9.2}{cost:>7.1}{slowed:>8.1}%{throttled:>20}{hall:>15.1} h",
            time.as_secs_f64()
        );
    }
}
