//! Anonymises the tables of sacctmgr, sshare, squeue and sacct, whose cells are parted by bars.

use itertools::Itertools;

use super::names::{Kind, Names};
use super::{Listing, Rewritten, is_among, submit_line};

/// The columns that are kept, beside the limits.
const KEPT_COLUMNS: &str = "Cluster ID ParentID Share Priority GraceTime PreemptExemptTime PreemptMode Flags \
    UsageThres UsageFactor LimitFactor TRES TimeStart TimeEnd NodeName NodeNames \
    RawShares NormShares RawUsage NormUsage EffectvUsage FairShare LevelFS TRESRunMins \
    JobID Nice Dependency Nodes NodeList Time_Left Time_Limit Submit_Time Eligible_Time \
    TRES_Alloc TRES_Per_Node TRES_Per_Job Submit Eligible Start End ElapsedRaw Timelimit ReqTRES AllocTRES";

#[derive(Clone, Copy)]
enum Column {
    Kept,
    Emptied,
    Names(Kind),
    /// `CANCELLED by 1042` holds a user's number.
    State,
    /// A job's reason is one of Slurm's codes, or a sentence that may name accounts.
    Reason,
    Constraints,
    SubmitLine,
}

impl Column {
    fn titled(title: &str, listing: Listing) -> Self {
        match (title.to_ascii_lowercase().as_str(), listing) {
            ("reason" | "user", Listing::Events) => Self::Emptied,
            ("user", _) => Self::Names(Kind::User),
            ("account" | "parentname" | "par name", _) => Self::Names(Kind::Account),
            ("reservation", _) | ("name", Listing::PastReservations) => Self::Names(Kind::Reservation),
            ("partition" | "qos" | "def qos" | "preempt", _) | ("name", Listing::Qos) => {
                Self::Names(Kind::Label)
            }
            ("state", _) => Self::State,
            ("reason", _) => Self::Reason,
            ("constraints", _) => Self::Constraints,
            ("submitline", _) => Self::SubmitLine,
            (title, _) if ["grp", "max", "min"].iter().any(|limit| title.starts_with(limit)) => Self::Kept,
            (title, _) if is_among(title, KEPT_COLUMNS) => Self::Kept,
            _ => Self::Emptied,
        }
    }

    fn rewrite(self, cell: &str, names: &mut Names) -> String {
        match self {
            Self::Kept => cell.to_owned(),
            Self::Emptied => String::new(),
            Self::Names(kind) => names.list(kind, cell),
            Self::State => cell.split(' ').next().unwrap_or_default().to_owned(),
            Self::Reason => {
                let code = cell.split(',').next().unwrap_or_default();
                let is_code = code.starts_with(char::is_uppercase) && code.chars().all(char::is_alphabetic);
                if is_code && !names.is_user(code) { code.to_owned() } else { String::new() }
            }
            Self::Constraints => names.features(Kind::TypedLabel, cell),
            Self::SubmitLine => submit_line::scheduling_options(cell, names),
        }
    }
}

pub(super) fn rewrite(listing: Listing, text: &str, names: &mut Names) -> Rewritten {
    let mut lines = text.lines().filter(|line| !line.is_empty());
    let Some(header) = lines.next() else { return Rewritten { text: String::new(), lost_lines: 0 } };
    let titles = header.split('|').collect_vec();
    let columns = titles.iter().map(|title| Column::titled(title, listing)).collect_vec();
    let mut rewritten = Rewritten { text: format!("{header}\n"), lost_lines: 0 };
    for line in lines {
        let cells = match listing {
            Listing::Jobs => job_cells(line, &titles),
            _ => cells(line, &titles),
        };
        match cells {
            Some(cells) => {
                rewritten.text +=
                    &columns.iter().zip(cells).map(|(column, cell)| column.rewrite(cell, names)).join("|");
                rewritten.text.push('\n');
            }
            // A submit line may run over several lines, of which only the first can have options.
            None if listing == Listing::Jobs && !begins_with_job_id(line) => {}
            None => rewritten.lost_lines += 1,
        }
    }
    rewritten
}

/// Splits a row in which only the reason may hold bars.
fn cells<'a>(line: &'a str, titles: &[&str]) -> Option<Vec<&'a str>> {
    let mut cells = line.split('|').collect_vec();
    let surplus = cells.len().checked_sub(titles.len())?;
    if surplus > 0 {
        let reason = titles.iter().position(|title| title.eq_ignore_ascii_case("Reason"))?;
        cells.splice(reason..=reason + surplus, [""]);
    }
    Some(cells)
}

/// Splits a row of sacct. Its last two columns, the constraints and the submit line, may both hold bars.
fn job_cells<'a>(line: &'a str, titles: &[&str]) -> Option<Vec<&'a str>> {
    let has_both = titles.ends_with(&["Constraints", "SubmitLine"]);
    let mut cells = line.splitn(titles.len() - usize::from(has_both), '|').collect_vec();
    if has_both {
        let both = cells.pop()?;
        // Constraints have no spaces, so the submit line begins at the last bar before the first space.
        let bar = both[..both.find(' ').unwrap_or(both.len())].rfind('|').or(both.find('|'))?;
        cells.extend([&both[..bar], &both[bar + 1..]]);
    }
    let is_time = |cell: &str| cell.parse::<jiff::civil::DateTime>().is_ok();
    let is_row = cells.len() == titles.len()
        && begins_with_job_id(line)
        && titles.iter().zip(&cells).all(|(&title, cell)| title != "Submit" || is_time(cell));
    is_row.then_some(cells)
}

fn begins_with_job_id(line: &str) -> bool {
    line.split_once('|').is_some_and(|(id, _)| {
        id.starts_with(|first: char| first.is_ascii_digit())
            && id.chars().all(|character| "0123456789_+[]-,%:.".contains(character))
    })
}
