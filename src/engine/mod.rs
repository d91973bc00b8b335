//! The event queue and the random streams. Nothing here knows of clusters.

mod agenda;
mod stream;

pub(crate) use agenda::Agenda;
pub(crate) use stream::Stream;
