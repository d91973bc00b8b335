//! The questions that the page asks. Each calls a study, and sends the parts of the page that show the result.

use std::sync::{Arc, Once};

use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;

use super::baseline::{self, Baseline};
use super::page;
use super::starts::{Start, Starts};
use super::task::Reply;
use super::variant::{Variant, beside_baseline};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::lru_cache::LruCache;
use crate::import::Adviser;
use crate::report::page::{self as reports, Origin, Page, what_if as results};
use crate::report::{self, shell_words};
use crate::scenario::Scenario;
use crate::study::failover::FailoverRequest;
use crate::study::orders::plan_orders;
use crate::study::plan::{Today, plan};
use crate::study::remedies::{Adjustment, RemediesRequest, remedies};
use crate::study::what_if::{KeptRuns, WhatIf};
use crate::study::{BatchRunner, Recording, SEEDS_OF_A_COMPARISON, SEEDS_OF_A_SEARCH, Simulation};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Question {
    pub start: Start,
    #[serde(default)]
    variant: Variant,
    ask: Ask,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Ask {
    /// Reads the start anew, and sends its controls.
    Open,
    /// Sets the variant beside the baseline.
    Answer,
    Jobs(String),
    Explain(String),
    /// `request` has job keys with their values.
    Fit {
        at: String,
        request: IndexMap<String, String>,
    },
    /// Without `vary`, the plan chooses among the scenario's offers. `checks` has a condition on each line.
    Plan {
        vary: Option<String>,
        most: bool,
        checks: String,
    },
    Remedies,
    Compare(Vec<Variant>),
    SaveBaseline,
    SaveVariant,
    SaveRunReport,
    SaveComparisonReport(Vec<Variant>),
}

/// What the server knows beyond one question.
pub(super) struct Knowledge {
    pub starts: Starts,
    baselines: LruCache<Arc<Baseline>>,
    runs: KeptRuns,
}

/// One question, as it is worked on.
struct Work<'a> {
    baseline: &'a Baseline,
    variant: &'a Variant,
    batch: &'a BatchRunner,
    runs: &'a KeptRuns,
    reply: &'a Reply,
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

fn command(arguments: &[String]) -> Markup {
    html! { pre.command { "rackwise " (shell_words(arguments)) } }
}

impl Knowledge {
    pub fn new(starts: Starts) -> Self {
        Self { starts, baselines: LruCache::new(4), runs: KeptRuns::default() }
    }

    pub fn answer(&self, Question { start, variant, ask }: &Question, reply: &Reply) -> Result<()> {
        let progress = reply.clone();
        // With no programs given, no scenario can start one.
        let batch = BatchRunner::new(Vec::new(), move |done, all| progress.progress(done, all));
        let key = format!("{start:?}");
        if matches!(ask, Ask::Open) {
            self.baselines.forget(&key);
        }
        let baseline = self.baselines.try_get(key, || {
            let loaded = self.starts.load(start)?;
            let alone = [(baseline::NAME.to_owned(), loaded.scenario.clone())];
            let simulation = WhatIf::new(&batch, &self.runs, &alone)?.simulation(0)?;
            Baseline::new(loaded, &simulation.setup).map(Arc::new)
        })?;
        let work = Work { baseline: &baseline, variant, batch: &batch, runs: &self.runs, reply };
        match ask {
            Ask::Open => page::forms(&baseline, &work.simulation()?.setup)
                .into_iter()
                .for_each(|(id, form)| reply.part(id, form)),
            Ask::Answer => work.answer()?,
            Ask::Jobs(text) => reply.part("found", results::jobs(&*work.recording()?, text)),
            Ask::Explain(job) => work.explain(job)?,
            Ask::Fit { at, request } => work.fit(at, request)?,
            Ask::Plan { vary, most, checks } => work.plan(vary.as_deref(), *most, checks)?,
            Ask::Remedies => work.remedies()?,
            Ask::Compare(variants) => {
                let (page, origin) = work.comparison(variants)?;
                reply.part("comparison", html! { (page.fragment()) (command(&origin.arguments)) });
            }
            Ask::SaveBaseline => reply.file(&baseline.file(), &baseline.scenario.merged().to_toml()),
            Ask::SaveVariant => reply.file(&variant.file(&baseline), &variant.to_toml(&baseline)?),
            Ask::SaveRunReport => {
                let file = variant.file(&baseline);
                let origin =
                    Origin { arguments: words(["run", &file]), scenarios: vec![(file, work.scenario()?)] };
                let name = if variant.is_baseline() { baseline::NAME.to_owned() } else { variant.name() };
                work.save(
                    &name,
                    &reports::run::build(&*work.recording()?, &origin)
                        .with_notes(variant.description(&baseline)),
                    &origin,
                );
            }
            Ask::SaveComparisonReport(variants) => {
                let (page, origin) = work.comparison(variants)?;
                work.save("comparison", &page, &origin);
            }
        }
        Ok(())
    }
}

impl Work<'_> {
    fn what_if(&self, variants: &[Variant]) -> Result<WhatIf<'_>> {
        limits::VARIANTS.check(variants.len() as u64)?;
        WhatIf::new(self.batch, self.runs, &beside_baseline(self.baseline, variants)?)
    }

    fn own_what_if(&self) -> Result<WhatIf<'_>> {
        self.what_if(std::slice::from_ref(self.variant))
    }

    fn scenario(&self) -> Result<Scenario> {
        self.variant.scenario(self.baseline)
    }

    fn simulation(&self) -> Result<Simulation> {
        self.own_what_if().and_then(|what_if| what_if.simulation(what_if.last()))
    }

    fn recording(&self) -> Result<Arc<Recording>> {
        self.own_what_if()?.recording()
    }

    /// The arguments of a command that is run on the variant's file.
    fn arguments<const N: usize>(&self, command: &str, flags: [&str; N]) -> Vec<String> {
        [words([command, &self.variant.file(self.baseline)]), words(flags)].concat()
    }

    fn answer(&self) -> Result<()> {
        let Self { baseline, variant, reply, .. } = self;
        reply.part("changes", page::changes(&variant.changes(baseline)));
        let what_if = self.own_what_if()?;
        let (before, after) = (what_if.simulation(0)?.setup, what_if.simulation(what_if.last())?.setup);
        let is_in_warmup = |at: &str| after.start_date.read(at).is_ok_and(|at| at < after.scope.warmup);
        let notes = html! {
            @if let Some(sentence) = results::cluster_change(&before.cluster, &after.cluster) { p { (sentence) } }
            @if variant.losses.iter().any(|loss| is_in_warmup(&loss.at)) {
                p { "A loss begins in the warm-up, and the figures leave out the first " (after.scope.warmup.to_string()) "." }
            }
        };
        let (first_run, failure) = (Once::new(), std::sync::OnceLock::new());
        let comparison = what_if.compare(|comparison| {
            reply.part("answer", html! { (notes) (results::answer(comparison, SEEDS_OF_A_COMPARISON as usize, &after.requirements, &baseline.warnings)) });
            first_run.call_once(|| {
                if let Err(error) = self.show_first_run(&what_if) {
                    failure.get_or_init(|| error);
                }
            });
        })?;
        reply.part("differences", results::differences(&comparison));
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Sends all that needs only the variant's first seed.
    fn show_first_run(&self, what_if: &WhatIf<'_>) -> Result<()> {
        let Self { baseline, variant, reply, .. } = self;
        let recording = what_if.recording()?;
        reply.part("racks", reports::racks::render(&recording));
        reply.part("findings", results::findings(&recording));
        let commands = [
            words(["compare", &baseline.file(), &variant.file(baseline)]),
            self.arguments("run", ["--open"]),
        ];
        let (toml, commands) = match variant.is_baseline() {
            true => (None, [words(["compare", &baseline.file()]), commands[1].clone()]),
            false => (Some(variant.to_toml(baseline)?), commands),
        };
        let commands = html! { @for arguments in &commands { (command(arguments)) } };
        reply.part("repeat", page::repetition(baseline, &variant.file(baseline), toml.as_deref(), &commands));
        reply.part("over-time", results::over_time(&recording));
        reply.part("restarts", self.restarts()?);
        Ok(())
    }

    /// Says what could restart elsewhere at the moment of the latest loss, if that is of a whole place.
    fn restarts(&self) -> Result<Markup> {
        let mut without = self.variant.clone();
        let Some(loss) = without.losses.pop().filter(|loss| !loss.is_of_unit) else {
            return Ok(Markup::default());
        };
        let simulation = Work { variant: &without, ..*self }.simulation()?;
        let at = simulation.setup.start_date.read(&loss.at)?;
        let failover = simulation.failover(&FailoverRequest::lose(&loss.place).at(at.into()))?;
        Ok(results::restarts(&failover))
    }

    fn explain(&self, job: &str) -> Result<()> {
        let story = report::explanation::text(&self.simulation()?.explain(job)?);
        self.reply
            .part("story", html! { pre { (story) } (command(&self.arguments("explain", ["--job", job]))) });
        Ok(())
    }

    fn fit(&self, at: &str, request: &IndexMap<String, String>) -> Result<()> {
        let simulation = self.simulation()?;
        let keys = request
            .iter()
            .map(|(key, value)| (key.as_str(), value.trim()))
            .filter(|(_, value)| !value.is_empty());
        let (keys, time) = (Vec::from_iter(keys), simulation.setup.start_date.read(at)?);
        let capacity = simulation.capacity(time.into(), &keys)?;
        let mut arguments = self.arguments("capacity", ["--at", at]);
        arguments.extend(keys.iter().flat_map(|(key, value)| [format!("--{key}"), (*value).to_owned()]));
        self.reply
            .part("fit", html! { pre { (report::capacity::text(&capacity, at)) } (command(&arguments)) });
        Ok(())
    }

    fn plan(&self, vary: Option<&str>, most: bool, checks: &str) -> Result<()> {
        let checks =
            toml::Value::from(Vec::from_iter(checks.lines().map(str::trim).filter(|line| !line.is_empty())))
                .to_string();
        let scenario = self.scenario()?.assign("the checks:", "checks.require", &checks)?;
        let mut arguments = self.arguments("plan", ["--set", &format!("checks.require={checks}")]);
        let page = match vary {
            Some(vary) => {
                arguments
                    .extend(words(["--vary", vary]).into_iter().chain(most.then(|| "--most".to_owned())));
                let mut plan = plan(self.batch, &scenario, vary, most, SEEDS_OF_A_SEARCH)?;
                plan.today = Today::of(&self.baseline.scenario, &plan.key);
                reports::plan::build(&plan)
            }
            None => reports::orders::build(&plan_orders(self.batch, &scenario, SEEDS_OF_A_SEARCH)?),
        };
        self.reply.part("plan", html! { (page.fragment()) (command(&arguments)) });
        Ok(())
    }

    fn remedies(&self) -> Result<()> {
        let scenario = self.scenario()?;
        let adviser = Adviser::of_scenario(&scenario);
        let advise = |adjustments: &[Adjustment]| adviser.advise(adjustments);
        let request =
            RemediesRequest { scenario: &scenario, seeds: SEEDS_OF_A_SEARCH, goal: None, advise: &advise };
        let page = reports::remedies::build(&remedies(self.batch, &request)?);
        self.reply.part("remedies", html! { (page.fragment()) (command(&self.arguments("remedies", []))) });
        Ok(())
    }

    fn comparison(&self, variants: &[Variant]) -> Result<(Page, Origin)> {
        if variants.iter().all(Variant::is_baseline) {
            return Err(Error::new("there is no variant to compare").help("change something, and keep it"));
        }
        let comparison = self.what_if(variants)?.compare(|_| {})?;
        let files = variants
            .iter()
            .filter(|variant| !variant.is_baseline())
            .map(|variant| variant.file(self.baseline));
        let arguments = words(["compare", &self.baseline.file()]).into_iter().chain(files).collect();
        Ok((
            reports::compare::build(&comparison, &[])
                .with_notes(variants.iter().filter_map(|it| it.description(self.baseline))),
            Origin { arguments, scenarios: beside_baseline(self.baseline, variants)? },
        ))
    }

    fn save(&self, name: &str, page: &Page, origin: &Origin) {
        self.reply.file(&format!("{name}.html"), &page.render(origin));
    }
}
