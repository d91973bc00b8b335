//! What each supply draws.
//!
//! A supply that is held lower by one further out draws a straight-line function of that one's level, for as long as
//! the level stays within a range. It is looked at again only when it is touched, or when the level leaves the range.

use std::collections::{BTreeSet, BinaryHeap};

use super::curve::{Level, Piece, TOP};
use super::solver::{Limit, Solver};
use super::wiring::{Wiring, share_of_level, watts_of_use};

/// A supply draws `offset` + `slope` × the level of `holder`, as a share of the range of a GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Draw {
    /// The supply whose level its GPUs are held to, which may be itself.
    pub holder: usize,
    pub offset: f64,
    pub slope: f64,
    /// Whether it is full, and holds a GPU below its load.
    pub is_throttled: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Watch {
    /// The holder of the supply that it lies inside.
    outer: usize,
    low: Level,
    high: Level,
}

#[derive(Clone)]
pub(super) struct Draws {
    draws: Vec<Draw>,
    watches: Vec<Option<Watch>>,
    /// By supply: those that watch its level, by their `low` and by their `high`.
    bounds: Vec<[BTreeSet<(Level, usize)>; 2]>,
    /// Outer ones come first.
    stale: BinaryHeap<usize>,
}

impl Draw {
    pub fn at(&self, level: f64) -> f64 {
        self.offset + self.slope * level
    }
}

impl Draws {
    pub fn new(supplies: usize) -> Self {
        Self {
            draws: (0..supplies).map(|holder| Draw { holder, ..Draw::default() }).collect(),
            watches: vec![None; supplies],
            bounds: vec![Default::default(); supplies],
            stale: (0..supplies).collect(),
        }
    }

    pub fn of(&self, supply: usize) -> Draw {
        self.draws[supply]
    }

    /// The least and the most that its holder's level can be while its draw stands.
    pub fn range(&self, supply: usize) -> [f64; 2] {
        self.watches[supply].map_or([0, TOP], |watch| [watch.low, watch.high]).map(share_of_level)
    }

    pub fn touch(&mut self, supply: usize, level: Level) {
        let [lows, highs] = &self.bounds[supply];
        let passed = lows
            .iter()
            .rev()
            .take_while(|low| low.0 > level)
            .chain(highs.iter().take_while(|high| high.0 < level));
        self.stale.extend(passed.map(|&(_, watcher)| watcher));
        self.stale.push(supply);
    }

    /// Brings the next stale supply up to date. Returns it, with whether it has begun or ceased to be its own holder.
    pub fn refresh(&mut self, solver: &Solver, wiring: &Wiring) -> Option<(usize, bool)> {
        let supply = self.stale.pop()?;
        while self.stale.peek() == Some(&supply) {
            self.stale.pop();
        }
        let limit = &solver.limits[supply];
        let outer = limit.nesting.outer.map(|outer| self.draws[outer].holder);
        let (draw, watch) = match outer.map(|outer| (outer, solver.level(outer))) {
            Some((outer, level)) if level <= limit.curve.level => held_by(outer, level, limit),
            _ => {
                let (offset, is_throttled) =
                    (watts_of_use(limit.curve.used), throttles(limit, limit.curve.used));
                let watch = outer.map(|outer| Watch { outer, low: limit.curve.level + 1, high: TOP });
                (Draw { holder: supply, offset, slope: 0.0, is_throttled }, watch)
            }
        };
        self.watch(supply, watch);
        let before = std::mem::replace(&mut self.draws[supply], draw).holder;
        if before != draw.holder {
            self.stale.extend(&wiring.inner[supply]);
        }
        Some((supply, (before == supply) != (draw.holder == supply)))
    }

    fn watch(&mut self, supply: usize, new: Option<Watch>) {
        let old = std::mem::replace(&mut self.watches[supply], new);
        for side in 0..2 {
            // No level passes 0 or the top.
            let [old, new] = [old, new].map(|watch| {
                let watch = watch?;
                let bound = [watch.low, watch.high][side];
                (bound != [0, TOP][side]).then_some((watch.outer, bound))
            });
            if old != new {
                old.into_iter()
                    .for_each(|(outer, bound)| _ = self.bounds[outer][side].remove(&(bound, supply)));
                new.into_iter()
                    .for_each(|(outer, bound)| _ = self.bounds[outer][side].insert((bound, supply)));
            }
        }
    }
}

fn held_by(outer: usize, level: Level, limit: &Limit) -> (Draw, Option<Watch>) {
    let Piece { ramp, start } = limit.curve.piece_at(level);
    let is_throttled = throttles(limit, start + ramp.up_to(level).height());
    let offset = watts_of_use(start - i128::from(ramp.from) * i128::from(ramp.weight));
    // If both are full, this one stops being so as soon as the level falls.
    let low = if is_throttled && ramp.weight > 0 { level } else { ramp.from };
    let draw = Draw { holder: outer, offset, slope: ramp.weight as f64 / 1e6, is_throttled };
    (draw, Some(Watch { outer, low, high: ramp.to }))
}

/// It allows for the rounding of levels.
fn throttles(limit: &Limit, used: i128) -> bool {
    used + (limit.most >> 32) >= limit.most && used + (limit.wanted >> 32) < limit.wanted
}
