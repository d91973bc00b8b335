//! CPUs and memory.

/// What a node has besides GPUs, or what a job takes of that on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Host {
    /// In thousandths.
    pub cpus: u64,
    pub memory: u64,
}

impl Host {
    pub const UNLIMITED: u64 = u64::MAX;

    pub fn covers(self, wanted: Self) -> bool {
        self.cpus >= wanted.cpus && self.memory >= wanted.memory
    }

    /// One of so many equal shares.
    pub fn split(self, shares: u32) -> Self {
        if self == Self::default() {
            return self;
        }
        Self { cpus: self.cpus / u64::from(shares), memory: self.memory / u64::from(shares) }
    }

    pub fn repeated(self, times: u32) -> Self {
        Self { cpus: self.cpus * u64::from(times), memory: self.memory * u64::from(times) }
    }

    /// As a policy is told: infinite where there is no limit.
    pub fn cpu_count(self) -> f64 {
        if self.cpus == Self::UNLIMITED { f64::INFINITY } else { self.cpus as f64 / 1000.0 }
    }

    pub fn bytes(self) -> f64 {
        if self.memory == Self::UNLIMITED { f64::INFINITY } else { self.memory as f64 }
    }

    /// How many times it covers `wanted`.
    pub fn times(self, wanted: Self) -> u32 {
        let times =
            |has: u64, wanted| has.checked_div(wanted).filter(|_| has != Self::UNLIMITED).unwrap_or(u64::MAX);
        times(self.cpus, wanted.cpus).min(times(self.memory, wanted.memory)).try_into().unwrap_or(u32::MAX)
    }

    /// How much more it has than `other`, of what both limit.
    pub fn beyond(self, other: Self) -> Self {
        Self { cpus: self.cpus.saturating_sub(other.cpus), memory: self.memory.saturating_sub(other.memory) }
    }

    /// Applies `change` to each amount that has a limit.
    pub fn changed(self, by: Self, change: impl Fn(u64, u64) -> u64) -> Self {
        let apply = |amount, by| if amount == Self::UNLIMITED { amount } else { change(amount, by) };
        Self { cpus: apply(self.cpus, by.cpus), memory: apply(self.memory, by.memory) }
    }
}
