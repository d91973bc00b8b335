//! Chooses the unit of a chart's axis.

use crate::measure::Unit;
use crate::report::metrics::unit;

/// The unit in which an axis shows its values.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// What a value is divided by: the size of the unit in seconds, watts or another base unit.
    pub size: f64,
    pub unit: &'static str,
}

impl Scale {
    pub const PERCENT: Self = Self { size: 0.01, unit: "%" };

    /// Returns a scale that shows values as they are.
    pub fn plain(unit: &'static str) -> Self {
        Self { size: 1.0, unit }
    }

    /// Chooses the largest of the `units`, which are in ascending order, that fits three times into `most`.
    fn among(units: &[(f64, &'static str)], most: f64) -> Self {
        let &(size, unit) = units.iter().rfind(|(size, _)| most >= 3.0 * size).unwrap_or(&units[0]);
        Self { size, unit }
    }

    pub fn for_time(most: f64) -> Self {
        Self::among(&[(1.0, "seconds"), (60.0, "minutes"), (3600.0, "hours"), (86_400.0, "days")], most)
    }

    pub fn for_power(most: f64) -> Self {
        Self::among(&[(1.0, "W"), (1e3, "kW"), (1e6, "MW")], most)
    }

    /// Chooses a scale that suits all the given values of the metric at `path`.
    pub fn for_metric(path: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().map(f64::abs).fold(0.0, f64::max);
        let words = [
            ("gpu_hours", "GPU-hours"),
            ("energy_kwh", "kWh"),
            ("peak_temperature", "°C"),
            ("slowdown.", "times the run time"),
            ("peak_replicas", "replicas"),
            ("missed_periods", "periods"),
            ("services.", "requests"),
            ("contracts.", "requests"),
            ("error", "times the recorded wait"),
        ];
        match unit(path) {
            Unit::Seconds => Self::for_time(most),
            Unit::Watts => Self::for_power(most),
            Unit::Share => Self::PERCENT,
            Unit::Money => Self::plain("units of the price"),
            Unit::Plain if path == "work" => Self::plain("GPU-hours"),
            Unit::Plain if path == "evictions" => Self::plain("evictions"),
            Unit::Plain => Self::plain(
                words.iter().find(|(part, _)| path.contains(part)).map_or("jobs", |&(_, unit)| unit),
            ),
        }
    }

    /// Chooses a scale for differences in a metric. Differences of shares are in percentage points.
    pub fn for_difference(path: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let scale = Self::for_metric(path, values);
        if unit(path) == Unit::Share { Self { unit: "percentage points", ..scale } } else { scale }
    }
}
