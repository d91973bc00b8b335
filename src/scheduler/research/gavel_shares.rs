//! Gavel's linear program of max-min fairness.
//!
//! A job's *service* is its throughput, over the throughput that it would have on each GPU model for a time in proportion
//! to that model's GPUs, times its own GPUs. The least service is made as great as it can be, and then the next.

use microlp::{ComparisonOp, OptimizationDirection, Problem, Variable};

use crate::base::error::Error;

/// The solver's tolerance, as a share.
const TOLERANCE: f64 = 1e-6;
/// A class is settled if its service cannot rise by this share.
const STEP: f64 = 1e-2;
/// A share of time below this comes from the tolerance, and is none.
const NO_SHARE: f64 = 1e-5;

/// Jobs that are alike.
#[derive(Clone, PartialEq)]
pub(super) struct Class {
    pub jobs: f64,
    /// Of each job.
    pub gpus: f64,
    /// Indexed by GPU model.
    pub speeds: Vec<f64>,
}

/// For each class and GPU model, the share of its time that each job should run there. `gpus` are those of each model.
pub(super) fn time_shares(classes: &[Class], gpus: &[f64]) -> Result<Vec<Vec<f64>>, Error> {
    // Indexed by class and model: the service of running there all the time.
    let rates = Vec::from_iter(classes.iter().map(|class| {
        let usable = Vec::from_iter(
            class.speeds.iter().zip(gpus).map(|(&speed, &all)| if all >= class.gpus { speed } else { 0.0 }),
        );
        let mean =
            usable.iter().zip(gpus).map(|(speed, all)| speed * all).sum::<f64>() / gpus.iter().sum::<f64>();
        Vec::from_iter(usable.iter().map(|&speed| if speed > 0.0 { speed / mean * class.gpus } else { 0.0 }))
    }));
    let most = Vec::from_iter(rates.iter().map(|rates| rates.iter().copied().fold(0.0, f64::max)));
    // The service of each class that is settled. A class is, once it has all that it can use or can get.
    let mut floors = Vec::from_iter(most.iter().map(|&most| (most == 0.0).then_some(0.0)));
    while floors.contains(&None) {
        let level = solve(classes, gpus, &rates, &floors, Goal::Level)?.gains[0];
        let open = Vec::from_iter((0..classes.len()).filter(|&class| floors[class].is_none()));
        let mut settled =
            Vec::from_iter(open.iter().copied().filter(|&class| most[class] <= level * (1.0 + TOLERANCE)));
        if settled.is_empty() && gpus.len() > 1 {
            let gains = solve(classes, gpus, &rates, &floors, Goal::Above(level))?.gains;
            settled.extend(
                open.iter()
                    .zip(gains)
                    .filter(|&(_, gain)| gain < level * STEP / 2.0)
                    .map(|(&class, _)| class),
            );
        }
        for class in if settled.is_empty() { open } else { settled } {
            floors[class] = Some(level.min(most[class]) * (1.0 - TOLERANCE));
        }
    }
    solve(classes, gpus, &rates, &floors, Goal::Total).map(|solution| solution.shares)
}

/// What is made as great as it can be, while each class that has a floor keeps that.
#[derive(Clone, Copy)]
enum Goal {
    /// The service that all classes without a floor have.
    Level,
    /// How far each class without a floor gets above this level, up to a `STEP`. One that gains nothing is held back by
    /// the GPU models that it can use.
    Above(f64),
    /// The service of all jobs together.
    Total,
}

struct Solution {
    /// The level, or else the gain of each class without a floor.
    gains: Vec<f64>,
    shares: Vec<Vec<f64>>,
}

