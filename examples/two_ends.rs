//! A placement policy from outside the crate: short jobs fill the cluster from one end and long ones from the
//! other, so that a long job does not pin a node whose other jobs are about to end.
//!
//!     cargo run --release --example two_ends

use std::cmp::Reverse;

use rackwise::{Error, Offer, Pick, Placement, Policy, Scenario, Simulation};

struct TwoEnds;

impl Policy for TwoEnds {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        if offer.time_limit().as_secs() < 4 * 3600 {
            return Some(offer.room(offer.level(), Pick::First)?.fill(Pick::First));
        }
        Some(offer.rooms(offer.level()).last()?.fill_by_key(Reverse))
    }
}

fn main() -> Result<(), Error> {
    let pack = Simulation::new(&Scenario::built_in())?;
    let two_ends = pack.clone().with_placement(|_| Ok(TwoEnds));
    for (name, simulation) in [("pack", pack), ("two-ends", two_ends)] {
        let summary = simulation.run()?;
        println!("{name}: mean wait {:.0} s, p95 {:.0} s", summary.wait.all.mean, summary.wait.all.p95);
    }
    Ok(())
}
