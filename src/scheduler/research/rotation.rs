//! Gavel's rounds, which give each job a share of time: a round goes to the jobs that are furthest behind their shares.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::claim::{Claim, at_work};
use crate::scheduler::ClusterView;
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Rotation {
    /// In seconds.
    round: f64,
    last_round: Duration,
    /// By job and GPU model.
    accounts: FxHashMap<(JobId, Option<usize>), Account>,
}

#[derive(Clone, Copy, Default)]
struct Account {
    share: f64,
    /// The seconds by which the job is behind its share.
    owed: f64,
}

impl Rotation {
    pub fn new(round: Duration) -> Self {
        Self { round: round.as_secs_f64(), last_round: Duration::ZERO, accounts: FxHashMap::default() }
    }

    /// Ranks claims, each of which has its share of time from now on. Ties keep their order.
    pub fn rank(
        &mut self,
        cluster: ClusterView<'_>,
        shares: impl Iterator<Item = (Claim, f64)>,
    ) -> Vec<Claim> {
        let elapsed = (cluster.now() - std::mem::replace(&mut self.last_round, cluster.now())).as_secs_f64();
        let (earlier, mut ranked) = (std::mem::take(&mut self.accounts), Vec::new());
        for (claim, share) in shares {
            let before = earlier.get(&(claim.job, claim.model)).copied().unwrap_or_default();
            let has_run = at_work(cluster, claim.job).is_some_and(|held| claim.is_on_model(cluster, held));
            // Time that no other job wanted is not held against a job for long.
            let owed = (before.owed + elapsed * (before.share - f64::from(has_run))).max(-self.round);
            self.accounts.insert((claim.job, claim.model), Account { share, owed });
            // A claim with no share is met only by GPUs that would otherwise be idle.
            ranked.push((if share > 0.0 { owed + share * self.round } else { f64::MIN }, claim));
        }
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        ranked.into_iter().map(|(_, claim)| claim).collect()
    }
}
