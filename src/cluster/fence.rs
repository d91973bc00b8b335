//! Nodes that one request has to keep off, though they may be free.

#[derive(Clone, Default)]
pub(crate) struct Fence {
    /// By word. Both end where the rest is 0.
    barred: Vec<u64>,
    /// Nodes whose partly used GPUs are out of bounds, while their wholly free ones are not.
    sealed: Vec<u64>,
}

impl Fence {
    pub fn bar(&mut self, word: usize, mask: u64) {
        add(&mut self.barred, word, mask);
    }

    pub fn seal(&mut self, word: usize, mask: u64) {
        add(&mut self.sealed, word, mask);
    }

    pub fn barred(&self, word: usize) -> u64 {
        self.barred.get(word).copied().unwrap_or(0)
    }

    pub fn sealed(&self, word: usize) -> u64 {
        self.sealed.get(word).copied().unwrap_or(0)
    }
}

fn add(masks: &mut Vec<u64>, word: usize, mask: u64) {
    masks.resize(masks.len().max(word + 1), 0);
    masks[word] |= mask;
}
