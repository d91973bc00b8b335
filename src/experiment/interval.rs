//! Means with their 95% confidence intervals, by Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::measure::Sense;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Interval {
    pub mean: f64,
    /// `None` where nothing was random, or there is one value.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// How many values it rests on.
    pub seeds: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Better,
    Worse,
    Undecided,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["better", "worse", "undecided"][self as usize]
    }
}

impl Interval {
    pub(super) fn of(values: &[f64], is_random: bool) -> Option<Self> {
        // Counting from the first value keeps the mean of equal values exact.
        let (&first, count) = (values.first()?, values.len() as f64);
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let margin = StudentsT::new(0.0, 1.0, count - 1.0).ok().filter(|_| is_random).map(|t| {
            let variance =
                values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0);
            // Rounded, so that no platform's last digits show.
            (t.inverse_cdf(0.975) * 1e6).round() / 1e6 * (variance / count).sqrt()
        });
        Some(Self {
            mean,
            low: margin.map(|margin| mean - margin),
            high: margin.map(|margin| mean + margin),
            seeds: values.len(),
        })
    }

    /// Of a difference. `None` if neither way is better.
    pub fn verdict(self, sense: Sense) -> Option<Verdict> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_the_printed_tables() {
        // Standard errors of 1 and √0.5, with t of 12.706 and 2.776.
        for (values, high) in
            [(&[1.0, 3.0][..], 14.706), (&[1.0, 2.0, 3.0, 4.0, 5.0], 3.0 + 2.776 * 0.5_f64.sqrt())]
        {
            assert!((Interval::of(values, true).unwrap().high.unwrap() - high).abs() < 1e-3);
        }
        assert_eq!(Interval::of(&[4.0], true).unwrap().low, None);
    }
}
