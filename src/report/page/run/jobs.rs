//! The section "Find a job". The page holds a line for each job, compressed, and `job_search.js` searches those.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use maud::{PreEscaped, html};

use crate::base::wording::{counted, grouped};
use crate::report::job_search::{ALIGNMENT, COLUMNS, cells, longest_in_queue};
use crate::report::page::Section;
use crate::report::page::components::{table, with_header};
use crate::study::Recording;

/// The most jobs that the page holds, and about the most bytes that they may take, compressed.
const MAX_JOBS: usize = 100_000;
const MAX_BYTES: usize = 2_500_000;

/// Returns `None` for a run without jobs.
pub(super) fn section(recording: &Recording) -> Option<Section> {
    let (jobs, all) = longest_in_queue(recording, MAX_JOBS + 1, |_| true);
    let (mut lines, mut count) = (GzEncoder::new(Vec::new(), Compression::fast()), 0);
    for batch in jobs[..jobs.len().min(MAX_JOBS)].chunks(500) {
        if lines.get_ref().len() < MAX_BYTES {
            let text = String::from_iter(batch.iter().map(|&job| cells(recording, job).join("\t") + "\n"));
            lines.write_all(text.as_bytes()).ok()?;
            count += batch.len();
        }
    }
    let scope = match jobs.get(count) {
        None => format!("Search all {}, including those of the warm-up.", counted(all, "job")),
        Some(&next) => format!(
            "This page holds the {} of {} that were longest in the queue. None of the others was there for more than {}, \
             and jobs.csv has them all.",
            grouped(count as u64),
            counted(all, "job"),
            recording.job(next).time_in_queue().unwrap_or_default()
        ),
    };
    let body = html! {
        p { (scope) }
        label { "Job or tenant " input type="search" autocomplete="off"; }
        p.note role="status" {}
        (table(&with_header(&COLUMNS, []), ALIGNMENT))
        script type="application/gzip" { (PreEscaped(BASE64_STANDARD.encode(lines.finish().ok()?))) }
    };
    (all > 0).then_some(Section { id: "jobs", title: "Find a job", body })
}
