//! Requests to a language model: a CSV file with a row for each, such as Azure's traces of LLM inference.

use std::path::Path;

use super::date::{Date, Period, TimestampParser, day_numbers_warning, with_day_or_month_first};
use super::header::{Header, listed_names};
use super::{Trace, rows};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;
use crate::base::units::{Time, parse_number, parse_whole};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::serving::{Measurement, TokenRequest};

/// Each column, with the names that it may have. The first three are required.
const COLUMNS: [(&str, &[&str]); 5] = [
    ("time", &["time", "timestamp", "arrival", "arrivaltime", "arrivedat"]),
    ("input_tokens", &["inputtokens", "contexttokens", "prompttokens", "requesttokens", "inputlength"]),
    (
        "output_tokens",
        &["outputtokens", "generatedtokens", "completiontokens", "responsetokens", "outputlength"],
    ),
    ("ttft", &["ttft"]),
    ("latency", &["latency", "e2elatency"]),
];

/// The rows of one file, in order of time.
pub(crate) struct RequestLog {
    /// There is at least one, and its time counts from the beginning of the run.
    pub requests: Vec<TokenRequest>,
    /// The rows that have both a TTFT and a latency.
    pub measurements: Vec<Measurement>,
}

struct RequestRow {
    time: Time,
    tokens: [u32; 2],
    /// An index into the measured times of the file, or `u32::MAX`.
    measured: u32,
}

/// Dates in the file are aligned with `period`, if they overlap it. Otherwise the first is put at 0.
pub(crate) fn read(path: &Path, period: Option<Period>, warnings: &mut Vec<Warning>) -> Result<RequestLog> {
    let (zone, known) = (period.map(|period| period.origin).and_then(Date::zone), warnings.len());
    with_day_or_month_first(Input::open(path)?, path, zone, |input, timestamps| {
        warnings.truncate(known);
        read_rows(input, path, period, timestamps, warnings)
    })
}

fn read_rows(
    input: Input,
    path: &Path,
    period: Option<Period>,
    timestamps: &mut TimestampParser,
    warnings: &mut Vec<Warning>,
) -> Result<RequestLog> {
    let file = path.display().to_string();
    let header = Header::find(input.head(), &COLUMNS.map(|(_, names)| names).concat())
        .ok_or_else(|| Error::new("the file is empty").at(&file))?;
    let [time, input_tokens, output_tokens, ttft, latency] =
        find_columns(&header).map_err(|error| error.at(&file))?;
    let (mut all, mut measured, mut empty, mut tally) = (Vec::new(), Vec::new(), 0_u64, Trace::new(path));
    rows::read(input, &header, &mut tally, |row, _| {
        let Some(time) = row.parse(time, |text| timestamps.read(text))? else {
            return Ok(Some("with no time"));
        };
        let [Some(input), Some(output)] = row.parse_each([input_tokens, output_tokens], token_count)? else {
            return Ok(Some("with no count of tokens"));
        };
        empty += u64::from(input == 0 || output == 0);
        let place = match row.parse_each([ttft, latency], millis)? {
            [Some(ttft), Some(latency)] if ttft > latency => {
                return Err(
                    Error::new("the ttft is longer than the latency").help("both count from the arrival")
                );
            }
            [Some(ttft), Some(latency)] if ttft > 0.0 => {
                measured.push([ttft, latency]);
                measured.len() as u32 - 1
            }
            _ => u32::MAX,
        };
        all.push(RequestRow { time, tokens: [input.max(1), output.max(1)], measured: place });
        limits::REQUESTS.check(all.len() as u64).map(|()| None)
    })?;
    warnings.extend(tally.skipped_in_file());
    warnings.extend(day_numbers_warning(&format!("the times in {file}"), all.iter().map(|row| row.time)));
    warnings.extend((empty > 0).then(|| {
        WarningCode::AssumedValue
            .with(format!("0 tokens are taken as 1, in {} of {file}", counted(empty, "row")))
    }));
    all.sort_by_key(|row| row.time);
    let (first, last) =
        all.first().zip(all.last()).ok_or_else(|| Error::new("the file has no requests").at(&file))?;
    let unaligned = timestamps.date_of(first.time).map_or(Time::ZERO, |_| first.time);
    let origin = timestamps.aligned_origin([first.time, last.time], period).unwrap_or(unaligned);
    let early = all.partition_point(|row| row.time < origin);
    warnings.extend((early > 0).then(|| {
        WarningCode::SkippedInput
            .with(format!("{file} has {} from before the run begins", counted(early, "request")))
    }));
    let rows = &all[early..];
    let measurements = rows.iter().enumerate().filter_map(|(index, row)| {
        measured.get(row.measured as usize).map(|&[ttft, latency]| Measurement { index, ttft, latency })
    });
    let requests = rows.iter().map(|&RequestRow { time, tokens: [input, output], .. }| TokenRequest {
        time: (time - origin).millis() as f64,
        input,
        output,
    });
    Ok(RequestLog { requests: requests.collect(), measurements: measurements.collect() })
}

fn find_columns(header: &Header) -> Result<[Option<usize>; COLUMNS.len()]> {
    let mut columns = [None; COLUMNS.len()];
    for (index, (name, aliases)) in COLUMNS.into_iter().enumerate() {
        columns[index] = match header.columns_named(aliases)[..] {
            [column] => Some(column),
            [] if index >= 3 => None,
            _ => {
                let found = listed_names(&header.names);
                return Err(Error::new(format!(
                    "a file of requests needs one column for {name}; this has {found}"
                ))
                .help("begin it with the line time,input_tokens,output_tokens"));
            }
        };
    }
    Ok(columns)
}

fn token_count(text: &str) -> Result<u32> {
    let count = parse_whole(text)?;
    limits::TOKENS.check(count).map(|()| count as u32)
}

/// Parses a measured time, which is not rounded. A bare number is seconds.
fn millis(text: &str) -> Result<f64> {
    let millis = match text.strip_suffix("ms") {
        Some(number) => parse_number(number)?,
        None => 1000.0 * parse_number(text.strip_suffix('s').unwrap_or(text))?,
    };
    Time::rounded_up(millis).map(|_| millis)
}
