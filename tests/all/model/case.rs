//! A small random scenario, as plain data and as TOML.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::layouts::{Layout, layouts};
use super::rules::{Rules, TENANTS};

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Is true with a chance of one in the given number.
    pub fn rarely<T: Copy>(&mut self, times: usize, choices: &[T]) -> Option<T> {
        (self.below(times) == 0 && !choices.is_empty()).then(|| self.one_of(choices))
    }
}

/// `slurm-block` is not here, because it changes what fits.
const PLACEMENTS: [&str; 13] = [
    "pack",
    "pack",
    "first-fit",
    "best-fit",
    "spread",
    "random",
    "slurm-flat",
    "slurm-tree",
    "kueue",
    "kube-least",
    "kube-most",
    "fgd",
    "keep-shapes",
];

pub const LEVELS: [&str; 3] = ["rack", "leaf", "node"];

#[derive(Clone, Copy)]
pub struct Node {
    pub gpus: i64,
    pub cpus: Option<i64>,
    pub model: &'static str,
    pub driver: usize,
    pub site: usize,
    /// For each of `LEVELS`.
    pub domains: [Option<usize>; 3],
}

#[derive(Clone, Default)]
pub struct Job {
    pub submit: i64,
    pub duration: i64,
    pub limit: i64,
    pub priority: i64,
    pub gpus: i64,
    pub cpus: i64,
    pub nodes: Option<i64>,
    pub model: Option<&'static str>,
    pub driver: Option<usize>,
    /// A bit for each node.
    pub on: Option<usize>,
    pub within: Option<usize>,
    pub prefer: Option<usize>,
    /// The number of nodes in a segment, and the level that a segment must lie within.
    pub segment: Option<(usize, usize)>,
    /// The most domains that the job may touch, and their level.
    pub span: Option<(usize, usize)>,
    pub exclusive: Option<usize>,
    pub task: Option<i64>,
    pub tenant: usize,
    pub partition: usize,
    pub layouts: Vec<Layout>,
}

pub struct Case {
    pub nodes: Vec<Node>,
    pub levels: usize,
    pub jobs: Vec<Job>,
    pub backfill: &'static str,
    pub order: &'static str,
    pub placement: &'static str,
    pub depth: usize,
    pub warmup: i64,
    pub until: Option<i64>,
    pub kills: bool,
    pub rules: Rules,
    /// Whether limits are exact and nothing overtakes a head, so that its reserved start must be kept.
    pub is_calm: bool,
}

impl Case {
    pub fn random(seed: u64) -> Self {
        let random = &mut Random::new(seed);
        let mut case = Self {
            nodes: Vec::new(),
            levels: random.below(3),
            jobs: Vec::new(),
            backfill: random.one_of(&["easy", "easy", "greedy", "none", "conservative"]),
            order: random.one_of(&["fifo", "fifo", "sjf"]),
            placement: random.one_of(&PLACEMENTS),
            depth: random.one_of(&[1000, 1000, 1, 2, 4]),
            warmup: random.rarely(4, &[5, 20]).unwrap_or(0),
            until: random.rarely(4, &[30, 60, 500]),
            kills: random.below(5) == 0,
            rules: Rules::default(),
            is_calm: random.below(4) == 0,
        };
        case.add_nodes(random);
        if random.below(3) > 0 {
            case.rules = Rules::random(random, case.nodes.iter().map(|node| node.gpus).sum());
        }
        if case.is_calm {
            (case.order, case.rules.quotas) = ("fifo", [None; 3]);
        }
        for _ in 0..5 + random.below(25) {
            case.jobs.push(case.random_job(random));
        }
        case
    }

    pub fn rejects(&self, job: &Job) -> bool {
        job.layouts.is_empty() || !self.rules.allow(job, std::iter::empty())
    }

    pub fn run_time(&self, job: &Job) -> i64 {
        if self.kills { job.duration.min(job.limit) } else { job.duration }
    }

    fn add_nodes(&mut self, random: &mut Random) {
        let (count, rack_size) = (3 + random.below(6), 2 + random.below(3));
        let (is_mixed, has_sites, size) =
            (random.below(2) == 0, random.below(5) == 0, random.one_of(&[1, 2, 4]));
        let (cpus, covered) = (random.rarely(3, &[8]), count - random.one_of(&[0, 0, 0, 1, 2]));
        for index in 0..count {
            let racks = [index / rack_size, index / rack_size / 2];
            let mixed_gpus = random.rarely(4, &[0, 1, 2, 4]).unwrap_or(size);
            let has_cpus = cpus.is_some() && random.below(6) > 0;
            let mixed_model = random.rarely(4, &["A100"]).unwrap_or("H100");
            self.nodes.push(Node {
                gpus: if is_mixed { mixed_gpus } else { size },
                cpus: if has_cpus { cpus } else { None },
                model: if is_mixed { mixed_model } else { "H100" },
                driver: random.below(2),
                site: usize::from(has_sites && index >= count / 2),
                domains: [
                    (self.levels > 0 && index < covered).then_some(racks[0]),
                    (self.levels > 1).then_some(racks[1]),
                    Some(index),
                ],
            });
        }
    }

