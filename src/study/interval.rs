//! Means with their 95% confidence intervals, by Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::measure::Sense;

/// The probability on each side of a 95% interval.
const TAIL: f64 = 0.025;

/// A mean over seeds, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Interval {
    /// The mean over the seeds that have the figure.
    pub mean: f64,
    /// The interval's lower end. `None` if the seeds changed nothing, or if there is only one.
    pub low: Option<f64>,
    /// The interval's upper end, which is `None` whenever `low` is.
    pub high: Option<f64>,
    /// How many seeds the mean rests on.
    pub seeds: usize,
}

/// What the confidence interval of a difference shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// The whole interval lies on the better side of 0.
    Better,
    /// The whole interval lies on the worse side of 0.
    Worse,
    /// The interval includes 0, or there is no interval.
    Undecided,
}

impl Verdict {
    /// The verdict as JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Undecided => "undecided",
        }
    }
}

/// What the differences between seeds are evidence of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Variation {
    /// The seeds change nothing.
    None,
    /// Each seed is a new draw of the workload, so more seeds make the mean surer without end.
    Independent,
    /// Each seed draws from the same `blocks` blocks of one trace. The seeds' spread is then the standard error of
    /// that trace's own figure, as in any bootstrap, and no number of seeds makes it smaller.
    Resampled { blocks: u64 },
}

impl Variation {
    /// The variation of a difference between two samples, which is the less certain of their two.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Resampled { blocks }, Self::Resampled { blocks: others }) => {
                Self::Resampled { blocks: blocks.min(others) }
            }
            (Self::None, wider) | (Self::Independent, wider @ Self::Resampled { .. }) => wider,
            (wider, _) => wider,
        }
    }
}

impl Interval {
    pub(super) fn from_values(values: &[f64], variation: Variation) -> Option<Self> {
        let Spread { mean, variance, count } = Spread::of(values)?;
        let margin = match variation {
            _ if values.len() < 2 => None,
            Variation::None => None,
            Variation::Independent => student(count - 1.0, TAIL).map(|t| t * (variance / count).sqrt()),
            Variation::Resampled { blocks } => {
                // A bootstrap of n blocks understates their variance by (n − 1) / n. That variance is estimated
                // twice over, from the blocks and then from the seeds, so the errors of both estimates add up.
                let blocks = blocks as f64;
                let degrees = 1.0 / (1.0 / (blocks - 1.0) + 1.0 / (count - 1.0));
                student(degrees.max(1.0), TAIL)
                    .map(|t| t * (variance * blocks / (blocks - 1.0) + variance / count).sqrt())
            }
        };
        Some(Self {
            mean,
            low: margin.map(|margin| mean - margin),
            high: margin.map(|margin| mean + margin),
            seeds: values.len(),
        })
    }

    /// Judges the interval of a difference. Returns `None` for a metric in which neither direction is better.
    pub(crate) fn verdict(self, sense: Sense) -> Option<Verdict> {
        let (has_risen, has_fallen) =
            (self.low.is_some_and(|low| low > 0.0), self.high.is_some_and(|high| high < 0.0));
        match sense {
            Sense::Neither => None,
            _ if !has_risen && !has_fallen => Some(Verdict::Undecided),
            _ if has_risen == (sense == Sense::Higher) => Some(Verdict::Better),
            _ => Some(Verdict::Worse),
        }
    }
}

/// The mean and the sample variance of some values.
pub(super) struct Spread {
    pub mean: f64,
    variance: f64,
    pub count: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Option<Self> {
        // Counting from the first value keeps the mean of equal values exact.
        let (&first, count) = (values.first()?, values.len() as f64);
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let squares = values.iter().map(|value| (value - mean) * (value - mean));
        Some(Self { mean, variance: squares.sum::<f64>() / (count - 1.0), count })
    }

    /// By chance alone, the mean lies more than this above the true one with the probability `risk`. One value has
    /// no margin.
    pub fn margin(&self, risk: f64) -> f64 {
        student(self.count - 1.0, risk).map_or(0.0, |t| t * (self.variance / self.count).sqrt())
    }
}

/// The value that Student's t exceeds with the probability `tail`. It is rounded, so that no platform's last digits show.
fn student(degrees_of_freedom: f64, tail: f64) -> Option<f64> {
    let t = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?;
    Some((t.inverse_cdf(1.0 - tail) * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_the_printed_tables() {
        // Standard errors of 1 and √0.5, with t of 12.706 and 2.776.
        for (values, high) in
            [(&[1.0, 3.0][..], 14.706), (&[1.0, 2.0, 3.0, 4.0, 5.0], 3.0 + 2.776 * 0.5_f64.sqrt())]
        {
            assert!(
                (Interval::from_values(values, Variation::Independent).unwrap().high.unwrap() - high).abs()
                    < 1e-3
            );
        }
        assert_eq!(Interval::from_values(&[4.0], Variation::Independent).unwrap().low, None);
    }
}
