//! Writes `report.html`: one self-contained file with its text, its data and Plotly, which draws its charts.
//!
//! Each command has a module here whose function `build` makes its `Page`. Text must reach the page only through
//! `html!`, and a chart only through `chart::text`, because those two escape it.

mod chart;
pub(crate) mod compare;
mod components;
pub(crate) mod failover;
pub(crate) mod orders;
mod origin;
pub(crate) mod plan;
pub(crate) mod remedies;
pub(crate) mod run;
mod scale;
pub(crate) mod sweep;

use std::io::{self, Write};
use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub(crate) use origin::Origin;

use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::base::wording::listed;

pub(crate) const FILE: &str = "report.html";
/// Makes the browser refuse any network request from the page.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:";

/// The contents of one report.
pub(crate) struct Page {
    /// The question that the report answers, which is its heading.
    question: &'static str,
    /// The answer in a few sentences, the most important first.
    findings: Vec<String>,
    warnings: Vec<Warning>,
    sections: Vec<Section>,
    /// The seeds of the runs that the report is based on.
    seeds: Vec<u64>,
}

/// A part of a page, with an entry in its navigation bar.
struct Section {
    /// The section's HTML id.
    id: &'static str,
    title: &'static str,
    body: Markup,
}

impl Page {
    /// Writes the page as `report.html` in `folder`.
    pub fn save(&self, origin: &Origin, folder: &Path) -> Result<()> {
        super::write_over(&folder.join(FILE), |file| self.write(origin, file))
    }

    pub fn write(&self, origin: &Origin, file: &mut dyn Write) -> io::Result<()> {
        let subject = listed(origin.scenarios.iter().map(|(name, _)| name));
        let reproduction = origin.section(&self.seeds);
        let sections = Vec::from_iter(self.sections.iter().chain([&reproduction]));
        // The second of the crate's scripts is MathJax, which would typeset a name that has dollar signs.
        let scripts = plotly::Plot::offline_js_sources();
        let plotly = scripts.split_inclusive("</script>").next().unwrap_or_default();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    link rel="icon" href="data:,";
                    title { (subject) ": " (self.question) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        p.subject { "rackwise · " (subject) }
                        h1 { (self.question) }
                        div.opening {
                            div #findings { @for finding in &self.findings { p { (finding) } } }
                            @if !self.warnings.is_empty() {
                                aside #warnings { h2 { "Warnings" } (components::list(self.warnings.iter().map(|warning| &warning.message))) }
                            }
                        }
                        nav { @for it in &sections { a href={ "#" (it.id) } { (it.title) } } }
                        noscript { p { "The charts need JavaScript, which is turned off here." } }
                    }
                    main { @for it in &sections { section #(it.id) { h2 { (it.title) } (it.body) } } }
                    (PreEscaped(plotly))
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        file.write_all(page.0.as_bytes())
    }
}
