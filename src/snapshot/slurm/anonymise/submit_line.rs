//! Reduces a job's submit line to the options that change when or where it runs.

use super::is_among;
use super::names::{Kind, Names};

struct KeptOption {
    long: &'static str,
    short: Option<char>,
    /// The words that its value may have, beside numbers and punctuation.
    words: &'static str,
}

const KEPT_OPTIONS: [KeptOption; 10] = [
    KeptOption { long: "array", short: Some('a'), words: "" },
    KeptOption {
        long: "begin",
        short: Some('b'),
        words: "now today tomorrow midnight noon elevenses fika teatime T am pm \
            second seconds minute minutes hour hours day days week weeks",
    },
    KeptOption {
        long: "dependency",
        short: Some('d'),
        words: "after afterany afterburstbuffer aftercorr afternotok afterok singleton",
    },
    KeptOption { long: "exclusive", short: None, words: "user mcs topo" },
    KeptOption { long: "gpus", short: Some('G'), words: "" },
    KeptOption { long: "nice", short: None, words: "" },
    KeptOption { long: "nodes", short: Some('N'), words: "k" },
    KeptOption { long: "partition", short: Some('p'), words: "" },
    KeptOption { long: "segment", short: None, words: "" },
    KeptOption { long: "switches", short: None, words: "" },
];

/// The options of sbatch, salloc and srun whose value, if they have one, is never the next word.
const LONG_FLAGS: &str = "bell consolidate-segments contiguous disable-status exact exclusive get-user-env hold \
    ignore-pbs immediate kill-on-bad-exit label multi-prog nice no-bell no-kill no-requeue no-shell overcommit overlap \
    oversubscribe parsable preserve-env propagate pty quiet quit-on-interrupt reboot requeue spread-job spread-segments \
    stepmgr test-only unbuffered use-min-nodes verbose wait x11";
const SHORT_FLAGS: &str = "EHIKOQWXZklsuv";

/// Slurm records the words without their quotes. The options are taken to end at the first word that is neither an
/// option nor its value, since the script's own arguments may look like Slurm's.
pub(super) fn scheduling_options(line: &str, names: &mut Names) -> String {
    let mut words = line.split_whitespace();
    let program = words.next().and_then(|path| path.rsplit('/').next());
    let Some(program @ ("sbatch" | "salloc" | "srun")) = program else { return String::new() };
    let mut kept = program.to_owned();
    while let Some(word) = words.next() {
        let (option, value) = if let Some(long) = word.strip_prefix("--") {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            if matches!(name, "" | "wrap") {
                break;
            }
            let value = if value.is_some() || is_among(name, LONG_FLAGS) { value } else { words.next() };
            (KEPT_OPTIONS.iter().find(|option| option.long == name), value)
        } else if let Some(letters) = word.strip_prefix('-') {
            let mut rest = letters.trim_start_matches(|letter| SHORT_FLAGS.contains(letter)).chars();
            let Some(letter) = rest.next() else { continue };
            let value = if rest.as_str().is_empty() { words.next() } else { Some(rest.as_str()) };
            (KEPT_OPTIONS.iter().find(|option| option.short == Some(letter)), value)
        } else {
            break;
        };
        match (option, value) {
            (Some(option), Some(value)) => {
                if let Some(value) = option.safe_value(value, names) {
                    kept += &format!(" --{}={value}", option.long);
                }
            }
            (Some(option), None) => kept += &format!(" --{}", option.long),
            (None, _) => {}
        }
    }
    kept
}

impl KeptOption {
    fn safe_value(&self, value: &str, names: &mut Names) -> Option<String> {
        let is_safe = match self.long {
            "partition" => return Some(names.list(Kind::TypedLabel, value)),
            "gpus" => {
                value.split([',', ':']).all(|part| part.parse::<u32>().is_ok() || names.is_public_label(part))
            }
            _ => value
                .split(|character| "0123456789:,-+%?@/._".contains(character))
                .all(|word| word.is_empty() || is_among(word, self.words)),
        };
        is_safe.then(|| value.to_owned())
    }
}
