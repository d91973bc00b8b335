//! The page's frame and its forms. Results are rendered by `report::page`, and the scripts beside this file put them in place.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};
use serde_json::json;

use super::baseline::Baseline;
use super::controls::{Control, Field};
use super::starts::Listed;
use super::variant::Change;
use crate::base::limits;
use crate::base::wording::{counted, counted_domains, listed};
use crate::report::page::{SCRIPT, STYLE, plotly_source};
use crate::study::Setup;

const OWN_SCRIPT: &str = concat!(
    include_str!("ask.js"),
    include_str!("racks.js"),
    include_str!("kept.js"),
    include_str!("serve.js")
);
/// The most controls under one heading, and the most options in a menu of tenants or partitions.
const MAX_LISTED: usize = 200;
/// So many headings are open at first.
const OPEN_HEADINGS: usize = 2;
/// What a plan is held to at first, if the scenario has no checks.
const EXAMPLE_CHECK: &str = "wait.p95 <= 1h";

pub(super) fn redirection(address: &str) -> String {
    let page = html! {
        (DOCTYPE) meta charset="utf-8"; meta http-equiv="refresh" content={ "0;url=" (address) };
        title { "rackwise" } a href=(address) { "Open rackwise" }
    };
    page.0
}

/// A section that opens on a click, with a line for the progress or the error of its question.
struct Panel {
    id: &'static str,
    title: &'static str,
    form: Markup,
    /// The ids of the parts that get its answers.
    results: &'static [&'static str],
}

impl Render for Panel {
    fn render(&self) -> Markup {
        html! {
            details #{ (self.id) "-panel" } {
                summary { h2 { (self.title) } }
                div { (self.form) div.status role="status" {} @for id in self.results { div #(id) .result {} } }
            }
        }
    }
}

fn header(starts: &[Listed]) -> Markup {
    html! {
        header {
            h1 { "rackwise " span.note { "what if…?" } }
            label { "Begin from "
                select #start {
                    @for (heading, own) in &starts.iter().chunk_by(|listed| listed.heading) {
                        optgroup label=(heading) { @for it in own { option value=(json!(it.start)) { (it.label) } } }
                    }
                }
            }
            button #choose type="button" title="A scenario, a trace, or the files of Slurm or Kubernetes" { "Choose or drop your own files…" }
            input #files type="file" multiple hidden data-most-bytes=(limits::DROPPED_BYTES.most) data-refusal=(limits::DROPPED_BYTES.exceeded().to_string());
        }
        p #about .note {}
    }
}

fn cluster() -> Markup {
    html! {
        section #cluster aria-label="The cluster" {
            div.bar {
                label { "Colour by " select #layer {} }
                label.moment { "Moment " input #moment type="range" min="0" max="0"; output #moment-text for="moment" {} }
            }
            p { b { "Click a rack, a feed or a CDU to lose it" } " at that moment, "
                label { "for " select #length {
                    @for (hours, value, label) in [(1, "1h", "an hour"), (6, "6h", "6 hours"), (24, "1d", "a day"), (168, "7d", "a week")] {
                        option value=(value) data-hours=(hours) { (label) }
                    }
                    option value="" { "good" }
                } } "."
            }
            div #racks .result {}
        }
    }
}

