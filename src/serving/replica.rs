//! One replica of a language model, step by step: continuous batching, chunked prefill and a KV cache, as in vLLM.
//!
//! Each step first decodes a token for every running request. What is left of its budget of tokens goes to prompts, in
//! order of arrival. If the cache runs out, the newest request is preempted, and later computes its context again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::Answer;
use super::step_costs::{Batch, StepCosts};

/// Which part of a request's work a replica does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Whole,
    Prefill,
    /// The replica is sent the KV cache of each prompt, and passes the first token on when it takes the request in.
    Decode,
}

/// All that is fixed about a replica.
#[derive(Clone, Copy)]
pub(crate) struct Engine {
    pub(super) costs: StepCosts,
    pub(super) max_batch: usize,
    pub(super) max_batch_tokens: u32,
    /// The tokens that the KV cache holds. It must hold any one request whole.
    pub cache: u64,
    pub(super) role: Role,
}

/// A request that is not decoding.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    /// Its place among the answers.
    pub index: u32,
    /// The tokens that have to be in the cache before the next one can be made.
    pub context: u32,
    /// How many of those are there.
    pub cached: u32,
    /// The output tokens that are still to be made.
    pub left: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Decoding {
    /// The count of steps at which the request is done.
    last_step: u64,
    /// The request's place among the answers, which is its order of arrival.
    index: u32,
    /// The tokens that it has in the cache when it is done.
    final_context: u32,
}

#[derive(Default)]
pub(super) struct Replica {
    /// The end of the last step. The replica's state is as of then.
    pub clock: f64,
    /// The beginning of the last step.
    pub step_began: f64,
    steps: u64,
    decoding: BinaryHeap<Reverse<Decoding>>,
    /// The tokens that the decoding requests have in the cache.
    context: u64,
    /// Only the first can be partly prefilled.
    waiting: VecDeque<Pending>,
    /// The sum of the waiting requests' `context`.
    waiting_context: u64,
}

impl Replica {
    pub fn is_busy(&self) -> bool {
        !(self.decoding.is_empty() && self.waiting.is_empty())
    }

    /// Whether the replica has a place in its batch and in its cache for one more request.
    pub fn has_room(&self, engine: &Engine, request: &Pending) -> bool {
        let used = self.context + self.decoding.len() as u64 + self.waiting_context;
        self.decoding.len() + self.waiting.len() < engine.max_batch
            && used + u64::from(request.context) <= engine.cache
    }

    pub fn take(&mut self, request: Pending, now: f64) {
        self.clock = self.clock.max(now);
        self.waiting_context += u64::from(request.context);
        self.waiting.push_back(request);
    }

    /// The requests of a replica that is stopped. Each has lost its cache.
    pub fn into_requests(self) -> impl Iterator<Item = Pending> {
        let waiting = self.waiting.into_iter().map(|request| Pending { cached: 0, ..request });
        self.decoding.into_iter().map(move |Reverse(request)| request.interrupted(self.steps)).chain(waiting)
    }

    /// Plays every step that begins before `time`.
    #[inline]
    pub fn run_until(&mut self, engine: &Engine, speed: f64, time: f64, answers: &mut [Answer]) {
        while self.clock < time && self.is_busy() {
            self.advance(engine, speed, time, answers);
        }
    }

    /// Plays one step. If that only decodes, it also plays the equal steps that follow and begin before `horizon`.
    pub fn advance(&mut self, engine: &Engine, speed: f64, horizon: f64, answers: &mut [Answer]) {
        let has_preempted = self.make_room(engine);
        if engine.role == Role::Decode && !has_preempted {
            self.take_in_prefilled(engine, answers);
        }
        let decodes = self.decoding.len() as u64;
        let mut batch = Batch { decodes: decodes as f64, context: self.context as f64, ..Batch::default() };
        let prefilled = if has_preempted { 0 } else { self.add_prefills(engine, &mut batch) };
        if batch.decodes + batch.prefill_tokens == 0.0 {
            return;
        }
        let first = engine.costs.of(&batch) / speed;
        // Each step is longer than the one before, since every context has grown by a token.
        let growth = engine.costs.per_context_token * batch.decodes / speed;
        let is_alone = batch.prefill_tokens > 0.0 || has_preempted;
        let count = if is_alone { 1 } else { self.equal_steps(engine, first, growth, horizon) };
        let later = (count - 1) as f64;
        self.step_began = self.clock + later * (first + growth * (later - 1.0) / 2.0);
        self.clock = self.step_began + first + growth * later;
        self.steps += count;
        self.context += count * decodes;
        while let Some(&Reverse(request)) = self.decoding.peek().filter(|it| it.0.last_step <= self.steps) {
            self.decoding.pop();
            self.context -= u64::from(request.final_context);
            answers[request.index as usize].last = self.clock;
        }
        (0..prefilled).for_each(|_| self.begin_decoding(answers));
    }

