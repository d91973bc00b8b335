//! Plays requests through a pool of replicas, whose number, engines and speeds may change.
//!
//! The router goes round the replicas in turn, and passes over those that are full. While all are, requests wait in one
//! queue.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::replica::{Engine, Pending, Replica, Role};
use super::{Answer, TokenRequest};

/// The replicas that serve from some time on.
pub(super) struct Lineup<'a> {
    /// The engine and the speed of each. All engines have one role.
    pub replicas: Vec<(&'a Engine, f64)>,
    /// How many replicas have been evicted by then.
    pub evictions: u32,
}

struct Member<'a> {
    replica: Replica,
    engine: &'a Engine,
    /// The last speed above 0 that it had.
    speed: f64,
    is_stalled: bool,
}

struct Pool<'a> {
    role: Role,
    requests: &'a [TokenRequest],
    answers: Vec<Answer>,
    timeout: f64,
    members: Vec<Member<'a>>,
    now: f64,
    /// The first request that no replica has had.
    head: usize,
    /// The requests of evicted replicas, which go first.
    retries: VecDeque<Pending>,
    /// The replica whose turn it is.
    turn: usize,
}

/// Answers requests, which must be in order of time. Each lineup holds from its time on, and the last one for good.
pub(super) fn play<'a>(
    requests: &'a [TokenRequest],
    lineups: impl Iterator<Item = (f64, Lineup<'a>)>,
    timeout: f64,
) -> Vec<Answer> {
    let mut pool = Pool {
        role: Role::Whole,
        requests,
        answers: vec![Answer::NONE; requests.len()],
        timeout,
        members: Vec::new(),
        now: 0.0,
        head: 0,
        retries: VecDeque::new(),
        turn: 0,
    };
    let (mut lineups, mut evictions, mut delay) = (lineups.peekable(), 0, 0.0);
    while let Some((start, lineup)) = lineups.next() {
        let end = lineups.peek().map_or(f64::INFINITY, |&(next, _)| next);
        if let Some((engine, _)) = lineup.replicas.first() {
            (pool.role, delay) = (engine.role, engine.costs.per_request);
        }
        pool.now = start;
        pool.change_to(
            &lineup.replicas,
            lineup.evictions - std::mem::replace(&mut evictions, lineup.evictions),
        );
        if pool.members.iter().any(|member| !member.is_stalled) {
            pool.serve_until(end);
        }
    }
    if pool.role != Role::Decode && delay > 0.0 {
        for Answer { first, last } in &mut pool.answers {
            (*first, *last) = (*first + delay, *last + delay);
        }
    }
    pool.answers
}

/// Answers requests on so many replicas, which all stay at full speed.
pub(super) fn play_on(engine: &Engine, requests: &[TokenRequest], replicas: u32) -> Vec<Answer> {
    let lineup = Lineup { replicas: vec![(engine, 1.0); replicas as usize], evictions: 0 };
    play(requests, [(0.0, lineup)].into_iter(), f64::INFINITY)
}

impl Member<'_> {
    #[inline]
    fn run_until(&mut self, time: f64, answers: &mut [Answer]) {
        if !self.is_stalled {
            self.replica.run_until(self.engine, self.speed, time, answers);
        }
    }
}

