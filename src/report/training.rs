//! Sentences and a table on the jobs that train a language model.

use super::phrases::{large_count, percent, precise_duration};
use crate::base::wording::{counted, printable};
use crate::measure::{JobTraining, TrainingFigures};

/// Gives the MFU and the ETTR of all such jobs, or of the only one.
pub(super) fn sentence(figures: &TrainingFigures) -> String {
    match figures.by_job.first_key_value() {
        Some((id, job)) if figures.jobs == 1 => format!("The job {} {}", printable(id), of_job(job)),
        _ => format!(
            "{} trained on {} tokens, with an MFU of {} and an effective training time ratio (ETTR) of {}.",
            counted(figures.jobs, "job"),
            large_count(figures.tokens),
            percent(figures.mfu),
            percent(figures.ettr)
        ),
    }
}

/// What one job achieved, as the rest of a sentence that begins with the job.
pub(super) fn of_job(job: &JobTraining) -> String {
    if job.tokens == 0.0 {
        return "kept no training step, so its effective training time ratio (ETTR) was 0.".to_owned();
    }
    format!(
        "trained on {} tokens at {} a step, with an MFU of {} and an effective training time ratio (ETTR) of {}.",
        large_count(job.tokens),
        precise_duration(job.step_time),
        percent(job.mfu),
        percent(job.ettr)
    )
}

/// A header, and a row for each job that the summary lists.
pub(super) fn rows(figures: &TrainingFigures) -> Vec<Vec<String>> {
    let rows = figures.by_job.iter().map(|(id, job)| {
        vec![
            id.clone(),
            large_count(job.tokens),
            precise_duration(job.step_time),
            percent(job.mfu),
            percent(job.ettr),
        ]
    });
    std::iter::once(["Job", "Tokens", "Step time", "MFU", "ETTR"].map(str::to_owned).to_vec())
        .chain(rows)
        .collect()
}
