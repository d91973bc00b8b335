//! Remembers whether each need has room, until something happens that could change the answer.

use super::Floor;
use crate::fit::{Fit, NeedId, Needs, Reason};

#[derive(Clone, Copy)]
enum Verdict {
    Unknown,
    /// Holds until another job starts.
    Room {
        taken: u64,
    },
    /// Holds until a node that it could use is freed.
    NoRoom {
        freed: u64,
    },
}

#[derive(Clone)]
pub(super) struct Verdicts(Vec<Verdict>);

impl Verdicts {
    pub fn new(needs: usize) -> Self {
        Self(vec![Verdict::Unknown; needs])
    }

    /// Most needs are settled by the lightest or the heaviest of their shape, whose verdicts they share.
    pub fn refusal(&mut self, floor: &Floor, needs: &Needs, need: NeedId) -> Option<Reason> {
        let [lightest, heaviest] = needs.extremes(need);
        Fit::new(&floor.occupancy, &needs[lightest]).refusal_given(|| {
            let mut has_room = |need| self.has_room(floor, needs, need);
            has_room(lightest) && (need == lightest || has_room(heaviest) || has_room(need))
        })
    }

    fn has_room(&mut self, floor: &Floor, needs: &Needs, need: NeedId) -> bool {
        let fit = Fit::new(&floor.occupancy, &needs[need]);
        let is_no_help = |freed| {
            floor
                .freed_since(freed)
                .is_some_and(|parts| !parts.iter().any(|part| fit.could_use(part.word as usize, part.mask)))
        };
        let verdict = &mut self.0[need.index()];
        let has_room = match *verdict {
            Verdict::Room { taken } if taken == floor.taken => true,
            Verdict::NoRoom { freed } if is_no_help(freed) => false,
            _ => fit.has_room(),
        };
        *verdict = if has_room {
            Verdict::Room { taken: floor.taken }
        } else {
            Verdict::NoRoom { freed: floor.freed }
        };
        has_room
    }
}
