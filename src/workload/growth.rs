//! How demand grows over a run. Its *factor* is 1 at time 0, and its *volume* is the integral of that factor. Times are
//! in milliseconds.

use indexmap::IndexSet;

use crate::base::limits;
use crate::base::units::Time;
use crate::scenario::{Document, GrowthRate, GrowthSchedule};

/// Successive seeds step through a range by this share of it, the golden ratio, which spreads any number of them evenly.
const SEED_STEP: f64 = 0.618_033_988_749_894_9;

/// A factor that grows exponentially, piece by piece. With no pieces, demand is flat.
#[derive(Clone, Default)]
pub(crate) struct Growth(Vec<Piece>);

#[derive(Clone, Copy)]
struct Piece {
    start: f64,
    /// The factor and the volume at `start`.
    factor: f64,
    volume: f64,
    /// The k of e^(kt).
    exponent: f64,
}

/// The growth of every tenant's demand, on one seed.
#[derive(Clone, Copy)]
pub(crate) struct Growths<'a> {
    document: &'a Document,
    /// How far up every range this seed's rates lie, from 0 to 1. Seed 1 has the middle.
    position: f64,
}

impl Piece {
    const FLAT: Self = Self { start: 0.0, factor: 1.0, volume: 0.0, exponent: 0.0 };

    fn factor(self, time: f64) -> f64 {
        self.factor * libm::exp(self.exponent * (time - self.start))
    }

    fn volume(self, time: f64) -> f64 {
        let length = match self.exponent {
            0.0 => time - self.start,
            exponent => libm::expm1(exponent * (time - self.start)) / exponent,
        };
        self.volume + self.factor * length
    }
}

impl Growth {
    fn new(GrowthSchedule(rates): &GrowthSchedule, position: f64) -> Self {
        let mut growth = Self::default();
        for (from, rate) in rates {
            let (start, exponent) = (from.millis() as f64, rate.at(position).exponent());
            if exponent != 0.0 || !growth.is_flat() {
                let before = growth.piece_at(start);
                growth.0.push(Piece {
                    start,
                    factor: before.factor(start),
                    volume: before.volume(start),
                    exponent,
                });
            }
        }
        growth
    }

    /// The same growth on a clock that runs `times` as fast.
    pub fn stretched(&self, times: f64) -> Self {
        let stretch = |&Piece { start, factor, volume, exponent }: &Piece| Piece {
            start: start * times,
            factor,
            volume: volume * times,
            exponent: exponent / times,
        };
        Self(self.0.iter().map(stretch).collect())
    }

    pub fn is_flat(&self) -> bool {
        self.0.is_empty()
    }

    fn last_piece(&self, has_begun: impl Fn(&Piece) -> bool) -> Piece {
        self.0[..self.0.partition_point(has_begun)].last().copied().unwrap_or(Piece::FLAT)
    }

    fn piece_at(&self, time: f64) -> Piece {
        self.last_piece(|piece| piece.start <= time)
    }

    pub fn factor(&self, time: Time) -> f64 {
        self.piece_at(time.millis() as f64).factor(time.millis() as f64)
    }

    /// The highest factor from `from` to `to`.
    pub fn highest(&self, from: Time, to: Time) -> f64 {
        let changes = self.0.iter().map(|piece| Time::from_millis(piece.start as u64).clamp(from, to));
        changes.chain([from, to]).map(|time| self.factor(time)).fold(0.0, f64::max)
    }

    /// The volume from one time to another: how long flat demand would take to bring as much.
    pub fn volume(&self, from: f64, to: f64) -> f64 {
        self.piece_at(to).volume(to) - self.piece_at(from).volume(from)
    }

    /// The time at which so much volume has come since `from`. It is infinite if demand dies away before that.
    #[inline]
    pub fn after(&self, from: f64, volume: f64) -> f64 {
        if self.is_flat() {
            return from + volume;
        }
        let total = self.piece_at(from).volume(from) + volume;
        let piece = self.last_piece(|piece| piece.volume <= total);
        let length = (total - piece.volume) / piece.factor;
        let length = match piece.exponent {
            0.0 => length,
            exponent if exponent * length <= -1.0 => f64::INFINITY,
            exponent => libm::log1p(exponent * length) / exponent,
        };
        from.max(piece.start + length)
    }

    /// The longest of a day, half a day and so on in which the factor changes by at most 1%.
    pub fn step(&self) -> Time {
        let steepest = self.0.iter().map(|piece| piece.exponent.abs()).fold(0.0, f64::max);
        let mut lengths = (0..20).map(|halvings| Time::DAY.millis() >> halvings);
        Time::from_millis(lengths.find(|&length| steepest * length as f64 <= 0.01).unwrap_or(1))
    }
}

impl<'a> Growths<'a> {
    pub fn new(document: &'a Document, seed: u64) -> Self {
        Self { document, position: (0.5 + f64::from(seed.wrapping_sub(1) as u32) * SEED_STEP).fract() }
    }

    /// The growth of a source of demand: its `own`, or its tenant's, or the nearest ancestor's, or the workload's.
    pub fn of(self, own: Option<&'a GrowthSchedule>, tenant: Option<&str>) -> Growth {
        let schedule = own.or_else(|| self.schedule_of(tenant));
        schedule.map(|schedule| Growth::new(schedule, self.position)).unwrap_or_default()
    }

    pub fn schedule_of(self, tenant: Option<&str>) -> Option<&'a GrowthSchedule> {
        let tenants = &self.document.tenants;
        let first = tenant.and_then(|name| tenants.get(name));
        let family = std::iter::successors(first, |tenant| tenants.get(&tenant.parent.as_ref()?.0));
        let of_tenant =
            family.take(limits::TENANT_DEPTH.most as usize).find_map(|tenant| tenant.growth.as_ref());
        of_tenant.or(self.document.workload.growth.as_ref())
    }

    fn rates(self) -> impl Iterator<Item = &'a GrowthRate> {
        let Document { workload, tenants, generate, services, .. } = self.document;
        let schedules = [&workload.growth]
            .into_iter()
            .chain(tenants.values().map(|tenant| &tenant.growth))
            .chain(generate.values().map(|generator| &generator.growth))
            .chain(services.values().map(|service| &service.growth));
        schedules.flatten().flat_map(|schedule| &schedule.0).map(|(_, rate)| rate)
    }

    pub fn is_any(self) -> bool {
        self.rates().next().is_some()
    }

    pub fn has_range(self) -> bool {
        self.rates().any(GrowthRate::is_range)
    }

    /// Says which rate this seed has drawn from each range.
    pub fn draws(self) -> IndexSet<String> {
        let ranges = self.rates().filter(|rate| rate.is_range());
        ranges
            .map(|range| format!("growth = {}, this seed's draw from {range}", range.at(self.position)))
            .collect()
    }
}
