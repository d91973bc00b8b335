//! A cache of the most recently used values, which threads share.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;

use super::error::Result;

type Cells<T> = IndexMap<String, Arc<OnceLock<T>>>;

pub(crate) struct LruCache<T> {
    capacity: usize,
    /// The least recently used entry comes first.
    cells: Mutex<Cells<T>>,
}

impl<T: Clone> LruCache<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, cells: Mutex::default() }
    }

    /// One thread computes a missing value, while the others wait for it.
    pub fn get(&self, key: String, make: impl FnOnce() -> T) -> T {
        self.cell(key).get_or_init(make).clone()
    }

    /// Each thread computes a missing value for itself, and an error is not kept. So work that is called off fails no other.
    pub fn try_get(&self, key: String, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_kept = self.cells().contains_key(&key);
        if is_kept && let Some(value) = self.cell(key.clone()).get() {
            return Ok(value.clone());
        }
        make().map(|value| self.get(key, || value))
    }

    pub fn forget(&self, key: &str) {
        self.cells().shift_remove(key);
    }

    fn cells(&self) -> MutexGuard<'_, Cells<T>> {
        self.cells.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cell(&self, key: String) -> Arc<OnceLock<T>> {
        let mut cells = self.cells();
        let cell = cells.shift_remove(&key).unwrap_or_default();
        if cells.len() >= self.capacity {
            cells.shift_remove_index(0);
        }
        cells.insert(key, cell.clone());
        cell
    }
}
