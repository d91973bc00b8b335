//! What the users of one limit would take, as a function of the level to which they are allowed to rise.
//!
//! It is made of straight pieces. All numbers are whole, so that what was added can be taken away exactly.

/// A share of a GPU's range, or of the highest rate that any job wants, in units of 1 / `FULL`.
pub(super) type Level = i64;

pub(super) const FULL: Level = 1 << 48;
/// The level of a limit that holds nobody back.
pub(super) const TOP: Level = FULL + 1;

/// Use that grows by `weight` for each unit of level from `from` up to `to`.
#[derive(Clone, Copy)]
pub(super) struct Ramp {
    pub from: Level,
    pub to: Level,
    pub weight: i64,
}

/// One straight piece, with the use at its lower end.
pub(super) struct Piece {
    pub ramp: Ramp,
    pub start: i128,
}

#[derive(Clone)]
pub(super) struct Curve {
    /// Where the slope changes, in order, and by how much.
    bends: Vec<(Level, i64)>,
    /// The use at level 0.
    base: i128,
    pub level: Level,
    /// The use at `level`.
    pub used: i128,
    /// Just above `level`.
    slope: i64,
}

impl Ramp {
    /// From one level to another, which may be lower. Use is then taken away.
    pub fn between(old: Level, new: Level, weight: i64) -> Self {
        Self { from: old.min(new), to: old.max(new), weight: if new < old { -weight } else { weight } }
    }

    pub fn up_to(self, level: Level) -> Self {
        Self { from: self.from.min(level), to: self.to.min(level), ..self }
    }

    pub fn height(self) -> i128 {
        i128::from(self.to - self.from) * i128::from(self.weight)
    }
}

impl Curve {
    pub fn new() -> Self {
        Self { bends: Vec::new(), base: 0, level: TOP, used: 0, slope: 0 }
    }

    pub fn add_base(&mut self, amount: i128) {
        self.base += amount;
        self.used += amount;
    }

    pub fn add(&mut self, ramp: Ramp) {
        self.used += ramp.up_to(self.level).height();
        self.bend(ramp.from, ramp.weight);
        self.bend(ramp.to, -ramp.weight);
    }

    fn bend(&mut self, at: Level, by: i64) {
        self.slope += if at <= self.level { by } else { 0 };
        match self.bends.binary_search_by_key(&at, |bend| bend.0) {
            Ok(index) if self.bends[index].1 == -by => _ = self.bends.remove(index),
            Ok(index) => self.bends[index].1 += by,
            Err(index) => self.bends.insert(index, (at, by)),
        }
    }

    /// Moves to the highest level at which the use is within `limit`, or as low as it can be. It starts from where
    /// it was, and tells `passed` of the use that is gained or lost on the way.
    pub fn fill(&mut self, limit: i128, passed: &mut Vec<Ramp>) {
        let limit = limit.max(self.base);
        if self.level == TOP && self.used <= limit {
            return;
        }
        let mut above = self.bends.partition_point(|bend| bend.0 <= self.level);
        while self.used > limit {
            if above > 0 && self.bends[above - 1].0 == self.level {
                above -= 1;
                self.slope -= self.bends[above].1;
            }
            let lowest = above.checked_sub(1).map_or(0, |below| self.bends[below].0);
            let level = lowest.max(self.level_at(limit).unwrap_or(lowest));
            self.move_to(level, passed);
        }
        loop {
            let next = self.bends.get(above).copied();
            let highest = next.map_or(TOP, |bend| bend.0);
            self.move_to(highest.min(self.level_at(limit).unwrap_or(highest)), passed);
            let Some((_, by)) = next.filter(|_| self.level == highest) else { return };
            (self.slope, above) = (self.slope + by, above + 1);
        }
    }

    /// Where the present piece would reach `limit`, if it rises at all.
    fn level_at(&self, limit: i128) -> Option<Level> {
        let (gap, slope) = (limit - self.used, i128::from(self.slope));
        (slope > 0).then(|| match gap {
            _ if (0..slope).contains(&gap) => self.level,
            _ => (i128::from(self.level) + gap.div_euclid(slope)).clamp(0, TOP.into()) as Level,
        })
    }

    fn move_to(&mut self, level: Level, passed: &mut Vec<Ramp>) {
        let ramp = Ramp::between(std::mem::replace(&mut self.level, level), level, self.slope);
        if ramp.height() != 0 {
            self.used += ramp.height();
            passed.push(ramp);
        }
    }

    /// The piece that holds a level at or below its own.
    pub fn piece_at(&self, level: Level) -> Piece {
        let mut piece =
            Piece { ramp: Ramp { from: self.level, to: self.level, weight: self.slope }, start: self.used };
        let mut below = self.bends[..self.bends.partition_point(|bend| bend.0 <= self.level)].iter().rev();
        loop {
            let (from, by) = below.next().copied().unwrap_or((0, 0));
            piece.ramp = Ramp { from, to: piece.ramp.from, weight: piece.ramp.weight };
            piece.start -= piece.ramp.height();
            if from <= level {
                return piece;
            }
            piece.ramp.weight -= by;
        }
    }
}
