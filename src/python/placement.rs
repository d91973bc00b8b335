//! A placement policy in Python. An offer comes for each job, so its objects are made here, and not from messages.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use pythonize::{depythonize, pythonize};
use serde_json::{Value, json};

use super::session::Session;
use crate::base::error::{Error, Result};
use crate::cluster::Placement;
use crate::placement::program::messages::{self, Choice, Greeting, JobDescription, Ranks};
use crate::placement::program::view::{self, FreeChanges, OfferedRoom, ShownFree};
use crate::placement::{self, Event, FreeResources, Offer, Policy, PolicyContext};

pub(super) struct PythonPolicy {
    session: Session,
    objects: Objects,
    greeting: Greeting,
    /// The built-in `best-fit`, if the policy has not overridden `place`.
    default: Option<Box<dyn Policy>>,
    shown: ShownFree,
    /// The events that the policy has yet to hear.
    events: Vec<Value>,
    failure: Option<Error>,
}

/// What `Session.objects` returns.
#[derive(FromPyObject)]
struct Objects {
    nodes: Vec<Py<PyAny>>,
    domains: Vec<Py<PyAny>>,
    supplies: Vec<Py<PyAny>>,
    /// The policy's method, unless it is the default.
    place: Option<Py<PyAny>>,
    /// The classes.
    job: Py<PyAny>,
    room: Py<PyAny>,
    offer: Py<PyAny>,
    fill: Py<PyAny>,
}

impl PythonPolicy {
    pub fn start(session: Session, context: &PolicyContext<'_>) -> Result<Self> {
        let cluster = context.hardware().0;
        let greeting = session.ask(&messages::start(cluster, context.seed(), context.options()?))?;
        let objects = Objects::of(&session)?;
        let best_fit = || placement::built_in("best-fit", &[])?(context);
        let default = objects.place.is_none().then(best_fit).transpose()?;
        Ok(Self {
            session,
            objects,
            greeting,
            default,
            shown: ShownFree::new(cluster),
            events: Vec::new(),
            failure: None,
        })
    }

    fn ask<T: serde::de::DeserializeOwned>(&mut self, mut question: Value) -> Result<T> {
        question["events"] = std::mem::take(&mut self.events).into();
        self.session.ask(&question)
    }

    fn try_to_place(&mut self, offer: &Offer<'_>) -> Result<Option<Placement>> {
        let changes = self.shown.changes(offer.free());
        let mut rooms = view::rooms(offer);
        rooms.sort_by_key(|offered| (offered.room.domain(), offered.id));
        let events = std::mem::take(&mut self.events);
        let choice = self.session.call(|session| {
            self.objects.show(session.py(), changes)?;
            if !events.is_empty() {
                session.call_method1(intern!(session.py(), "hear"), (pythonize(session.py(), &events)?,))?;
            }
            self.objects.place(session, offer, &rooms)
        })?;
        choice
            .into_placement(offer, &rooms)
            .map_err(|why| self.session.fault(&messages::misplaced(offer, why)))
    }
}

impl Objects {
    fn of(session: &Session) -> Result<Self> {
        session.call(|session| session.call_method0("objects")?.extract())
    }

    fn show(&self, py: Python<'_>, FreeChanges { nodes, domains, supplies }: FreeChanges) -> PyResult<()> {
        for (index, gpus, cpus, memory) in nodes {
            let node = self.nodes[index].bind(py);
            node.setattr(intern!(py, "free"), gpus)?;
            node.setattr(intern!(py, "free_cpus"), cpus)?;
            node.setattr(intern!(py, "free_memory"), memory)?;
        }
        for (index, gpus) in domains {
            self.domains[index].setattr(py, intern!(py, "free"), gpus)?;
        }
        supplies
            .into_iter()
            .try_for_each(|(index, watts)| self.supplies[index].setattr(py, intern!(py, "headroom"), watts))
    }

    fn place(
        &self,
        session: &Bound<'_, PyAny>,
        offer: &Offer<'_>,
        rooms: &[OfferedRoom<'_>],
    ) -> PyResult<Choice> {
        let py = session.py();
        let offered = PyList::empty(py);
        for OfferedRoom { id, room } in rooms {
            let nodes = PyList::new(py, Vec::from_iter(room.nodes().map(|node| &self.nodes[node.index()])))?;
            offered.append(self.room.call1(
                py,
                (id, &self.domains[room.domain().index()], room.free_gpus(), room.pods(), nodes),
            )?)?;
        }
        let job = self.job(py, JobDescription::of_offer(offer))?;
        let place = self.place.as_ref().expect("the default is not asked").bind(py);
        let answer = place.call1((self.offer.call1(py, (offer.now.seconds(), job, offered))?,))?;
        if !answer.is_exact_instance(self.fill.bind(py)) {
            return Ok(depythonize(&session.call_method1(intern!(py, "choice"), (answer,))?)?);
        }
        let preferred = answer.getattr(intern!(py, "_prefer"))?.try_iter()?;
        let prefer =
            preferred.map(|node| node?.getattr(intern!(py, "index"))?.extract()).collect::<PyResult<_>>()?;
        Ok(Choice {
            room: Some(answer.getattr(intern!(py, "_room"))?.extract()?),
            prefer: Some(prefer),
            ..Choice::default()
        })
    }

    /// The values are in the order of the fields of `rackwise.Job`.
    fn job(&self, py: Python<'_>, job: JobDescription<'_>) -> PyResult<Py<PyAny>> {
        let columns =
            if job.columns.is_empty() { PyDict::new(py).into_any() } else { pythonize(py, &job.columns)? };
        let values = [
            job.number.into_bound_py_any(py)?,
            job.id.into_bound_py_any(py)?,
            job.tenant.into_bound_py_any(py)?,
            job.priority.into_bound_py_any(py)?,
            job.submit.into_bound_py_any(py)?,
            job.time_limit.into_bound_py_any(py)?,
            job.gpus.into_bound_py_any(py)?,
            job.nodes.into_bound_py_any(py)?,
            job.cpus.into_bound_py_any(py)?,
            job.memory.into_bound_py_any(py)?,
            job.within.into_bound_py_any(py)?,
            job.prefer.into_bound_py_any(py)?,
            job.segment.into_bound_py_any(py)?,
            job.profile.into_bound_py_any(py)?,
            job.user.into_bound_py_any(py)?,
            columns,
        ];
        self.job.call1(py, PyTuple::new(py, values)?)
    }
}

impl Policy for PythonPolicy {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        if let Some(default) = &mut self.default {
            return default.place(offer);
        }
        self.try_to_place(offer).map_err(|error| self.failure = Some(error)).ok().flatten()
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
        let changes = self.shown.changes(free);
        self.failure = self.session.call(|session| self.objects.show(session.py(), changes)).err();
    }

    fn rank(&mut self, now: Duration) -> Result<Vec<(usize, f64)>> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.ask(json!({ "type": "rank", "now": now.as_secs_f64() })).map(|Ranks { ranks }| ranks)
    }

    fn failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        let session = self.session.copy()?;
        Some(Box::new(Self {
            objects: Objects::of(&session).ok()?,
            session,
            greeting: self.greeting,
            default: self.default.as_ref().and_then(|default| default.fork()),
            shown: self.shown.clone(),
            events: self.events.clone(),
            failure: None,
        }))
    }

    fn finish(&mut self) -> Result<()> {
        self.ask(json!({ "type": "end" }))
    }
}
