//! The event queue and the random streams. Nothing here knows of clusters.

mod agenda;
mod stream;
mod timers;

pub(crate) use agenda::Agenda;
pub(crate) use stream::Stream;
pub(crate) use timers::Timers;
