//! A million jobs on 100,000 GPUs, with and without limits that bind. Compare the rows of one run.

mod halls;

use std::time::Instant;

use halls::{HALL, LIMITS, PLAIN};
use rackwise::{Scenario, Simulation};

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
