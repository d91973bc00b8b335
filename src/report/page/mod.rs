//! Writes `report.html`: one self-contained file with its text, its data and Plotly, which draws its charts.
//!
//! Each command has a module here whose function `build` makes its `Page`. Text must reach the page only through
//! `html!`, and a chart only through `chart::text`, because those two escape it.

mod chart;
mod checks;
pub(crate) mod compare;
mod components;
pub(crate) mod failover;
pub(crate) mod orders;
mod origin;
pub(crate) mod plan;
pub(crate) mod racks;
pub(crate) mod remedies;
pub(crate) mod run;
mod scale;
pub(crate) mod sweep;
pub(crate) mod what_if;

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

/// The style sheet and the script that reports share with the page of `serve`.
pub(crate) const STYLE: &str = include_str!("page.css");
pub(crate) const SCRIPT: &str =
    concat!(include_str!("charts.js"), include_str!("save.js"), include_str!("page.js"));

/// The source of plotly.js.
pub(crate) fn plotly_source() -> String {
    // The second of the crate's scripts is MathJax, which would typeset a name that has dollar signs.
    let scripts = plotly::Plot::offline_js_sources();
    let first = scripts.split("</script>").next().and_then(|element| element.split_once('>'));
    first.map(|(_, source)| source.to_owned()).unwrap_or_default()
}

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

    /// Adds sentences after the findings.
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.findings.extend(notes);
        self
    }

    /// Renders the findings and the sections as a part of the page of `serve`.
    pub fn fragment(&self) -> Markup {
        html! {
            div.findings { @for finding in &self.findings { p { (finding) } } }
            (components::warnings(None, &self.warnings))
            @for it in &self.sections { h3 { (it.title) } (it.body) }
        }
    }

    pub fn write(&self, origin: &Origin, file: &mut dyn Write) -> io::Result<()> {
        file.write_all(self.render(origin).as_bytes())
    }

    pub fn render(&self, origin: &Origin) -> String {
        let subject = listed(origin.scenarios.iter().map(|(name, _)| name));
        let reproduction = origin.section(&self.seeds);
        let sections = Vec::from_iter(self.sections.iter().chain([&reproduction]));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    link rel="icon" href="data:,";
                    title { (subject) ": " (self.question) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        p.subject { "rackwise · " (subject) }
                        h1 { (self.question) }
                        div.opening {
                            div #findings.findings { @for finding in &self.findings { p { (finding) } } }
                            (components::warnings(Some("warnings"), &self.warnings))
                        }
                        nav { @for it in &sections { a href={ "#" (it.id) } { (it.title) } } }
                        noscript { p { "The charts need JavaScript, which is turned off here." } }
                    }
                    main { @for it in &sections { section #(it.id) { h2 { (it.title) } (it.body) } } }
                    script { (PreEscaped(plotly_source())) }
                    script { (PreEscaped(SCRIPT)) (PreEscaped(include_str!("job_search.js"))) }
                }
            }
        };
        page.0
    }
}