fn panels() -> [Panel; 8] {
    let search = html! { label { "Job or tenant " input #job type="search" autocomplete="off"; } };
    let kept = html! {
        p.note { "Variants last as long as this tab. Save the TOML of one that you want to keep for longer." }
        ul #kept {}
        p { button #compare type="button" { "Compare them with the baseline" } " " button #save-comparison type="button" { "Save that as a report" } }
    };
    let remedies = html! { p { "This eases one thing at a time, and ranks the changes by what they win back. " button #find-remedies type="button" { "Find remedies" } } };
    let panel = |id, title, form, results| Panel { id, title, form, results };
    [
        panel("differences", "The differences as charts", html! {}, &["differences"]),
        panel("over-time", "The first seed, over time", html! {}, &["findings", "over-time"]),
        panel("jobs", "Find a job, and why it waited", search, &["found", "story"]),
        panel("fit", "Would a request fit?", html! { form #fit-form .bar {} }, &["fit"]),
        panel("plan", "Plan: how much is enough?", html! { form #plan-form {} }, &["plan"]),
        panel("remedies", "Remedies: what helps most?", remedies, &["remedies"]),
        panel("kept", "Kept variants", kept, &["comparison"]),
        panel("repeat", "TOML, commands and reports", html! {}, &["repeat"]),
    ]
}

pub(super) fn render(starts: &[Listed], nonce: &str) -> String {
    let panels = panels();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "rackwise: what if…?" }
                style { (PreEscaped(STYLE)) (PreEscaped(include_str!("serve.css"))) }
            }
            body {
                (header(starts))
                noscript { p { "This page needs JavaScript, which is turned off here." } }
                div.columns {
                    div.side {
                        form #controls aria-label="Controls" autocomplete="off" {}
                        nav #questions aria-label="More questions" { @for it in &panels { a href={ "#" (it.id) "-panel" } tabindex="-1" { (it.title) } } }
                    }
                    main {
                        (cluster())
                        section #outcome aria-label="The answer" {
                            div.bar {
                                h2 tabindex="-1" { "The answer" }
                                form #keep-form hidden {
                                    input #name aria-label="Name of the variant" placeholder="a name" maxlength="60" size="12"; " "
                                    button { "Keep this variant" } " " button #reset type="button" { "Back to the baseline" }
                                }
                            }
                            ul #changes {}
                            div.status role="status" {}
                            div #restarts .result {}
                            div #answer .result {}
                        }
                        @for panel in &panels { (panel) }
                    }
                }
                a #glance href="#outcome" {}
                script nonce=(nonce) { (PreEscaped(plotly_source())) }
                script nonce=(nonce) { (PreEscaped(SCRIPT)) (PreEscaped(OWN_SCRIPT)) }
            }
        }
    };
    page.0
}

fn control(index: usize, control @ Control { id, label, field, today, .. }: &Control) -> Markup {
    let own = format!("control{index}");
    let stepper = |sign: i32, text, word| html! { button type="button" data-step=(sign) aria-label={ (word) ": " (label) } { (text) } };
    html! {
        div.control {
            label for=(own) { (label) }
            span { @match field {
                Field::Number { unit, least, step, usual } => {
                    (stepper(-1, "−", "Less"))
                    input #(own) data-id=(id) data-today=(today) value=(today) inputmode="decimal" placeholder="none" data-least=(least) data-stride=(step) data-usual=(usual);
                    (stepper(1, "+", "More"))
                    span.note { (unit) }
                }
                Field::Choice(options) => select #(own) data-id=(id) data-today=(today) {
                    @for (value, label) in options { option value=(value) data-implies=[control.implied_by(value)] selected[value == today] { (label) } }
                },
                Field::Text(example) => {
                    input #(own) data-id=(id) data-today=(today) value=(today) placeholder=[(!example.is_empty()).then(|| format!("none; as in {example}"))];
                }
            } }
        }
    }
}

/// A menu for one key of a request. It is left out if there is nothing to choose.
fn menu<'a>(label: &str, key: &str, default: &str, options: impl Iterator<Item = &'a str>) -> Markup {
    let options = Vec::from_iter(options.filter(|option| !option.is_empty()).unique().take(MAX_LISTED));
    html! { @if !options.is_empty() {
        label { (label) " " select name=(key) { option value="" { (default) } @for option in options { option value=(option) { (option) } } } }
    } }
}

/// The parts of the page that depend on the baseline alone, each with its id.
pub(super) fn forms(baseline: &Baseline, setup: &Setup) -> [(&'static str, Markup); 4] {
    let Setup { cluster, workload, .. } = setup;
    let sizes = [counted(cluster.topology.installed(), "GPU"), counted(cluster.nodes.len(), "node")];
    let domains = cluster
        .domain_counts()
        .into_iter()
        .filter(|&(_, count)| count > 1)
        .map(|(table, count)| counted_domains(count, &table));
    let about = html! {
        (baseline.question.unwrap_or_default()) " The baseline has " (listed(sizes.into_iter().chain(domains))) "."
    };
    let headings = baseline.controls.iter().enumerate().chunk_by(|(_, control)| control.heading);
    let controls = html! {
        @for (position, (heading, own)) in headings.into_iter().enumerate() {
            @let own = Vec::from_iter(own);
            details open[position < OPEN_HEADINGS] {
                summary { h2 { (heading) } }
                @for &(index, it) in own.iter().take(MAX_LISTED) { (control(index, it)) }
                @if own.len() > MAX_LISTED { p.note { "A scenario file can set " (counted(own.len() - MAX_LISTED, "more key")) "." } }
            }
        }
    };
    let partitions =
        cluster.tables.iter().filter(|table| table.kind == "partition").flat_map(|table| &table.domains);
    let fit = html! {
        label { "GPUs " input name="gpus" value="64" size="5" inputmode="decimal"; }
        (menu("inside one", "within", "anywhere", cluster.level_names()))
        (menu("of model", "gpu", "any", cluster.nodes.gpu_models.iter().map(|model| model.name.as_str())))
        (menu("for tenant", "tenant", "none", workload.jobs.iter().map(|job| job.tenant).unique().map(|tenant| workload.tenant(tenant))))
        (menu("in partition", "partition", "default", partitions.map(String::as_str)))
        button { "Try it at the moment shown above" }
    };
    let keys = baseline.scenario.merged();
    let own_checks = baseline.scenario.checks().ok();
    let checks =
        own_checks.as_ref().map(|checks| checks.require.0.join("\n")).filter(|checks| !checks.is_empty());
    let plan = html! {
        label { "Find " select name="goal" {
            @for control in &baseline.controls { @for choice in &control.plans {
                option value=(json!({ "vary": choice.vary, "most": choice.most })) data-needs=[control.adds_a_group().then_some(&control.id)] { (choice.label) }
            } }
            @if keys.get(&["offers"]).is_some() { option value=(json!({ "vary": null, "most": false })) { "the cheapest orders" } }
        } }
        label { " with which these checks pass, one on each line:" textarea name="checks" rows="3" { (checks.as_deref().unwrap_or(EXAMPLE_CHECK)) } }
        @if let Some(checks) = own_checks.as_ref().map(|checks| &checks.require_every_seed.0).filter(|checks| !checks.is_empty()) {
            p.note { "The scenario also requires " (listed(checks)) " on every seed." }
        }
        button { "Run the plan" }
    };
    [("about", about), ("controls", controls), ("fit-form", fit), ("plan-form", plan)]
}

pub(super) fn changes(changes: &[Change]) -> Markup {
    html! { @for Change { words, undo } in changes {
        li { (words) " " button.link type="button" data-undo=(undo) aria-label={ "Undo " (words) } { "undo" } }
    } }
}

/// Shows how to repeat a variant outside the page. The baseline has no `toml` of its own.
pub(super) fn repetition(baseline: &Baseline, file: &str, toml: Option<&str>, commands: &Markup) -> Markup {
    let button = |ask, label: &str| html! { button type="button" data-ask=(ask) { (label) } " " };
    html! {
        @if let Some(toml) = toml { pre #toml { (toml) } }
        p {
            @if baseline.path.is_none() { (button("save_baseline", &format!("Save {}", baseline.file()))) }
            @if toml.is_some() { (button("save_variant", &format!("Save {file}"))) }
            (button("save_run_report", "Save a report of the first seed"))
            @if toml.is_some() { (button("save_comparison_report", "Save a report of the comparison")) }
        }
        p {
            "These commands give the same figures. Run them in the folder in which the server was started"
            @if baseline.path.is_none() { ", or beside the files that you dropped" } ", with the saved files there."
        }
        (commands)
    }
}
