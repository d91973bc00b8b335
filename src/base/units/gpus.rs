//! Amounts of GPUs, exact down to shares of one.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::str::FromStr;

use super::number::parse_number;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::{grouped, quoted};

/// The parts that one GPU is counted in. The number is divisible by a million and by every number up to 16, so that
/// decimal shares, MIG's sevenths and the usual numbers of time slices are all exact. The largest cluster still fits in
/// 63 bits.
const PARTS: u64 = 9_009_000_000;
const MILLION: u64 = 1_000_000;

/// An amount of GPUs in fixed point, as a whole number of `PARTS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gpus(u64);

impl Gpus {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(PARTS);
    /// More than any cluster has, with room left to add to it.
    pub const UNLIMITED: Self = Self(limits::GPUS.most * PARTS + 1);

    pub const fn whole(gpus: u32) -> Self {
        Self(gpus as u64 * PARTS)
    }

    /// A fraction of a GPU, rounded down to a part.
    pub const fn ratio(numerator: u32, denominator: u32) -> Self {
        Self(numerator as u64 * PARTS / denominator as u64)
    }

    /// The raw fixed-point value, for sort keys and exact sums.
    pub const fn parts(self) -> u64 {
        self.0
    }

    pub const fn from_parts(parts: u64) -> Self {
        Self(parts)
    }

    pub const fn floor(self) -> u32 {
        (self.0 / PARTS) as u32
    }

    pub const fn ceil(self) -> u32 {
        self.0.div_ceil(PARTS) as u32
    }

    /// Whether the amount is above 0 and below one GPU.
    pub fn is_share(self) -> bool {
        Self::ZERO < self && self < Self::ONE
    }

    pub fn number(self) -> f64 {
        f64::from(self.floor()) + (self.0 % PARTS) as f64 / PARTS as f64
    }

    /// How many whole times this amount holds `other`, which must be above 0.
    pub fn times(self, other: Self) -> u64 {
        self.0 / other.0
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Reads any amount, such as a quota of 2.5, to the nearest millionth.
    pub fn parse_amount(text: &str) -> Result<Self> {
        let number = parse_number(text)?;
        limits::GPUS.check(number.ceil() as u64)?;
        match (number * MILLION as f64).round() as u64 {
            0 if number > 0.0 => {
                Err(Error::new(format!("{} is less than a millionth of a GPU", quoted(text))))
            }
            millionths => Ok(Self(millionths * (PARTS / MILLION))),
        }
    }
}

/// Reads the size of a job: a whole number of GPUs, or a share of one.
impl FromStr for Gpus {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::parse_amount(text)? {
            gpus if gpus < Self::ONE || gpus.0.is_multiple_of(PARTS) => Ok(gpus),
            _ => Err(Error::new(format!(
                "{} is neither a whole number of GPUs nor a share of one",
                quoted(text)
            ))),
        }
    }
}

/// Writes `1 GPU`, `4,608 GPUs`, `0.25 GPUs`.
impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!(".{:06}", self.0 % PARTS / (PARTS / MILLION));
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        let ending = if *self == Self::ONE { "" } else { "s" };
        write!(f, "{}{fraction} GPU{ending}", grouped(self.floor().into()))
    }
}

impl Add for Gpus {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Gpus {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<u32> for Gpus {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self(self.0 * u64::from(times))
    }
}

impl AddAssign for Gpus {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Gpus {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Sum for Gpus {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_add_up_exactly() {
        let sum = |texts: &[&str]| texts.iter().map(|text| text.parse::<Gpus>().unwrap()).sum::<Gpus>();
        assert_eq!([sum(&["0.1"; 10]), sum(&["0.1", "0.2", "0.7"]), Gpus::ratio(1, 7) * 7], [Gpus::ONE; 3]);
        assert_eq!(
            [sum(&["0.25"]), sum(&["4608"])].map(|gpus| gpus.to_string()),
            ["0.25 GPUs", "4,608 GPUs"]
        );
    }

    #[test]
    fn a_job_takes_whole_gpus_or_a_share_of_one() {
        assert!(["1.5", "1e-9", "-1", "2e9"].iter().all(|text| text.parse::<Gpus>().is_err()));
    }
}