    fn partly_cached(&self) -> u64 {
        self.waiting.front().filter(|it| it.cached < it.context).map_or(0, |request| request.cached.into())
    }

    /// Preempts the newest requests until each decoding one has room for another token. Returns whether it had to.
    #[inline]
    fn make_room(&mut self, engine: &Engine) -> bool {
        let mut has_preempted = false;
        while self.context + self.decoding.len() as u64 + self.partly_cached() > engine.cache {
            has_preempted = true;
            if self.partly_cached() > 0 {
                self.waiting[0].cached = 0;
            } else if let Some(&Reverse(newest)) = self.decoding.iter().max_by_key(|request| request.0.index)
            {
                self.decoding.retain(|request| request.0 != newest);
                let request = newest.interrupted(self.steps);
                self.context -= u64::from(request.context - 1);
                self.waiting_context += u64::from(request.context);
                self.waiting.push_front(request);
            }
        }
        has_preempted
    }

    /// Lets requests whose cache has been sent here join the batch.
    fn take_in_prefilled(&mut self, engine: &Engine, answers: &mut [Answer]) {
        while let Some(request) = self.waiting.front().filter(|request| request.cached == request.context)
            && self.context + (self.decoding.len() as u64 + 1) + u64::from(request.context) <= engine.cache
        {
            self.begin_decoding(answers);
        }
    }

    /// Fills the step's budget with chunks of prompts, and returns how many prompts that completes.
    #[inline]
    fn add_prefills(&mut self, engine: &Engine, batch: &mut Batch) -> usize {
        let mut budget = engine.max_batch_tokens - self.decoding.len() as u32;
        let mut used = self.context + self.decoding.len() as u64;
        let mut completed = 0;
        for request in &mut self.waiting {
            used += u64::from(request.context);
            let chunk = budget.min(request.context - request.cached);
            if chunk == 0 || used > engine.cache {
                break;
            }
            batch.prefill_tokens += f64::from(chunk);
            batch.prefill_pairs += f64::from(chunk) * (f64::from(request.cached) + f64::from(chunk) / 2.0);
            budget -= chunk;
            request.cached += chunk;
            completed += usize::from(request.cached == request.context);
        }
        completed
    }

    /// How many steps only decode: until a request is done, the cache is full, or `horizon` has passed.
    #[inline]
    fn equal_steps(&self, engine: &Engine, first: f64, growth: f64, horizon: f64) -> u64 {
        let to_next_end = self.decoding.peek().map_or(1, |request| request.0.last_step - self.steps);
        let (decodes, free) =
            (self.decoding.len() as u64, engine.cache - self.context - self.partly_cached());
        let most = if to_next_end * decodes <= free { to_next_end } else { free / decodes };
        let (time, linear) = (horizon - self.clock, first - growth / 2.0);
        if time >= most as f64 * (linear + growth * most as f64 / 2.0) {
            return most;
        }
        // The root of a quadratic, in the form that is stable where the growth is small.
        let to_horizon = 2.0 * time / (linear + (linear * linear + 2.0 * growth * time).sqrt());
        (to_horizon as u64 + 1).min(most)
    }

    /// Gives the first waiting request, whose context is in the cache, its next token.
    fn begin_decoding(&mut self, answers: &mut [Answer]) {
        let Some(Pending { index, context, left, .. }) = self.waiting.pop_front() else { return };
        self.waiting_context -= u64::from(context);
        let answer = &mut answers[index as usize];
        answer.first = answer.first.min(self.clock);
        if left == 1 {
            answer.last = self.clock;
            return;
        }
        self.context += u64::from(context);
        let last_step = self.steps + u64::from(left - 1);
        self.decoding.push(Reverse(Decoding { last_step, index, final_context: context + left - 1 }));
    }
}

impl Decoding {
    /// The request once it has lost its cache. The tokens that it has made are then a part of its prompt.
    fn interrupted(self, steps: u64) -> Pending {
        let left = (self.last_step - steps) as u32;
        Pending { index: self.index, context: self.final_context - left + 1, cached: 0, left }
    }
}
