//! Reads `sacct` output of a million rows and of ten million, beside a bare pass of the csv crate over the same file.
//! Compare the figures of one run.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::civil::DateTime;

use rand::{RngExt, SeedableRng};

/// The columns that the manual asks for. Every row is a job, since steps and unfinished jobs are cheaper to pass over.
fn write(path: &Path, rows: u64) {
    let (mut file, mut random) =
        (BufWriter::new(File::create(path).unwrap()), rand_chacha::ChaCha8Rng::seed_from_u64(1));
    let date = |seconds: u64| DateTime::constant(2025, 1, 1, 0, 0, 0, 0) + Duration::from_secs(seconds);
    writeln!(
        file,
        "JobID|Account|Partition|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|ReqTRES|AllocTRES"
    )
    .unwrap();
    for row in 0..rows {
        // A third of the jobs are tasks of arrays, and a tenth wait for another job first.
        let id = if row / 20 % 3 == 0 {
            format!("{}_{}", 5_000_000 + row / 20 * 20, row % 20)
        } else {
            (5_000_000 + row).to_string()
        };
        let (submit, hold) = (3 * row, if random.random_range(0..10) == 0 { 600 } else { 0 });
        let (start, elapsed) = (submit + hold + random.random_range(0..900), random.random_range(1..40_000));
        let [submit, eligible, start, end] = [submit, submit + hold, start, start + elapsed].map(date);
        let gpus = 1_u32 << random.random_range(0..7);
        let (cpus, memory) = (gpus * random.random_range(1..13), gpus * 8 * random.random_range(1..11));
        let tres =
            format!("billing={cpus},cpu={cpus},gres/gpu={gpus},mem={memory}G,node={}", gpus.div_ceil(8));
        let (account, partition) =
            (random.random_range(0..200), ["train", "short", "debug"][random.random_range(0..3)]);
        let limit = ["12:00:00", "1-00:00:00", "3-00:00:00", "UNLIMITED"][random.random_range(0..4)];
        writeln!(file, "{id}|account{account}|{partition}|{submit}|{eligible}|{start}|{end}|{elapsed}|{limit}|{tres}|{tres}").unwrap();
    }
}

fn bare(path: &Path) -> u64 {
    let (mut reader, mut record) =
        (csv::ReaderBuilder::new().delimiter(b'|').from_path(path).unwrap(), csv::ByteRecord::new());
    std::iter::from_fn(|| reader.read_byte_record(&mut record).unwrap().then_some(1)).sum()
}

/// The whole of `trace stats`, which also works out its figures.
fn stats(path: &Path) -> Option<u64> {
    let output = Command::new(env!("CARGO_BIN_EXE_rackwise"))
        .args(["trace", "stats", "--json"])
        .arg(path)
        .output()
        .unwrap();
    serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["jobs"].as_u64()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let files = [1_000_000, 10_000_000].map(|rows| (rows, folder.path().join(format!("{rows}.txt"))));
    files.iter().for_each(|(rows, path)| write(path, *rows));
    // The four are timed in turn, so that a slow spell of the machine falls on all of them.
    let mut best = [[f64::MAX; 2]; 2];
    for _ in 0..5 {
        for ((rows, path), best) in files.iter().zip(&mut best) {
            let began = Instant::now();
            assert_eq!(bare(path), *rows);
            let between = Instant::now();
            assert_eq!(stats(path), Some(*rows));
            *best =
                [best[0].min((between - began).as_secs_f64()), best[1].min(between.elapsed().as_secs_f64())];
        }
    }
    println!("{:>10}{:>10}{:>10}{:>10}{:>18}", "rows", "csv, s", "sacct, s", "over csv", "over a million");
    for ((rows, _), [bare, own]) in files.iter().zip(best) {
        println!("{rows:>10}{bare:>10.3}{own:>10.3}{:>10.2}{:>18.1}", own / bare, own / best[0][1]);
    }
}
