//! Counts GPUs in each cell of the map, from the moments at which the counts change.

use super::{ClusterMap, Grid};
use crate::base::units::Time;
use crate::cluster::Part;

/// Accumulates a count of GPUs in each lane from its changes, which may be added in any order.
pub(super) struct GpuCounts<'a> {
    map: &'a ClusterMap<'a>,
    /// Indexed by lane and then by column, in one flat list.
    cells: Vec<CellChanges>,
}

/// The changes to the count of one lane within one column.
#[derive(Clone, Copy, Default)]
struct CellChanges {
    /// The sum of the changes, in GPUs.
    net: f64,
    /// The sum of each change times the milliseconds that were left of the column.
    weighted: f64,
}

impl<'a> GpuCounts<'a> {
    pub fn new(map: &'a ClusterMap<'a>) -> Self {
        Self { map, cells: vec![CellChanges::default(); map.lanes.names.len() * map.columns] }
    }

    /// For each `(time, factor)`, adds `factor` times the GPUs of `parts` to their lanes from that time on.
    #[inline]
    pub fn change<const N: usize>(&mut self, parts: &[Part], changes: [(Time, f64); N]) {
        let ClusterMap { lanes, width, columns, timeline, .. } = self.map;
        let changes = changes.map(|(time, factor)| {
            let column = (time.millis() / width).min(*columns as u64 - 1);
            (
                column as usize,
                factor,
                (((column + 1) * width).min(timeline.end.millis()) - time.millis()) as f64,
            )
        });
        for (lane, gpus) in parts.iter().flat_map(|&part| lanes.split(part)) {
            for (column, factor, millis_left) in changes {
                let cell = &mut self.cells[lane * columns + column];
                cell.net += factor * gpus;
                cell.weighted += factor * gpus * millis_left;
            }
        }
    }

    /// Returns the mean count of GPUs in each cell.
    pub fn means(&self) -> Grid {
        let lanes = self.cells.chunks(self.map.columns).map(|cells| {
            let means =
                cells.iter().enumerate().scan(0.0, |level, (column, &CellChanges { net, weighted })| {
                    Some(std::mem::replace(level, *level + net) + weighted / self.map.millis(column))
                });
            means.collect()
        });
        lanes.collect()
    }
}
