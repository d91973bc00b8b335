//! The options of a failover test, which are those of `rackwise failover`.

use std::time::Duration;

/// What [`Simulation::failover`](crate::Simulation::failover) is to lose, and when.
///
/// An option that is not set is taken from the scenario's `[failover]` table, if that has it.
#[derive(Clone, Debug)]
#[must_use]
pub struct FailoverRequest<'a> {
    pub(crate) at: Moment,
    pub(crate) lose: Option<&'a str>,
    pub(crate) each: Vec<String>,
    pub(crate) depth: u64,
    pub(crate) without: Option<&'a str>,
    pub(crate) min_priority: Option<i32>,
    pub(crate) preempt: bool,
    pub(crate) effort: Option<u64>,
    pub(crate) hold: Option<Duration>,
}

/// When a loss happens.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Moment {
    At(Duration),
    Peak,
    Worst,
}

impl Default for FailoverRequest<'_> {
    /// Tests the cases of the scenario's `[failover]` table at time 0.
    fn default() -> Self {
        Self {
            at: Moment::At(Duration::ZERO),
            lose: None,
            each: Vec::new(),
            depth: 1,
            without: None,
            min_priority: None,
            preempt: false,
            effort: None,
            hold: None,
        }
    }
}

impl<'a> FailoverRequest<'a> {
    /// Tests one case, in which the nodes, domains or stores of a hostlist such as `rack[1-2]` fail together.
    pub fn lose(place: &'a str) -> Self {
        Self { lose: Some(place), ..Self::default() }
    }

    /// Tests the loss of each domain of these tables in turn. The table `"node"` stands for each node.
    pub fn each(tables: &[&str]) -> Self {
        Self { each: tables.iter().map(|&table| table.to_owned()).collect(), ..Self::default() }
    }

    /// Sets the time of the loss, counted from the start of the run. The default is 0.
    pub fn at(self, at: Duration) -> Self {
        Self { at: Moment::At(at), ..self }
    }

    /// Has the loss happen when the services' demand is highest, and among such moments when most GPUs are in use.
    pub fn at_peak(self) -> Self {
        Self { at: Moment::Peak, ..self }
    }

    /// Has the loss happen at the moment, of up to 200 that are tested, at which the worst case is worst.
    pub fn at_worst(self) -> Self {
        Self { at: Moment::Worst, ..self }
    }

    /// Sets how many domains each case loses at once, or how many units of a domain that has redundant units. The
    /// default is 1. A request that was made with [`lose`](Self::lose) ignores the depth.
    pub fn depth(self, depth: u64) -> Self {
        Self { depth, ..self }
    }

    /// Keeps displaced jobs off the nodes of a hostlist.
    pub fn without(self, place: &'a str) -> Self {
        Self { without: Some(place), ..self }
    }

    /// Counts only the jobs that have at least this priority.
    pub fn min_priority(self, priority: i32) -> Self {
        Self { min_priority: Some(priority), ..self }
    }

    /// Lets displaced jobs evict the jobs below [`min_priority`](Self::min_priority).
    pub fn preempt(self) -> Self {
        Self { preempt: true, ..self }
    }

    /// Limits the steps of each search for a packing. The default is 20,000.
    pub fn effort(self, steps: u64) -> Self {
        Self { effort: Some(steps), ..self }
    }

    /// Simulates each case for this long after the loss, under the simulation's own scheduler. By default only the worst
    /// 24 are simulated, for an hour, or for longer if restarts need it.
    pub fn hold(self, length: Duration) -> Self {
        Self { hold: Some(length), ..self }
    }
}