impl<'a> Pool<'a> {
    /// Keeps each replica that the new lineup has a place for. An evicted one hands its requests to the others, and one that
    /// is scaled away first finishes them.
    fn change_to(&mut self, lineup: &[(&'a Engine, f64)], evictions: u32) {
        let mut others = VecDeque::from(std::mem::take(&mut self.members));
        for &(engine, speed) in lineup {
            let place = others.iter().position(|member| std::ptr::eq(member.engine, engine));
            let mut member = place.and_then(|place| others.remove(place)).unwrap_or_else(|| Member {
                replica: Replica::default(),
                engine,
                speed: 1.0,
                is_stalled: false,
            });
            (member.speed, member.is_stalled) =
                if speed > 0.0 { (speed, false) } else { (member.speed, true) };
            self.members.push(member);
        }
        // An evicted replica that has been replaced at once is among those that stay.
        let leaving = others.iter_mut().rev().chain(self.members.iter_mut().rev());
        for member in leaving.take(evictions as usize) {
            self.retries.extend(std::mem::take(&mut member.replica).into_requests());
        }
        self.retries.make_contiguous().sort_by_key(|request| request.index);
        for Member { mut replica, engine, speed, .. } in others {
            replica.run_until(engine, speed, f64::INFINITY, &mut self.answers);
        }
        for member in &mut self.members {
            member.replica.clock = member.replica.clock.max(self.now);
        }
    }

    /// The first request in the queue, which may be yet to arrive, and the time at which it joins.
    #[inline]
    fn next(&self) -> Option<(f64, Pending)> {
        if let Some(&retry) = self.retries.front() {
            return Some((self.now, retry));
        }
        let &TokenRequest { time, input, output } = self.requests.get(self.head)?;
        let role = self.role;
        let (cached, left) =
            (if role == Role::Decode { input } else { 0 }, if role == Role::Prefill { 1 } else { output });
        Some((time, Pending { index: self.head as u32, context: input, cached, left }))
    }

    /// Takes the first request off the queue, and gives it to a replica unless it has timed out.
    #[inline]
    fn hand_over(&mut self, replica: usize, request: Pending) {
        if self.retries.pop_front().is_none() {
            self.head += 1;
        }
        let index = request.index as usize;
        if self.now - self.requests[index].time <= self.timeout || self.answers[index].first.is_finite() {
            self.members[replica].replica.take(request, self.now);
        }
    }

    fn serve_until(&mut self, end: f64) {
        while let Some((time, request)) = self.next().filter(|&(time, _)| time.max(self.now) < end) {
            self.now = self.now.max(time);
            match self.next_with_room(&request) {
                Some(replica) => self.hand_over(replica, request),
                None => self.work_off_queue(end),
            }
        }
        for member in &mut self.members {
            member.run_until(end, &mut self.answers);
        }
    }

    /// The next replica in turn that could take a request now.
    #[inline]
    fn next_with_room(&mut self, request: &Pending) -> Option<usize> {
        for _ in 0..self.members.len() {
            self.turn = if self.turn + 1 < self.members.len() { self.turn + 1 } else { 0 };
            self.members[self.turn].run_until(self.now, &mut self.answers);
            let Member { replica, engine, is_stalled, .. } = &self.members[self.turn];
            // One that has been played ahead was full until then.
            if !is_stalled && replica.step_began <= self.now && replica.has_room(engine, request) {
                return Some(self.turn);
            }
        }
        None
    }

    /// Plays the replicas in order of time, each taking from the queue as it gets room, until the queue is empty.
    fn work_off_queue(&mut self, end: f64) {
        // No time is negative, so its bits sort as it does.
        let entry = |index: usize, replica: &Replica| Reverse((replica.clock.to_bits(), index));
        let working = self.members.iter().enumerate().filter(|(_, member)| !member.is_stalled);
        let mut earliest = BinaryHeap::from_iter(working.map(|(index, it)| entry(index, &it.replica)));
        while let Some(Reverse((_, index))) = earliest.pop() {
            let Member { engine, speed, ref replica, .. } = self.members[index];
            self.now = self.now.max(replica.clock);
            if self.now >= end {
                return;
            }
            loop {
                match self.next().filter(|&(time, _)| time <= self.now) {
                    Some((_, request)) if self.members[index].replica.has_room(engine, &request) => {
                        self.hand_over(index, request)
                    }
                    Some(_) => break,
                    None => return,
                }
            }
            let replica = &mut self.members[index].replica;
            replica.advance(engine, speed, end, &mut self.answers);
            earliest.push(entry(index, replica));
        }
    }
}
