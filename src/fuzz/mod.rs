//! What must hold of each parser on any bytes at all. The targets in `fuzz/` and the seeded tests beside this file call
//! the same functions, each of which panics where it finds a fault.

#[cfg(test)]
mod tests;

use std::io::Cursor;
use std::path::Path;

use crate::base::input::Input;
use crate::base::slurm::{self, Gres, Tres};
use crate::base::units::{Bytes, Gpus, Time, readings};
use crate::import::{Source, merge};
use crate::report::native;
use crate::scenario::{JobKey, JobKeys, TraceFormat, WorkloadTable};
use crate::workload::trace::Trace;
use crate::workload::{Condition, Workload};
use crate::{Error, Scenario, Simulation};

/// A hostlist of more nodes than this is too slow to be worth checking.
const MOST_NODES: usize = 5_000;

fn input(bytes: &[u8]) -> Option<Input> {
    Input::new(Cursor::new(bytes.to_vec())).ok()
}

/// Whether the hostlist ranges on some line of the text could stand for very many names.
fn is_large(text: &str) -> bool {
    let numbers = |inside: &str| {
        inside
            .split(|c: char| !c.is_ascii_digit())
            .map(|number| 10_usize.saturating_pow(number.len() as u32))
            .max()
    };
    let ranges = |word: &str| {
        word.split('[')
            .skip(1)
            .filter_map(|rest| numbers(rest.split(']').next()?))
            .fold(1, usize::saturating_mul)
    };
    text.split('\n').any(|line| ranges(line) > MOST_NODES)
}

/// Checks that the names of a hostlist, once compressed, expand to the same names.
pub fn hostlist(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if !is_large(&text)
        && let Ok(names) = crate::base::hostlist::expand(&text)
    {
        assert_eq!(crate::base::hostlist::expand(&crate::base::hostlist::from_names(&names)).unwrap(), names);
    }
}

/// Checks that an amount is finite and not negative, and is read back as it is written.
pub fn quantities(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(readings(&text).into_iter().skip(1).flatten().all(|amount| amount.is_finite() && amount >= 0.0));
    for time in [text.parse::<Time>(), slurm::parse_time(&text)].into_iter().flatten() {
        assert_eq!(time.exact().parse::<Time>().unwrap(), time);
    }
    for memory in [text.parse::<Bytes>(), slurm::parse_memory(&text)].into_iter().flatten() {
        assert_eq!(memory.exact().parse::<Bytes>().unwrap(), memory);
    }
    if let Ok(gpus) = text.parse::<Gpus>() {
        assert_eq!(gpus.number().to_string().parse::<Gpus>().unwrap(), gpus);
    }
    for gpus in [Gres::parse(&text), Tres::parse(&text).map(|tres| tres.gpus)].into_iter().flatten() {
        assert!(gpus.types.len() as u64 <= gpus.count);
    }
}

/// Checks that a job meets either a condition with `==` or the same condition with `!=`, and never both.
pub fn condition(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut workload = Workload::new();
    let mut keys = JobKeys::default();
    for (key, value) in
        [(JobKey::Duration, "1h"), (JobKey::Gpus, "8"), (JobKey::Tenant, "a"), (JobKey::Memory, "1GB")]
    {
        keys.set(key, value).unwrap();
    }
    workload.add("1", keys).unwrap();
    let is_met = |text: &str| {
        Condition::parse(text).ok().map(|condition| condition.is_met(&workload, &workload.jobs[0]))
    };
    let is_equality = crate::workload::split_comparison(&text).is_some_and(|(_, sign, ..)| sign == "==");
    if let Some(answer) = is_met(&text)
        && is_equality
    {
        assert_eq!(is_met(&text.replacen("==", "!=", 1)), Some(!answer));
    }
}

/// Checks that a trace of any format gives the same jobs once it is converted to native CSV.
pub fn trace(bytes: &[u8]) {
    check_conversion(bytes, None);
}

/// Like `trace`, for a file that is read as SWF whatever it looks like.
pub fn swf(bytes: &[u8]) {
    check_conversion(bytes, Some(TraceFormat::Swf));
}

