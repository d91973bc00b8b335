//! Runs one of Slurm's commands, and asks again without any field that an older Slurm does not know.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use itertools::Itertools;

/// Variables that begin so would filter or reshape the output, or turn a command to another cluster.
const UNWANTED_VARIABLES: [&str; 8] =
    ["SACCT", "SCONTROL_", "SQUEUE_", "SSHARE_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML", "SLURM_TIME"];

const ENVIRONMENT: [(&str, &str); 5] = [
    ("TZ", "UTC"),
    ("LC_ALL", "C"),
    ("SLURM_TIME_FORMAT", "standard"),
    // The list of an array's waiting tasks is otherwise cut short.
    ("SLURM_BITSTR_LEN", "0"),
    // Hidden partitions and their nodes are otherwise left out.
    ("SCONTROL_ALL", "1"),
];

/// How a command is told which fields to print.
#[derive(Clone, Copy)]
pub(super) enum Format {
    /// `format=A,B`
    Keyword,
    /// `-o A,B`
    Option,
    /// `-O A:|,B:|`, with which squeue ends each field with a bar, and neither pads nor cuts it.
    Suffixed,
}

pub(super) struct Query {
    program: &'static str,
    arguments: Vec<String>,
    format: Option<Format>,
    fields: Vec<&'static str>,
}

pub(super) struct Output {
    pub text: Vec<u8>,
    pub unknown_fields: Vec<&'static str>,
    /// An error that the command reported, although it ended with success.
    pub complaint: Option<String>,
}

impl Query {
    pub fn new(program: &'static str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|&argument| argument.to_owned()).collect();
        Self { program, arguments, format: None, fields: Vec::new() }
    }

    pub fn conditions(mut self, conditions: impl Iterator<Item = String>) -> Self {
        self.arguments.extend(conditions);
        self
    }

    pub fn fields(self, format: Format, fields: &'static str) -> Self {
        Self { format: Some(format), ..self }.more_fields(fields.split(','))
    }

    pub fn more_fields(mut self, fields: impl Iterator<Item = &'static str>) -> Self {
        self.fields.extend(fields);
        self
    }

    /// Returns the output, or the cause of failure as part of a sentence.
    pub fn run(mut self) -> Result<Output, String> {
        let program = self.program;
        let mut unknown_fields = Vec::new();
        loop {
            let output = self.command().output().map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => format!("{program} is not on the PATH"),
                _ => format!("{program} cannot be run: {cause}"),
            })?;
            let stderr = String::from_utf8_lossy(&output.stderr);
            if let Some(index) = self.fields.iter().position(|field| is_refused(field, &stderr)) {
                unknown_fields.push(self.fields.remove(index));
                continue;
            }
            if output.status.success() {
                let error = stderr.lines().find(|line| line.contains("error"));
                let complaint = error.map(|line| line.trim().to_owned());
                return Ok(Output { text: output.stdout, unknown_fields, complaint });
            }
            let said =
                if stderr.trim().is_empty() { String::from_utf8_lossy(&output.stdout) } else { stderr };
            return Err(match said.lines().map(str::trim).rfind(|line| !line.is_empty()) {
                Some(line) => format!("{program} failed: {line}"),
                None => format!("{program} failed ({})", output.status),
            });
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        for (name, _) in std::env::vars_os() {
            if UNWANTED_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.envs(ENVIRONMENT).stdin(Stdio::null()).args(&self.arguments);
        match self.format {
            None => &mut command,
            Some(Format::Keyword) => command.arg(format!("format={}", self.fields.join(","))),
            Some(Format::Option) => command.arg("-o").arg(self.fields.join(",")),
            Some(Format::Suffixed) => {
                command.arg("-O").arg(self.fields.iter().map(|field| format!("{field}:|")).join(","))
            }
        };
        command
    }
}

/// Whether a command said that it does not know a field. Each command has its own words for that.
fn is_refused(field: &str, stderr: &str) -> bool {
    let refusals = ["Unknown field", "Invalid field requested", "format specification"];
    let mut rests =
        stderr.lines().filter_map(|line| refusals.iter().find_map(|words| line.split_once(words)));
    rests.any(|(_, rest)| rest.split([' ', '\'', '"', ':']).any(|word| word == field))
}
