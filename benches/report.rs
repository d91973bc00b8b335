//! What report.html adds to the whole process of a run, with a million jobs on 100,000 GPUs.

mod halls;

use std::process::Command;
use std::time::Instant;

use halls::{HALL, LIMITS, PLAIN};

fn main() {
    println!("{:<12}{:>8}{:>18}{:>8}{:>7}", "limits", "run, s", "with a report, s", "added", "MB");
    for (name, parts) in [("none", &[PLAIN][..]), ("all", &[PLAIN, LIMITS, HALL])] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("hall.toml"), parts.concat()).unwrap();
        // `--open` writes the report alone, and with no PATH it finds no browser, after a few forks that count against it.
        let time = |flags: &[&str]| {
            let (began, mut command) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_rackwise")));
            command.args(["run", "hall.toml", "--json"]).args(flags).current_dir(&folder);
            assert!(command.env("PATH", "").env("TMPDIR", folder.path()).output().unwrap().status.success());
            began.elapsed().as_secs_f64()
        };
        let [plain, reported] = (0..5).fold([f64::MAX; 2], |[plain, reported], _| {
            [plain.min(time(&[])), reported.min(time(&["--open"]))]
        });
        let mut reports =
            std::fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path().join("report.html"));
        let size = reports.find_map(|path| path.metadata().ok()).unwrap().len() as f64 / 1e6;
        println!(
            "{name:<12}{plain:>8.2}{reported:>18.2}{:>7.0}%{size:>7.1}",
            100.0 * (reported / plain - 1.0)
        );
    }
}
