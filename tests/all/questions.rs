//! The worked questions, and the manual's other examples, show what their commands print.

use crate::harness::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(project(&format!("docs/{name}.md"))).unwrap()
}

/// Runs the commands of a text in turn. Each line that is shown must be printed, and in that order.
fn holds(section: &str) {
    let blocks = section.split("```").filter_map(|block| block.strip_prefix("console"));
    let sessions = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ rackwise ").skip(1)));
    assert!(!sessions.is_empty());
    let folder = Folder::new().with_copy("scenarios", &project("scenarios"));
    for session in sessions {
        let session = session.replace("\\\n", "");
        let (command, shown) = session.split_once('\n').unwrap();
        let outcome = folder.run(command);
        let status = i32::from(shown.starts_with("Failed"));
        assert_eq!(outcome.status, Some(status), "{command}\n{}", outcome.stderr);
        let mut printed = outcome.stdout.lines();
        for line in shown.lines().filter(|line| !["", "…"].contains(&line.trim())) {
            assert!(
                printed.any(|it| it == line),
                "`{command}` did not print\n{line}\nbut\n{}",
                outcome.stdout
            );
        }
    }
}

#[test]
fn the_other_pages_examples() {
    holds(&(page("failover") + &page("studies") + &page("remedies")));
}

macro_rules! questions {
    ($($number:literal $name:ident)*) => {$(
        #[test]
        fn $name() {
            holds(page("questions").split("\n## ").find(|it| it.starts_with(concat!($number, ". "))).unwrap());
        }
    )*};
}

questions! {
    1 where_the_compute_goes
    2 why_a_large_job_waits
    3 which_segment_size
    4 how_to_order_maintenance
    5 how_to_meet_a_failed_pump
    6 how_many_racks_fit_a_hall
    7 whether_failover_holds
    8 when_new_racks_count
    9 how_to_share_gpus
    10 whether_latency_holds
    11 which_offer_is_cheaper
    12 whether_ci_catches_a_regression
    13 what_to_order_and_when
    14 whether_to_sign
    15 whether_the_slo_survives_a_lost_cdu
    16 the_ettr_of_a_run_like_llama_3
    17 how_many_gpus_keep_a_ttft_through_a_cooling_fault
}