fn solve(
    classes: &[Class],
    gpus: &[f64],
    rates: &[Vec<f64>],
    floors: &[Option<f64>],
    goal: Goal,
) -> Result<Solution, Error> {
    let mut problem = Problem::new(OptimizationDirection::Maximize);
    let mut gains =
        Vec::from_iter(matches!(goal, Goal::Level).then(|| problem.add_var(1.0, (0.0, f64::INFINITY))));
    let mut shares = Vec::<Vec<Variable>>::new();
    for ((class, rates), floor) in classes.iter().zip(rates).zip(floors) {
        let weight = if matches!(goal, Goal::Total) { class.jobs } else { 0.0 };
        let own = Vec::from_iter(
            rates.iter().map(|&rate| problem.add_var(weight * rate, (0.0, (rate > 0.0).into()))),
        );
        problem.add_constraint(own.iter().map(|&share| (share, 1.0)), ComparisonOp::Le, 1.0);
        let least = match (floor, goal) {
            (None, Goal::Above(level)) => {
                gains.push(problem.add_var(1.0, (0.0, level * STEP)));
                level * (1.0 - TOLERANCE)
            }
            _ => floor.unwrap_or(0.0),
        };
        let gain = gains.last().filter(|_| floor.is_none()).map(|&gain| (gain, -1.0));
        problem.add_constraint(
            own.iter().copied().zip(rates.iter().copied()).chain(gain),
            ComparisonOp::Ge,
            least,
        );
        shares.push(own);
    }
    for (model, &all) in gpus.iter().enumerate().filter(|_| !classes.is_empty()) {
        let held = classes.iter().zip(&shares).map(|(class, own)| (own[model], class.jobs * class.gpus));
        problem.add_constraint(held, ComparisonOp::Le, all);
    }
    let failed = |cause: String| Error::new(format!("gavel's linear program could not be solved: {cause}"));
    let outcome = problem.solve().map_err(|cause| failed(cause.to_string()))?;
    let solution = outcome.into_solution().map_err(|_| failed("the solver gave up".to_owned()))?;
    let value =
        |&share: &Variable| Some(solution.var_value(share)).filter(|&share| share > NO_SHARE).unwrap_or(0.0);
    Ok(Solution {
        gains: gains.iter().map(|&gain| solution.var_value(gain)).collect(),
        shares: shares.iter().map(|own| own.iter().map(value).collect()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_shares(classes: &[(f64, f64, &[f64])], gpus: &[f64], expected: &[&[f64]]) {
        let classes =
            classes.iter().map(|&(jobs, gpus, speeds)| Class { jobs, gpus, speeds: speeds.to_vec() });
        let shares = time_shares(&Vec::from_iter(classes), gpus).unwrap();
        let is_near = shares
            .concat()
            .iter()
            .zip(expected.concat())
            .all(|(found, wanted)| (found - wanted).abs() < 0.006);
        assert!(is_near, "{shares:?}");
    }

    #[test]
    fn on_one_model_all_jobs_get_the_same_gpu_time_unless_they_cannot_use_it() {
        // The two small jobs take 2 of the 8 GPUs, and the others have 2 each.
        assert_shares(
            &[(2.0, 1.0, &[1.0]), (2.0, 4.0, &[1.0]), (1.0, 8.0, &[1.0])],
            &[8.0],
            &[&[1.0], &[0.5], &[0.25]],
        );
    }

    #[test]
    fn jobs_that_crowd_one_model_leave_the_shares_of_another_fair() {
        // The three jobs on the first model have 4/3 GPUs each.
        let jobs: [(f64, f64, &[f64]); 3] =
            [(1.0, 4.0, &[1.0, 0.0]), (2.0, 2.0, &[1.0, 0.0]), (10.0, 1.0, &[0.0, 1.0])];
        assert_shares(&jobs, &[4.0, 1.0], &[&[0.333, 0.0], &[0.667, 0.0], &[0.0, 0.1]]);
    }

    /// The example of section 4.1 of the paper, with one V100 and one K80.
    #[test]
    fn the_fast_model_goes_to_the_jobs_that_gain_most_from_it() {
        let jobs: [(f64, f64, &[f64]); 3] =
            [(1.0, 1.0, &[40.0, 10.0]), (1.0, 1.0, &[12.0, 4.0]), (1.0, 1.0, &[100.0, 50.0])];
        assert_shares(&jobs, &[1.0, 1.0], &[&[0.45, 0.0], &[0.45, 0.09], &[0.09, 0.91]]);
    }
}
