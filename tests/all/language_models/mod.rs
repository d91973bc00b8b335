//! Training and serving of language models, against the manual's equations and an engine that goes token by token.

mod calibration;
mod checkpoints;
mod engine;
mod serving;
mod slow_gpus;
mod training;
