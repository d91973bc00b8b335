//! The program and the library, from outside. They are one test binary, so that it links once.

mod catalogue;
mod commands;
mod errors;
mod failover;
mod faults;
mod forecast;
mod formats;
mod harness;
mod imitations;
mod import;
mod interruptions;
mod kubernetes;
mod language_models;
mod logs;
mod manual;
mod measures;
mod model;
#[cfg(unix)]
mod outputs;
mod physics;
mod planning;
mod policies;
#[cfg(unix)]
mod programs;
mod questions;
mod relocation;
mod replay;
mod reports;
mod research;
mod reservations;
mod rules;
mod runs;
mod sacct;
mod scenarios;
mod schedulers;
mod scheduling;
mod service_levels;
mod sharing;
mod slurm;
#[cfg(unix)]
mod snapshot_command;
#[cfg(unix)]
mod snapshot_kubernetes;
mod snapshots;
mod stepper;
mod studies;
mod traces;
mod useful_work;
mod window;
mod workloads;