    fn random_job(&self, random: &mut Random) -> Job {
        let levels: Vec<_> = (0..self.levels).collect();
        let total: i64 = self.nodes.iter().map(|node| node.gpus).sum();
        // With backfill reservations, a second cycle in one instant would leave the replay unsure which cycle started a job.
        let duration =
            random.below(30) as i64 + 2 * i64::from(matches!(self.backfill, "easy" | "conservative"));
        let most = random.one_of(&[2, total / 2, total]) as usize;
        let mut job = Job {
            submit: random.below(40) as i64,
            duration,
            limit: random.one_of(&[duration, duration, duration * 2, duration + 10, duration / 2]),
            priority: random.rarely(6, &[-1, 1]).unwrap_or(0),
            gpus: random.rarely(15, &[0]).unwrap_or(1 + random.below(most.max(1)) as i64),
            model: random.rarely(8, &["H100", "A100"]),
            driver: random.rarely(8, &[0, 1]),
            on: random.rarely(8, &[0b1011, 0b110, 0b1111_0001]),
            within: random.rarely(3, &levels),
            prefer: random.rarely(4, &levels),
            ..Job::default()
        };
        job.cpus = random.rarely(2, &[2, 5, 8, 12]).unwrap_or(0);
        job.nodes = random.rarely(3, &[1, 2, 3, 4, 4, 6]).filter(|&nodes| job.gpus == 0 || nodes <= job.gpus);
        if self.is_calm {
            (job.limit, job.priority) = (duration, 0);
        }
        (job.tenant, job.partition) =
            (random.one_of(&TENANTS), if self.rules.has_partitions { random.below(3) } else { 0 });
        let with_node = [&levels[..], &[2]].concat();
        job.exclusive = random.rarely(12, &with_node);
        job.task = random.rarely(3, &[1, 2]).filter(|task| {
            job.nodes.is_none() && job.gpus % task == 0 && (1..=6).contains(&(job.gpus / task))
        });
        job.span = random.rarely(4, &with_node).map(|level| (random.one_of(&[1, 2, 2, 3]), level));
        job.segment = random.rarely(2, &levels).map(|level| (random.one_of(&[1, 2, 2, 3]), level));
        job.layouts = layouts(&self.nodes, &job);
        // With both a span and segments, the simulator wants room for a job's largest pod on every node.
        let is_even = job.task.is_some()
            || job.layouts.iter().all(|layout| layout.iter().all(|share| share.gpus == layout[0].gpus));
        let clashes = job
            .span
            .zip(job.segment)
            .is_some_and(|(span, segment)| span.1 == 2 || span.1 < segment.1 || !is_even);
        if job.layouts.is_empty() || clashes {
            job.segment = None;
            job.layouts = layouts(&self.nodes, &job);
        }
        job
    }

    pub fn toml(&self) -> String {
        let mut text = format!("warmup = {}\n{}", self.warmup, optional("until", self.until, "\n"));
        text += "gpus.A100.speed.training = 1\n";
        let overrun = if self.kills { "kill" } else { "allow" };
        let Self { backfill, order, placement, depth, .. } = self;
        writeln!(text, "scheduler = {{ backfill = {backfill:?}, order = {order:?}, placement = {placement:?}, depth = {depth}, overrun = {overrun:?} }}").unwrap();
        for (index, Node { gpus, cpus, model, driver, .. }) in self.nodes.iter().enumerate() {
            let cpus = optional("cpus", *cpus, ", ");
            writeln!(text, "nodes.g{index} = {{ {cpus}names = \"n{index}\", gpu = {model:?}, gpus = {gpus}, labels.driver = {driver} }}").unwrap();
        }
        for (level, name) in LEVELS.iter().enumerate().take(self.levels) {
            text += &self.domains(&format!("network.{name}"), name, |node| node.domains[level]);
        }
        text += &self.domains("site.site", "site", |node| Some(node.site));
        text += &self.rules.toml(self);
        for (index, job) in self.jobs.iter().enumerate() {
            writeln!(text, "jobs.j{index} = {{ {} }}", self.keys(job)).unwrap();
        }
        text
    }

    pub fn place(&self, has: impl Fn(usize) -> bool) -> String {
        (0..self.nodes.len())
            .filter(|&node| has(node))
            .map(|node| format!("n{node}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    fn domains(&self, table: &str, name: &str, of: impl Fn(&Node) -> Option<usize>) -> String {
        let places = (0..self.nodes.len())
            .map(|domain| (domain, self.place(|node| of(&self.nodes[node]) == Some(domain))));
        places
            .filter(|(_, place)| !place.is_empty())
            .map(|(domain, place)| format!("{table}.domains.{name}{domain} = {place:?}\n"))
            .collect()
    }

    fn keys(&self, job: &Job) -> String {
        let level = |level: usize| LEVELS[level];
        let Job { submit, duration, limit, priority, gpus, cpus, .. } = job;
        [
            optional("nodes", job.nodes, ", "),
            optional("gpus_per_task", job.task, ", "),
optional("span", job.span.map(|(most, of)| format!("{}:{most}", level(of))), ", "),
optional("exclusive", job.exclusive.map(level), ", "),
optional("tenant", Some(format!("t{}", job.tenant)), ", "),
optional("partition", (job.partition > 0).then(|| format!("p{}", job.partition)), ", "),
            optional("gpu", job.model, ", "),
            optional("needs", job.driver.map(|driver| format!("driver={driver}")), ", "),
            optional("on", job.on.map(|on| self.place(|node| on >> node & 1 == 1)), ", "),
            optional("within", job.within.map(level), ", "),
            optional("prefer", job.prefer.map(level), ", "),
            optional("segment", job.segment.map(|segment| segment.0), ", "),
            optional("segment_within", job.segment.map(|segment| level(segment.1)), ", "),
            format!("gpus = {gpus}, cpus = {cpus}, submit = {submit}, duration = {duration}, time_limit = {limit}, priority = {priority}"),
        ]
        .concat()
    }
}

fn optional(key: &str, value: Option<impl std::fmt::Debug>, end: &str) -> String {
    value.map(|value| format!("{key} = {value:?}{end}")).unwrap_or_default()
}
