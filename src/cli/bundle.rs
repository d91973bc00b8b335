//! `rackwise bundle`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::source::{Overrides, at_least_one};
use crate::base::error::{Error, Result};
use crate::base::wording::{printable, quoted};
use crate::placement::Program;
use crate::report::{write_new, write_over};
use crate::scenario::{Scenario, split_assignment};
use crate::study::vary::{self, Vary};

const SCENARIO: &str = "scenario.toml";
const SCRIPT: &str = "run.sh";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A TOML file. Default: eight NVL72 racks, or a cluster sized to suit --trace
    #[arg(value_hint = clap::ValueHint::FilePath)]
    scenario: Option<PathBuf>,
    /// The policy of a run, or those of a comparison
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    policy: Vec<String>,
    /// The seeds of a comparison or a sweep
    #[arg(long, value_name = "N", value_parser = at_least_one())]
    seeds: Option<u64>,
    /// A key of a sweep, and its values. May repeat
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Write scenario.toml, run.sh and all that they read to this folder, which must be new or empty
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: PathBuf,
}

/// The folder that is being filled.
struct Bundle<'a> {
    folder: &'a Path,
    /// The name of each file's copy, by the file's path.
    copies: BTreeMap<String, String>,
}

pub(super) fn execute(arguments @ Arguments { policy, overrides, out, .. }: &Arguments) -> Result<String> {
    let only_policy = if let [name] = &policy[..] { Some(name.trim()) } else { None };
    let scenario = overrides.scenario(arguments.scenario.as_deref(), only_policy)?;
    if policy.len() > 1 && !arguments.vary.is_empty() {
        return Err(Error::new("a sweep has one --policy").help("list the policies in --vary policy=A,B"));
    } else if out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(format!("{} is not empty", out.display())).help("give a new folder"));
    }
    fs::create_dir_all(out).map_err(|cause| Error::file("make", out, cause))?;
    let mut bundle = Bundle { folder: out, copies: BTreeMap::new() };
    let mut flat = scenario.merged();
    for path in flat.paths() {
        *path = bundle.copy(path)?;
    }
    let source = if scenario.is_sized_to_trace() {
        // No file can say that its nodes are to suit its trace, so the command keeps all the flags.
        let trace = flat.get(&["workload", "trace"]).and_then(toml::Value::as_str).unwrap_or_default();
        let seed = overrides.seed.map(|seed| format!("--seed={seed}"));
        [format!("--trace={trace}")]
            .into_iter()
            .chain(seed)
            .chain(bundle.assignments(overrides, ""))
            .collect()
    } else {
        write_new(&out.join(SCENARIO), &flat.to_toml())?;
        // A `[policies]` table wins over the file's `[scheduler]`, and must still lose to these.
        [SCENARIO.to_owned()].into_iter().chain(bundle.assignments(overrides, "scheduler")).collect()
    };
    let words = arguments.command(source, &mut bundle)?;
    let command =
        shlex::try_join(words.iter().map(String::as_str)).map_err(|cause| Error::new(cause.to_string()))?;
    let version = env!("CARGO_PKG_VERSION");
    let script = format!(
        "#!/bin/sh\n# Repeats the experiment. It was bundled by rackwise {version}.\ncd \"$(dirname \"$0\")\" && exec rackwise {command} \"$@\"\n"
    );
    write_new(&out.join(SCRIPT), &script)?;
    let shown = |path: &Path| printable(&path.display().to_string());
    Ok(format!("Wrote {}. Repeat it with: sh {}\n", shown(out), shown(&out.join(SCRIPT))))
}

