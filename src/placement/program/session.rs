//! A running program, as the placement policy of one run.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Program;
use super::messages::{self, Choice, Greeting, JobDescription, Ranks};
use super::pipe::Pipe;
use super::view::{self, View};
use crate::base::error::{Error, Result};
use crate::cluster::Placement;
use crate::placement::{Event, FreeResources, Offer, Policy, PolicyContext};

pub(super) struct Session {
    pipe: Pipe,
    greeting: Greeting,
    view: View,
    /// The events that will be sent with the next question.
    events: Vec<Value>,
    /// What has changed in what is free, for the next `rank` question.
    free: Option<Value>,
    /// The error behind the last declined job, kept for `Policy::failure`.
    failure: Option<Error>,
}

impl Session {
    pub fn start(program: &Program, context: &PolicyContext<'_>) -> Result<Self> {
        let mut session = Self {
            pipe: Pipe::start(program)?,
            greeting: Greeting::default(),
            view: View::new(context.hardware().0),
            events: Vec::new(),
            free: None,
            failure: None,
        };
        session.greeting =
            session.ask(messages::start(context.hardware().0, context.seed(), context.options()?))?;
        Ok(session)
    }

    fn ask<T: DeserializeOwned>(&mut self, mut question: Value) -> Result<T> {
        question["events"] = std::mem::take(&mut self.events).into();
        self.pipe.ask(question)
    }

    fn try_to_place(&mut self, offer: &Offer<'_>) -> Result<Option<Placement>> {
        let rooms = view::rooms(offer);
        let question = json!({
            "type": "place",
            "now": offer.now().as_secs_f64(),
            "job": JobDescription::of_offer(offer),
            "free": self.view.free.changes(offer.free()),
            "rooms": self.view.rooms(offer, &rooms),
        });
        let choice: Choice = self.ask(question)?;
        choice
            .into_placement(offer, &rooms)
            .map_err(|why| self.pipe.process.fail(&messages::misplaced(offer, why)))
    }
}

impl Policy for Session {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        self.try_to_place(offer).unwrap_or_else(|error| {
            self.failure = Some(error);
            None
        })
    }

    fn observe(&mut self, event: &Event<'_>) {
        if self.greeting.observes || self.greeting.ranks {
            self.events.push(messages::event(event));
        }
    }

    fn treats_equals_alike(&self) -> bool {
        self.greeting.treats_equals_alike
    }

    fn ranks(&self) -> bool {
        self.greeting.ranks
    }

    fn before_rank(&mut self, free: FreeResources<'_>) {
        self.free = self.greeting.ranks_by_free.then(|| json!(self.view.free.changes(free)));
    }

    fn rank(&mut self, now: Duration) -> Result<Vec<(usize, f64)>> {
        let mut question = json!({ "type": "rank", "now": now.as_secs_f64() });
        if let Some(free) = self.free.take() {
            question["free"] = free;
        }
        self.ask(question).map(|Ranks { ranks }| ranks)
    }

    fn failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    fn finish(&mut self) -> Result<()> {
        self.pipe.process.finish(&json!({ "type": "end", "events": std::mem::take(&mut self.events) }))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
