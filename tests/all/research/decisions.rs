//! Suspending and reallocating, and what a scheduler sees, through the public API.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rackwise::{Allotment, Cycle, Decision, Error, JobId, Progress, Recording, Scheduler};

use crate::harness::*;

type Act = fn(&mut Cycle<'_>, JobId) -> Result<Decision, Error>;

/// Starts the one job whenever it waits, and acts on it at set times. It notes the job's progress before each act.
struct Script {
    acts: Vec<(u64, Act)>,
    seen: Arc<Mutex<Vec<Progress>>>,
}

impl Scheduler for Script {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision, Error> {
        if let Some(job) = cycle.cluster().waiting().first().map(|job| job.id()) {
            return Ok(Decision::Start { assignment: cycle.propose(job)?.unwrap(), preempt: vec![] });
        }
        let running = cycle.cluster().running().next().map(|held| held.job().id());
        let (Some(&(at, act)), Some(job)) = (self.acts.first(), running) else { return Ok(Decision::Done) };
        if cycle.cluster().now().as_secs() < at {
            return Ok(Decision::DoneUntil(Duration::from_secs(at)));
        }
        assert_eq!(cycle.duration(job), None);
        self.acts.remove(0);
        self.seen.lock().unwrap().push(cycle.progress(job));
        act(cycle, job)
    }
}

fn play(toml: &str, acts: &[(u64, Act)]) -> Result<(Recording, Vec<Progress>), Error> {
    let (acts, seen) = (acts.to_vec(), Arc::new(Mutex::new(Vec::new())));
    let shared = seen.clone();
    let recording = simulation(toml)
        .with_scheduler(move || Script { acts: acts.clone(), seen: shared.clone() })
        .record()?;
    Ok((recording, seen.lock().unwrap().clone()))
}

fn suspend(_: &mut Cycle<'_>, job: JobId) -> Result<Decision, Error> {
    Ok(Decision::Suspend { job, cost: Duration::from_secs(30) })
}

fn reallocate(cycle: &mut Cycle<'_>, job: JobId, allotment: Allotment<'_>) -> Result<Decision, Error> {
    let to = cycle.propose_with(job, allotment)?.unwrap().placement().clone();
    Ok(Decision::Reallocate { job, to, cost: Duration::from_secs(30) })
}

#[test]
fn a_suspension_adds_to_the_profiles_restart_and_one_in_a_restart_begins_it_again() {
    let toml = nodes(1, 8) + "profiles.p.restart = 20\njobs.a = { gpus = 2, duration = 1000, profile = 'p' }";
    let (recording, seen) = play(&toml, &[(100, suspend), (110, suspend)]).unwrap();
    assert_eq!(job(&recording, "a").end(), Some(1000.0 + 10.0 + 50.0));
    let Progress { attained, run_time, work_done, restart_left, .. } = seen[1];
    assert_eq!([attained, run_time, work_done, restart_left], [220.0, 110.0, 100.0, 40.0]);
}

#[test]
fn a_preemption_loses_only_the_work_since_the_last_suspension() {
    let preempt: Act = |_, job| Ok(Decision::Preempt(job));
    let (recording, _) =
        play(&(nodes(1, 8) + "jobs.a.duration = 1000"), &[(100, suspend), (330, preempt)]).unwrap();
    assert_eq!(job(&recording, "a").end(), Some(330.0 + 900.0));
    assert_near(recording.summary().gpu_hours.overhead.lost, 200.0 / 3600.0, 1e-12);
}

#[test]
fn a_job_keeps_its_work_across_models_and_sizes() {
    let toml = r#"
        nodes.slow = { count = 1, gpu = "V100", gpus = 8 }
        nodes.fast = { count = 1, gpu = "H100", gpus = 8 }
        profiles.p = { speed.H100 = 4, scaling = 0.5 }
        jobs.a = { gpus = 1, max_gpus = 4, duration = 1300, profile = "p" }
    "#;
    let faster: Act = |cycle, job| reallocate(cycle, job, Allotment { gpus: None, model: Some("H100") });
    let larger: Act = |cycle, job| reallocate(cycle, job, Allotment { gpus: Some(4), model: Some("H100") });
    // It does 100 s at speed 1, 400 at 4 and 800 at 8, with two pauses between.
    let (recording, seen) = play(toml, &[(100, faster), (230, larger)]).unwrap();
    assert_eq!((job(&recording, "a").end(), seen[1].work_done, seen[1].speed), (Some(360.0), 500.0, 4.0));
    let summary = recording.summary();
    assert_eq!(summary.evictions, 0);
    assert_near(summary.gpu_hours.overhead.restart, (30.0 + 4.0 * 30.0) / 3600.0, 1e-12);
    assert_near(summary.work, 1300.0 / 3600.0, 1e-12);
}

#[test]
fn a_size_or_a_model_that_a_job_may_not_have_is_an_error() {
    let fault = |keys: &str, act: Act| {
        play(&format!("{}jobs.a = {{ duration = 900, {keys} }}", nodes(1, 8)), &[(9, act)])
            .err()
            .unwrap()
            .to_string()
    };
    let five: Act = |cycle, job| reallocate(cycle, job, Allotment { gpus: Some(5), model: None });
    assert_has(&fault("max_gpus = 4", five), &["at 9 s", "job \"a\"", "outside its min_gpus and max_gpus"]);
    assert_has(&fault("gpus = 4", five), &["only one size"]);
    let absent: Act = |cycle, job| reallocate(cycle, job, Allotment { gpus: None, model: Some("T4") });
    assert_has(&fault("gpus = 4", absent), &["no node has the GPU model \"T4\""]);
}