impl Arguments {
    /// The arguments that repeat the experiment inside the bundle. `source` are those that give its scenario.
    fn command(&self, source: Vec<String>, bundle: &mut Bundle<'_>) -> Result<Vec<String>> {
        let mut words = match (&self.vary[..], self.policy.len() > 1 || self.seeds.is_some()) {
            ([], false) => vec!["run".to_owned()],
            ([], true) => vec!["compare".to_owned()],
            _ => vec!["sweep".to_owned(), "--out=results".to_owned()],
        };
        words.extend(source);
        words.extend(self.policy.iter().map(|name| format!("--policy={name}")));
        words.extend(self.seeds.map(|seeds| format!("--seeds={seeds}")));
        for text in &self.vary {
            words.push(format!("--vary={}", bundle.varied(text)?));
        }
        let programs = self.overrides.programs()?;
        words.extend(programs.first().map(|_| format!("--exec-timeout={}", self.overrides.exec_timeout)));
        for (number, program) in (1..).zip(&programs) {
            let command = bundle.program(program, &Path::new("programs").join(number.to_string()))?;
            words.push(format!("{}={}={command}", program.flag(), program.name));
        }
        Ok(words)
    }
}

impl Bundle<'_> {
    /// Copies a file once, and returns the copy's name. That keeps the file's own, from which its format may be recognised.
    fn copy(&mut self, path: &str) -> Result<String> {
        if !self.copies.contains_key(path) {
            let mut source = File::open(path).map_err(|cause| Error::file("read", Path::new(path), cause))?;
            let name = format!(
                "{}-{}",
                self.copies.len() + 1,
                Path::new(path).file_name().unwrap_or_default().display()
            );
            write_over(&self.folder.join(&name), |file| std::io::copy(&mut source, file).map(drop))?;
            self.copies.insert(path.to_owned(), name);
        }
        Ok(self.copies[path].clone())
    }

    /// The flags of `--set` whose keys begin with `prefix`, with the copies in place of their files.
    fn assignments(&self, overrides: &Overrides, prefix: &str) -> impl Iterator<Item = String> {
        let assignments = overrides.set.iter().filter_map(|text| split_assignment(text));
        assignments.filter(move |(key, _)| key.trim().starts_with(prefix)).map(|(key, value)| {
            let copy = self.copies.get(value.trim().trim_matches('"'));
            format!("--set={key}={}", copy.map_or(value, String::as_str))
        })
    }

    /// Copies the files among the values of a `--vary`, and returns its text with the copies in their place.
    fn varied(&mut self, text: &str) -> Result<String> {
        let Vary { key, values } = Vary::parse(text)?;
        let (mut items, mut has_files) = (Vec::new(), false);
        for value in values {
            let file = vary::apply(Scenario::sized_to_trace(), &key, &value)?.files().pop();
            has_files |= file.is_some();
            items.push(match file {
                Some(file) => value.replace(&*file.to_string_lossy(), &self.copy(&file.to_string_lossy())?),
                None => value,
            });
        }
        Ok(if has_files { format!("{key}={}", items.join(",")) } else { text.to_owned() })
    }

    /// Copies a program's files to `home`, as they lie to each other, and returns the command that runs the copies.
    fn program(&self, program: &Program, home: &Path) -> Result<String> {
        if program.words.iter().any(|word| word == "-m") {
            return Err(Error::new(format!(
                "the program {} is a module, which cannot be copied",
                quoted(&program.name)
            ))
            .help("give the path of its script"));
        }
        let mut files = Vec::from_iter(program.files().iter().filter_map(|file| file.canonicalize().ok()));
        // An interpreter that is given by its full path stays where it is.
        if files.len() > 1 && Path::new(&program.words[0]).is_absolute() {
            files.remove(0);
        }
        let is_above_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
        let root = files.first().and_then(|first| first.ancestors().skip(1).find(is_above_all));
        let copy_of = |file: &Path| Some(home.join(file.strip_prefix(root?).ok()?));
        for (file, copy) in files.iter().filter_map(|file| Some((file, self.folder.join(copy_of(file)?)))) {
            let copied =
                fs::create_dir_all(copy.parent().unwrap_or(self.folder)).and_then(|()| fs::copy(file, &copy));
            copied.map_err(|cause| Error::file("copy", file, cause))?;
        }
        let words = Vec::from_iter(program.words.iter().map(|word| {
            let copy = Path::new(word)
                .canonicalize()
                .ok()
                .filter(|file| files.contains(file))
                .and_then(|file| copy_of(&file));
            copy.map_or(word.clone(), |copy| copy.to_string_lossy().into_owned())
        }));
        shlex::try_join(words.iter().map(String::as_str)).map_err(|cause| Error::new(cause.to_string()))
    }
}
