//! Remembers whether each need has room, until something happens that could change the answer.

use super::Floor;
use super::queue::Class;
use crate::cluster::Facility;
use crate::fit::{Fit, NeedId, Reason, Stages};
use crate::slab::grown;

#[derive(Clone, Copy, Default)]
pub(super) enum Verdict {
    #[default]
    Unknown,
    /// Holds until another job starts.
    Room { taken: u64 },
    /// Holds until a node that it could use is freed.
    NoRoom { freed: u64 },
}

impl Verdict {
    fn has_room(&mut self, floor: &Floor<'_>, fit: Fit<'_>) -> bool {
        let is_no_help = |freed| {
            floor
                .freed_since(freed)
                .is_some_and(|parts| !parts.iter().any(|part| fit.could_use(part.word as usize, part.mask)))
        };
        let has_room = match *self {
            Self::Room { taken } if taken == floor.taken => true,
            Self::NoRoom { freed } if is_no_help(freed) => false,
            _ => fit.has_room(),
        };
        *self =
            if has_room { Self::Room { taken: floor.taken } } else { Self::NoRoom { freed: floor.freed } };
        has_room
    }
}

/// By need, with no regard to reservations.
#[derive(Clone)]
pub(super) struct Verdicts(Vec<Verdict>);

impl Verdicts {
    pub fn new(needs: usize) -> Self {
        Self(vec![Verdict::Unknown; needs])
    }

    /// Most needs are settled by the lightest or the heaviest of their shape, whose verdicts they share.
    pub fn refusal(&mut self, floor: &Floor<'_>, class: &mut Class) -> Option<Reason> {
        if class.outage.is_some() && class.most <= floor.headroom(class.kind.tenant) {
            return class.outage;
        }
        let (needs, need) = (&floor.scene.needs, class.kind.need);
        let fit = Fit::new(&floor.occupancy, &needs[need]).fenced(class.fence.as_deref());
        let is_shaped = || {
            let [lightest, heaviest] = needs.extremes(need);
            let mut has_room = |id: NeedId| {
                grown(&mut self.0, id.index()).has_room(floor, Fit::new(&floor.occupancy, &needs[id]))
            };
            has_room(lightest) && (need == lightest || has_room(heaviest) || has_room(need))
        };
        let refusal = fit.refusal_given(floor.headroom(class.kind.tenant), is_shaped, || {
            class.fenced.has_room(floor, fit)
        });
        class.obstacle = None;
        refusal.or_else(|| {
            let (reason, supply) = fit.admission_refusal(Stages::ALL)?;
            class.obstacle = supply.map(|supply| Facility::Supply(supply as u32));
            Some(reason)
        })
    }
}
