//! The order in which one of Kueue's rounds takes the heads that it has nominated.

use std::cmp::Ordering;

use super::nomination::Nomination;
use super::queue::Ticket;
use super::quotas::QuotaUsage;
use crate::rules::kubernetes::HolderId;

/// The nominated head of one queue.
#[derive(Clone)]
pub(super) struct Entry {
    pub queue: HolderId,
    pub ticket: Ticket,
    pub nomination: Nomination,
}

/// Removes the entry that goes next. Without fair sharing, that is the one which borrows least, and then the first by
/// priority and age.
pub(super) fn take_next(entries: &mut Vec<Entry>, usage: &mut QuotaUsage, is_fair: bool) -> Option<Entry> {
    let first =
        (0..entries.len()).min_by_key(|&index| (entries[index].nomination.borrows, entries[index].ticket))?;
    let root = usage.tree[entries[first].queue].root;
    let next = if is_fair && entries.len() > 1 {
        let rivals =
            Vec::from_iter((0..entries.len()).filter(|&index| usage.tree[entries[index].queue].root == root));
        winner(root, rivals, entries, usage)
    } else {
        first
    };
    Some(entries.swap_remove(next))
}

/// A tournament up the tree: each child of a cohort puts its own winner forward, and the child that would have the lowest
/// share with its winner admitted goes on. `rivals` are the indices of the entries below `holder`.
fn winner(holder: HolderId, mut rivals: Vec<usize>, entries: &[Entry], usage: &mut QuotaUsage) -> usize {
    if let [only] = rivals[..] {
        return only;
    }
    let tree = usage.tree.clone();
    let child_above = |index: usize| {
        tree.chain(entries[index].queue).find(|&it| tree[it].parent == Some(holder)).unwrap_or(holder)
    };
    rivals.sort_by_key(|&index| child_above(index));
    let finalists = rivals.chunk_by(|&a, &b| child_above(a) == child_above(b)).map(|below| {
        let (child, index) =
            (child_above(below[0]), winner(child_above(below[0]), below.to_vec(), entries, usage));
        let Entry { queue, ticket, nomination } = &entries[index];
        usage.charge(*queue, &nomination.charges);
        let borrows = nomination.charges.0.iter().any(|&(id, _)| usage.borrows_with(child, id, 0));
        let share = usage.share(child);
        usage.refund(*queue, &nomination.charges);
        ((borrows, share, *ticket), index)
    });
    finalists.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal)).map_or(0, |(_, index)| index)
}
