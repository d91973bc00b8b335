//! What each ClusterQueue and cohort uses of its quotas, and so what is left for it.
//!
//! A holder first uses the quota that it does not lend. Only what it uses beyond that counts for its parent.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::rules::kubernetes::{Amount, HolderId, QuotaId, QuotaTree};

/// Amounts of some quotas, each of which is listed once.
#[derive(Clone, Default)]
pub(super) struct Charges(pub SmallVec<[(QuotaId, Amount); 3]>);

impl Charges {
    pub fn add(&mut self, more: &Self) {
        for &(id, amount) in &more.0 {
            match self.0.iter_mut().find(|(other, _)| *other == id) {
                Some((_, total)) => *total += amount,
                None => self.0.push((id, amount)),
            }
        }
    }

    pub fn of(&self, id: QuotaId) -> Amount {
        self.0.iter().find(|(other, _)| *other == id).map_or(0, |&(_, amount)| amount)
    }

    pub fn meets(&self, ids: &[QuotaId]) -> bool {
        self.0.iter().any(|(id, _)| ids.contains(id))
    }
}

/// How far up its tree a queue has to reach for an amount.
#[derive(Clone, Copy)]
pub(super) struct Borrowing {
    /// The height of the lowest holder whose own quota has room. It is 0 if the queue does not borrow.
    pub height: u32,
    /// Whether that holder has a cohort, from which it could take its quota back.
    pub may_reclaim: bool,
}

#[derive(Clone)]
pub(super) struct QuotaUsage {
    pub tree: Arc<QuotaTree>,
    used: Vec<Amount>,
}

impl PartialEq for QuotaUsage {
    fn eq(&self, other: &Self) -> bool {
        self.used == other.used
    }
}

impl QuotaUsage {
    pub fn new(tree: Arc<QuotaTree>) -> Self {
        Self { used: vec![0; tree.cell_count()], tree }
    }

    #[inline]
    pub fn used(&self, holder: HolderId, id: QuotaId) -> Amount {
        self.used[self.tree.cell(holder, id)]
    }

    pub fn charge(&mut self, queue: HolderId, charges: &Charges) {
        charges.0.iter().for_each(|&(id, amount)| self.change(queue, id, amount));
    }

    pub fn refund(&mut self, queue: HolderId, charges: &Charges) {
        charges.0.iter().for_each(|&(id, amount)| self.change(queue, id, -amount));
    }

    fn change(&mut self, queue: HolderId, id: QuotaId, mut change: Amount) {
        for holder in self.tree.chain(queue) {
            let (used, kept) = (&mut self.used[self.tree.cell(holder, id)], self.tree.quota(holder, id).kept);
            let before = (*used - kept).max(0);
            *used += change;
            change = (*used - kept).max(0) - before;
        }
    }

    /// What is left of the quota that a holder does not lend.
    pub fn kept_and_unused(&self, holder: HolderId, id: QuotaId) -> Amount {
        (self.tree.quota(holder, id).kept - self.used(holder, id)).max(0)
    }

    /// What a holder could take now, with borrowing. It is below 0 if more is in use than there is.
    pub fn available(&self, holder: HolderId, id: QuotaId) -> Amount {
        let (quota, used) = (self.tree.quota(holder, id), self.used(holder, id));
        let Some(parent) = self.tree[holder].parent else { return quota.own - used };
        let with_parents = (quota.kept - used).max(0) + self.available(parent, id);
        quota.borrowing_limit.map_or(with_parents, |limit| with_parents.min(quota.own + limit - used))
    }

    pub fn has_room(&self, queue: HolderId, charges: &Charges) -> bool {
        charges.0.iter().all(|&(id, amount)| amount <= self.available(queue, id))
    }

    /// Whether a holder would be above its own quota with so much more.
    pub fn borrows_with(&self, holder: HolderId, id: QuotaId, more: Amount) -> bool {
        self.used(holder, id) + more > self.tree.quota(holder, id).own
    }

    pub fn borrows_any(&self, holder: HolderId, ids: &[QuotaId]) -> bool {
        ids.iter().any(|&id| self.borrows_with(holder, id, 0))
    }

    pub fn borrowing(&self, queue: HolderId, id: QuotaId, mut amount: Amount) -> Borrowing {
        for holder in self.tree.chain(queue) {
            if !self.borrows_with(holder, id, amount) {
                return Borrowing {
                    height: self.tree[holder].height,
                    may_reclaim: self.tree[holder].parent.is_some(),
                };
            }
            amount -= self.kept_and_unused(holder, id);
        }
        Borrowing { height: self.tree[self.tree[queue].root].height, may_reclaim: false }
    }

    /// A holder's share under fair sharing: the largest part that it borrows of any resource that its cohort could lend,
    /// over its weight. A borrower with the weight 0 has a larger share than any other.
    pub fn share(&self, holder: HolderId) -> f64 {
        let Some(parent) = self.tree[holder].parent else { return 0.0 };
        let weight = if self.tree[holder].weight > 0.0 { self.tree[holder].weight } else { 1e-100 };
        let shares = self.tree.by_resource.iter().filter_map(|ids| {
            let borrowed: Amount =
                ids.iter().map(|&id| (self.used(holder, id) - self.tree.quota(holder, id).own).max(0)).sum();
            let lendable: Amount =
                (borrowed > 0).then(|| ids.iter().map(|&id| self.tree.quota(parent, id).most).sum())?;
            (lendable > 0).then(|| as_float(borrowed) / (as_float(lendable) * weight))
        });
        shares.fold(0.0, f64::max)
    }
}

/// Converting a whole `i128` is a slow call, and nearly every amount is far smaller.
fn as_float(amount: Amount) -> f64 {
    i64::try_from(amount)
        .map_or_else(|_| ((amount >> 32) as i64) as f64 * 2_f64.powi(32), |small| small as f64)
}