fn check_conversion(bytes: &[u8], trace_format: Option<TraceFormat>) {
    let read = |bytes: &[u8], trace_format| {
        let settings = WorkloadTable { trace_format, ..WorkloadTable::default() };
        Trace::from_input(input(bytes).ok_or_else(|| Error::new("no text"))?, Path::new("trace"), &settings)
    };
    let Ok(original) = read(bytes, trace_format) else { return };
    let csv = native::csv(&original);
    let copy = read(csv.as_bytes(), None).unwrap_or_else(|error| panic!("{error}\n{csv}"));
    let (original, copy) = (&original.workload, &copy.workload);
    assert_eq!(original.jobs.len(), copy.jobs.len(), "{csv}");
    for (a, b) in original.jobs.iter().zip(&copy.jobs) {
        let differs = JobKey::ALL.iter().find(|&&key| original.value(a, key) != copy.value(b, key));
        assert_eq!((differs, original.id(a)), (None, copy.id(b)), "{csv}");
    }
}

/// Checks that an import gives an error, or else a valid scenario with the totals that it states. Form feeds part
/// the bytes into files.
pub fn import(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // An Include would read this machine's files.
    if is_large(&text) || text.to_ascii_lowercase().contains("include") {
        return;
    }
    let sources = (0..)
        .zip(text.split('\x0c'))
        .map(|(number, text)| Source::new(Path::new(&format!("file{number}")), input(text.as_bytes())?).ok());
    let Some(Ok(imported)) =
        sources.collect::<Option<_>>().map(|sources| merge(sources, &Default::default()))
    else {
        return;
    };
    let toml = imported.cluster + &imported.workload;
    let built =
        Simulation::new(&Scenario::from_toml(&toml).unwrap_or_else(|error| panic!("{error}\n{toml}")));
    match built.and_then(|simulation| simulation.prepare(Default::default()).map(|_| simulation)) {
        Ok(simulation) => {
            let cluster = &simulation.setup.cluster;
            let totals = [(cluster.nodes.len(), "node"), (cluster.topology.installed() as usize, "GPU")]
                .map(|(count, noun)| crate::base::wording::counted(count, noun));
            assert!(toml.starts_with(&format!("# {}", totals.join(" with "))), "{toml}");
        }
        // `rackwise import` reports these errors as faults of the files.
        Err(error) => assert!(
            ["name of a place", "past the limit", "is not a condition", "is empty"]
                .iter()
                .any(|cause| error.to_string().contains(cause)),
            "{error}\n{toml}"
        ),
    }
}

/// Checks that a file which a scenario names gives an error, or else a run whose goodput is a share. The first line says
/// what the file is for.
pub fn side_file(bytes: &[u8]) {
    let _ = run_with_side_file(bytes);
}

/// Returns `None` if the file is refused.
fn run_with_side_file(bytes: &[u8]) -> Option<()> {
    const CHAT: &str =
        "services.s = { model = 'llama-3.1-8b', replicas = 1, input_tokens = 50, output_tokens = 5";
    let (kind, text) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')?);
    let keys = match kind {
        b"demand" => "services.s = { gpus = 1, throughput = '10/s', demand = FILE, \
            latency = { quantile = 0.9, below = 1 } }"
            .to_owned(),
        b"faults" => "failures.past.trace = FILE".to_owned(),
        b"speeds" => "workload.speeds = FILE".to_owned(),
        b"requests" => "services.s = { model = 'llama-3.1-8b', replicas = 1, requests = FILE }".to_owned(),
        b"calibration" => format!("{CHAT}, demand = '0.1/s', calibration = FILE }}"),
        b"config" => "models.m.config = FILE\nprofiles.t.training = { model = 'm', global_batch = 8 }\n\
            jobs.t = { gpus = 8, profile = 't', steps = 5 }"
            .to_owned(),
        _ => return None,
    };
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, &text[1..]).unwrap();
    let toml = format!(
        "until = 600\nnodes.n = {{ count = 4, gpu = 'H100', gpus = 8 }}\nprofiles.p = {{}}\n\
         jobs.j = {{ gpus = 4, profile = 'p', duration = 300 }}\n{}",
        keys.replace("FILE", &format!("'{}'", file.path().display()))
    );
    let summary =
        Simulation::new(&Scenario::from_toml(&toml).unwrap()).and_then(|simulation| simulation.run()).ok()?;
    assert!((0.0..=1.0).contains(&summary.goodput), "{}", summary.goodput);
    Some(())
}
