//! `rackwise forecast` on Slurm's files. Times are minutes from the snapshot, and the cluster is one node of 8 GPUs.

use serde_json::Value;

use crate::harness::*;

/// A Monday.
const TAKEN: &str = "2025-03-03T08:00:00Z";
const NODE: &str = "NodeName=n1 Gres=gpu:8\nPartitionName=batch Nodes=n1 Default=YES MaxTime=2-0\n";
const FIFO: &str = "PriorityType=priority/basic\n";
const QUEUE: &str = "JOBID|STATE|REASON|PARTITION|ACCOUNT|USER|PRIORITY|DEPENDENCY|NODES|NODELIST|TIME_LEFT|TIME_LIMIT|SUBMIT_TIME|TRES_ALLOC";
const SACCT: &str = "JobID|User|Account|Partition|State|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|ReqTRES|AllocTRES|SubmitLine";
const DAY: i64 = 1440;

fn date(minutes: i64) -> String {
    let moment = TAKEN.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_mins(minutes);
    moment.strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

#[derive(Clone)]
struct Job {
    id: String,
    user: &'static str,
    partition: &'static str,
    gpus: u32,
    limit: i64,
    submit: i64,
    start: Option<i64>,
    end: Option<i64>,
    /// How it ended, or why it waits.
    state: &'static str,
    priority: &'static str,
    dependency: &'static str,
    options: &'static str,
}

fn waiting(id: impl ToString, submit: i64) -> Job {
    Job {
        id: id.to_string(),
        user: "ada",
        partition: "batch",
        gpus: 8,
        limit: 600,
        submit,
        start: None,
        end: None,
        state: "Priority",
        priority: "",
        dependency: "",
        options: "",
    }
}

fn running(id: impl ToString, start: i64) -> Job {
    Job { start: Some(start), ..waiting(id, start) }
}

fn finished(start: i64, minutes: i64) -> Job {
    Job { end: Some(start + minutes), state: "COMPLETED", ..running(1_000_000 + start, start) }
}

/// Jobs of these lengths, one every ten hours up to the snapshot. A short job before them begins the history.
fn history(lengths: impl IntoIterator<Item = i64>) -> Vec<Job> {
    let mut jobs =
        Vec::from_iter((1..).zip(lengths).map(|(number, minutes)| finished(-600 * number, minutes)));
    jobs.push(finished(-600 * (jobs.len() as i64 + 1), 1));
    jobs
}

impl Job {
    fn in_squeue(&self) -> String {
        let Self { id, user, partition, gpus, limit, priority, dependency, .. } = self;
        let (state, reason, node) =
            if self.start.is_some() { ("RUNNING", "None", "n1") } else { ("PENDING", self.state, "") };
        let (left, submit) = (limit + self.start.unwrap_or(0), date(self.submit));
        format!(
            "{id}|{state}|{reason}|{partition}|lab|{user}|{priority}|{dependency}|1|{node}|{left}:00|{limit}:00|{submit}|gres/gpu={gpus}"
        )
    }

    fn in_sacct(&self) -> String {
        let Self { id, user, partition, gpus, limit, options, .. } = self;
        let [submit, start, end] =
            [Some(self.submit), self.start, self.end].map(|it| it.map_or("Unknown".into(), date));
        let (tres, elapsed) =
            (format!("gres/gpu={gpus},node=1"), 60 * (self.end.unwrap_or(0) - self.start.unwrap_or(0)));
        let (state, allocated) = match (self.start, self.end) {
            (None, _) => ("PENDING", ""),
            (_, None) => ("RUNNING", &*tres),
            _ => (self.state, &*tres),
        };
        format!(
            "{id}|{user}|lab|{partition}|{state}|{submit}|{submit}|{start}|{end}|{elapsed}|{limit}:00|{tres}|{allocated}|sbatch {options}"
        )
    }
}

fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{header}\n"), |text, row| text + &row + "\n")
}

fn sacct<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> String {
    table(SACCT, jobs.into_iter().map(Job::in_sacct))
}

fn undated(settings: &str, queue: &[Job], past: &[Job]) -> Folder {
    let folder = Folder::new()
        .with("site/slurm.conf", format!("{NODE}{settings}"))
        .with("site/queue.txt", table(QUEUE, queue.iter().map(Job::in_squeue)));
    if past.is_empty() { folder } else { folder.with("site/jobs.txt", sacct(past.iter().chain(queue))) }
}

fn site(settings: &str, queue: &[Job], past: &[Job]) -> Folder {
    undated(settings, queue, past).with("site/taken.txt", format!("rackwise snapshot taken at {TAKEN}\n"))
}

fn forecast(folder: &Folder, flags: &str) -> Value {
    folder.json(&format!("forecast site {flags}"))
}

fn of_job<'a>(forecast: &'a Value, id: &str) -> &'a Value {
    forecast["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .find(|job| job["id"] == id)
        .unwrap_or_else(|| panic!("{forecast}"))
}

/// The low end, the median and the high end of a job's wait, in whole minutes.
fn range(forecast: &Value, id: &str) -> [i64; 3] {
    ["low", "median", "high"]
        .map(|end| of_job(forecast, id)["wait"][end].as_f64().map_or(-1, |it| it as i64 / 60))
}

fn wait(forecast: &Value, id: &str) -> i64 {
    range(forecast, id)[1]
}

#[track_caller]
fn assert_range(actual: [i64; 3], expected: [i64; 3]) {
    assert!(
        actual.iter().zip(expected).all(|(it, wanted)| (it - wanted).abs() <= 5),
        "{actual:?} for {expected:?}"
    );
}

#[test]
fn jobs_run_as_long_as_those_of_the_history_and_not_to_their_limits() {
    let folder = site(FIFO, &[running(1, -20), waiting(3, -5), waiting(2, -10)], &history([60; 30]));
    let forecast = forecast(&folder, "--runs 19 --timezone Europe/Berlin");
    assert_eq!([range(&forecast, "2"), range(&forecast, "3")], [[40; 3], [100; 3]]);
    assert_has(
        of_job(&forecast, "2")["start"]["median"].as_str().unwrap(),
        &["2025-03-03T09:40:0", "+01:00"],
    );
    // The second job is behind the first for 40 minutes, and then first for 60.
    assert_eq!(
        [&of_job(&forecast, "2")["waits_for"], &of_job(&forecast, "3")["waits_for"]],
        ["Resources"; 2]
    );
}

#[test]
fn the_range_runs_from_the_tenth_percentile_to_the_ninetieth() {
    let short = |job: Job| Job { limit: 100, ..job };
    let past = Vec::from_iter(history((1..=100).map(|it| it * 37 % 101)).into_iter().map(short));
    let folder = site(FIFO, &[short(running(1, 0)), waiting(2, 0)], &past);
    assert_range(range(&forecast(&folder, "--runs 999 --horizon 1d"), "2"), [10, 50, 90]);
}

#[test]
fn a_job_that_has_outlasted_the_short_ones_is_a_long_one() {
    let past = history((0..100).map(|it| if it % 5 == 0 { 60 } else { 10 }));
    let wait_after =
        |elapsed: i64| wait(&forecast(&site(FIFO, &[running(1, -elapsed), waiting(2, 0)], &past), ""), "2");
    assert_eq!([wait_after(5), wait_after(15)], [10 - 5, 60 - 15]);
}

#[test]
fn jobs_that_have_not_finished_count_as_kaplan_and_meier_say() {
    // 35 jobs of 100 end at 10 minutes. The 45 that are seen for only 30 pass their weight on to the 20 that end at 60.
    // The median of the finished ones alone is 10, and of all lengths 30.
    for unfinished in [|job| Job { state: "PREEMPTED", ..job }, |job: Job| running(job.id, -30)] {
        let mut past = history([[10; 35].as_slice(), &[60; 20], &[30; 45]].concat());
        for job in &mut past[55..100] {
            *job = unfinished(job.clone());
        }
        let folder = site(FIFO, &[running(1, 0), waiting(2, 0)], &past);
        assert_eq!(range(&forecast(&folder, "--runs 199 --horizon 1d"), "2"), [10, 60, 60]);
    }
}

#[test]
fn run_times_follow_the_user_the_limit_and_the_array() {
    let kinds = [("ada", 600, 20), ("bob", 600, 200), ("ada", 300, 70)];
    let mut past = history((0..60).map(|it| kinds[it % 3].2));
    for (job, (user, limit, _)) in past.iter_mut().zip(kinds.iter().cycle()) {
        (job.user, job.limit) = (user, *limit);
    }
    for (array, minutes) in [(7, 5), (8, 130), (9, 40)] {
        past.extend((0..8).map(|task| Job {
            id: format!("{array}_{task}"),
            user: "eve",
            ..finished(-500, minutes)
        }));
    }
    let wait_behind =
        |job: Job| wait(&forecast(&site(FIFO, &[job, waiting(20, 0)], &past), "--runs 19"), "20");
    for (user, limit, minutes) in kinds {
        assert_eq!(wait_behind(Job { user, limit, ..running(1, 0) }), minutes);
    }
    assert_eq!(wait_behind(Job { user: "eve", submit: -500, ..running("8_8", 0) }), 130);
}

#[test]
fn a_waiting_job_goes_on_ageing_from_the_priority_that_squeue_gave() {
    // Age earns 100 an hour, for ten hours. Job 3 owes 850 to something else, and passes job 2 after 30 minutes.
    let settings = "PriorityType=priority/multifactor\nPriorityWeightAge=1000\nPriorityMaxAge=600\n";
    let first_after = |left: i64| {
        let queue = [
            running(1, left - 60),
            Job { priority: "1000", ..waiting(2, -700) },
            Job { priority: "950", ..waiting(3, -60) },
        ];
        forecast(&site(settings, &queue, &history([60; 30])), "--runs 9")["jobs"][0]["id"].clone()
    };
    assert_eq!([first_after(20), first_after(40)], ["2", "3"]);
}

#[test]
fn fair_share_goes_on_moving() {
    // The running job is ada's, and has 8 CPUs. After 30 minutes ada has used as much as bob.
    let settings =
        "PriorityType=priority/multifactor\nPriorityWeightFairshare=1000\nPriorityDecayHalfLife=0\n";
    let shares =
        "Account|User|RawShares|RawUsage\nroot|||14400\n lab||1|14400\n  lab|ada|1|0\n  lab|bob|1|14400\n";
    let first_after = |left: i64| {
        let bobs = Job { user: "bob", priority: "500", ..waiting(2, -9) };
        let queue = [running(1, left - 60), bobs, Job { priority: "1000", ..waiting(3, -8) }];
        let folder = site(settings, &queue, &history([60; 30])).with("site/sshare.txt", shares);
        forecast(&folder, "--runs 9")["jobs"][0]["id"].clone()
    };
    assert_eq!([first_after(20), first_after(40)], ["3", "2"]);
}

#[test]
fn later_arrivals_keep_their_time_of_day_and_their_working_days() {
    // On working days at 08:30, a job of two hours comes to a partition of a higher tier.
    let settings = format!("{FIFO}PartitionName=urgent Nodes=n1 PriorityTier=2\n");
    let mut past = history([60; 60]);
    let working_days = (-25..0_i64).filter(|day| day.rem_euclid(7) < 5);
    past.extend(working_days.map(|day| Job {
        partition: "urgent",
        user: "bob",
        ..finished(day * DAY + 30, 120)
    }));
    let wait_at = |taken: i64| {
        let folder = site(&settings, &[running(1, 0), waiting(2, 0)], &[]).with("past.txt", sacct(&past));
        range(&forecast(&folder, &format!("--runs 19 --trace past.txt --taken {}", date(taken))), "2")
    };
    assert_eq!([wait_at(0), wait_at(-2 * DAY), wait_at(60)], [[60 + 120; 3], [60; 3], [60; 3]]);
}

#[test]
fn nothing_after_the_snapshot_changes_a_byte_and_nor_do_threads() {
    let queue = [running(1, -20), waiting(2, -10), Job { gpus: 4, ..waiting(3, -5) }];
    let past = history((1..=40).map(|it| it * 37 % 101));
    let ended =
        |job: &Job, start, end, state| Job { start: Some(start), end: Some(end), state, ..job.clone() };
    let later = [
        ended(&queue[0], -20, 300, "PREEMPTED"),
        Job { submit: 300, ..ended(&queue[0], 400, 900, "COMPLETED") },
        Job { user: "eve", partition: "gone", ..finished(1, 500) },
        ended(&queue[1], 300, 301, "FAILED"),
        ended(&queue[2], 301, 400, "TIMEOUT"),
    ];
    let output = |folder: Folder, threads: &str, seed: u32| {
        let mut command = folder.command(&format!("forecast site --json --runs 19 --seed {seed}"));
        let output = command.env("RAYON_NUM_THREADS", threads).output().unwrap();
        assert!(output.status.success());
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    for make in [site, undated] {
        let expected = output(make(FIFO, &queue, &past), "1", 1);
        let whole = make(FIFO, &queue, &past).with("site/jobs.txt", sacct(later.iter().chain(&past)));
        assert_eq!(output(whole, "3", 1), expected);
        assert_ne!(output(make(FIFO, &queue, &past), "1", 2), expected);
    }
}

#[test]
fn the_default_horizon_is_a_week_or_the_time_of_two_thousand_arrivals() {
    let figures = |past: &[Job]| {
        let forecast = forecast(&site(FIFO, &[running(1, 0), waiting(2, 0)], past), "");
        [forecast["horizon"].as_f64().unwrap() / 3600.0, forecast["runs"].as_f64().unwrap()]
    };
    assert_eq!(figures(&history([1; 30])), [168.0, 100.0]);
    // At one job a minute, they take 33 hours and 20 minutes.
    assert_eq!(figures(&Vec::from_iter((1..=1000).map(|ago| finished(-ago, 1)))), [33.0, 100.0]);
}

#[test]
fn a_csv_history_is_cut_at_the_snapshot_too() {
    let csv = |jobs: &[(i64, i64)]| {
        table(
            "submit,duration,gpus",
            jobs.iter().map(|&(submit, minutes)| format!("{},{minutes}m,8", date(submit))),
        )
    };
    let past = Vec::from_iter((1..40).map(|it| (-200 * it, it * 37 % 101)));
    let output = |last: &[(i64, i64)]| {
        let folder =
            site(FIFO, &[running(1, -20), waiting(2, 0)], &[]).with("past.csv", csv(&[&past, last].concat()));
        folder.output("forecast site --trace past.csv --runs 19 --json")
    };
    assert_eq!(output(&[(-30, 31)]), output(&[(-30, 5000), (1, 5000)]));
}

#[test]
fn without_a_history_or_a_date_it_says_what_it_assumes() {
    let folder = undated(FIFO, &[Job { limit: 120, ..running(1, -20) }, waiting(2, 0)], &[]);
    let forecast = forecast(&folder, "--runs 999");
    assert_range(range(&forecast, "2"), [10, 50, 90]);
    assert!(forecast["taken"].is_null() && of_job(&forecast, "2")["start"]["median"].is_null());
    assert_has(&forecast["warnings"].to_string(), &["no history", "any time up to its limit", "no date"]);
}

#[test]
fn sacct_supplies_what_a_narrow_squeue_lacks() {
    let submitted = |id, options| Job { options, gpus: 1, user: "bob", ..waiting(id, -10) };
    let queue = [
        Job { gpus: 1, ..running(1, -20) },
        submitted(2, "-d afterok:1"),
        submitted(3, "--begin=now+25minutes"),
    ];
    let narrow = "JOBID|STATE|REASON|NODES|NODELIST|TIME_LEFT|TRES_ALLOC\n1|RUNNING|None|1|n1|580:00|gres/gpu=1\n\
        2|PENDING|Dependency|1||600:00|gres/gpu=1\n3|PENDING|BeginTime|1||600:00|gres/gpu=1\n";
    let past = Vec::from_iter(history([60; 30]).into_iter().map(|job| Job { gpus: 1, ..job }));
    let forecast =
        forecast(&undated(FIFO, &queue, &past).with("site/queue.txt", narrow), "--runs 9 --user bob");
    assert_eq!(forecast["taken"], date(0));
    assert_eq!([wait(&forecast, "2"), wait(&forecast, "3")], [40, 15]);
    assert_eq!(
        [&of_job(&forecast, "2")["waits_for"], &of_job(&forecast, "3")["waits_for"]],
        ["Dependency", "BeginTime"]
    );
}

#[test]
fn a_node_in_maintenance_comes_back_when_its_reservation_ends_unless_it_is_also_drained() {
    let job = |state: &str| {
        let (start, end) = (date(-30), date(45));
        let reservation =
            format!("ReservationName=m StartTime={start} EndTime={end}\n   Nodes=n1 Flags=MAINT\n");
        let folder = site(FIFO, &[waiting(2, -5)], &history([60; 30]))
            .with("site/nodes.txt", format!("NodeName=n1 CPUTot=1\n   Gres=gpu:8\n   State={state}\n"))
            .with("site/reservations.txt", reservation);
        let forecast = forecast(&folder, "--runs 9");
        format!("{} {}", of_job(&forecast, "2")["status"].as_str().unwrap(), wait(&forecast, "2"))
    };
    assert_eq!([job("IDLE+MAINTENANCE+RESERVED"), job("IDLE+DRAIN+MAINTENANCE")], ["starts 45", "never -1"]);
}

/// A site with a job of each status.
fn mixed() -> Folder {
    let depends = |id, dependency| Job { state: "Dependency", dependency, ..waiting(id, -1) };
    let queue = [
        running(1, -20),
        Job { user: "bob", ..waiting(2, -9) },
        waiting(3, -8),
        waiting(4, -7),
        Job { state: "JobHeldUser", ..waiting(5, -6) },
        Job { state: "PartitionTimeLimit", limit: 3 * DAY, ..waiting(6, -5) },
        Job { gpus: 16, ..waiting(7, -4) },
        depends(8, "afterok:5(unfulfilled)"),
        depends(9, "afterok:7(unfulfilled)"),
    ];
    site(&format!("{FIFO}JobSubmitPlugins=lua\n"), &queue, &history([60; 30]))
}

#[test]
fn a_job_with_no_start_gets_its_cause_and_no_date() {
    let forecast = forecast(&mixed(), "--runs 9 --horizon 2h");
    for (id, status, cause) in [
        ("4", "after_horizon", "Priority"),
        ("5", "not_forecast", "held"),
        ("6", "never", "PartitionTimeLimit"),
        ("7", "never", "16"),
        ("8", "not_forecast", "left out"),
        ("9", "never", "depends on"),
    ] {
        let job = of_job(&forecast, id);
        assert_eq!((&job["status"], range(&forecast, id)), (&status.into(), [-1; 3]), "{job}");
        assert!(job["start"]["low"].is_null());
        assert_has(&format!("{} {}", job["waits_for"], job["obstacle"]), &[cause]);
    }
    assert_has(&forecast["warning_codes"].to_string(), &["not_simulated"]);
}

#[test]
fn one_job_or_one_user_can_be_asked_for() {
    let ids = |flags| {
        let forecast = forecast(&mixed(), flags);
        Vec::from_iter(
            forecast["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(ids("--runs 9 --job 5 --job 3"), ["3", "5"]);
    assert_eq!(ids("--runs 9 --user bob"), ["2"]);
}

#[test]
fn a_new_job_is_backfilled_if_its_limit_is_short_enough() {
    let half = |job: Job| Job { gpus: 4, ..job };
    let mut past = history([60; 30]);
    past.iter_mut().step_by(2).for_each(|job| job.gpus = 4);
    let folder = site(FIFO, &[half(running(1, -20)), waiting(2, -5)], &past);
    let wait_with = |flags| wait(&forecast(&folder, &format!("--runs 9 --user bob --gpus 4 {flags}")), "new");
    // Job 2 is planned for when job 1 reaches its limit, in 580 minutes. It really runs from 40 to 100.
    assert_eq!([wait_with("--time-limit 9h"), wait_with("--time-limit 10h"), wait_with("")], [0, 100, 100]);
}

#[test]
fn the_text_and_the_errors_read_as_they_did() {
    let folder = mixed();
    let commands = [
        "site --runs 9 --horizon 2h",
        "site --job 1",
        "site --job 99",
        "site --horizon 29d",
        "site --taken noon",
        "site --gpus 8 --partition bacth",
        "site --gpus 8 --depends-on 5",
        "site/slurm.conf site/jobs.txt",
    ];
    let transcripts = commands.map(|command| {
        let Outcome { stdout, stderr, .. } = folder.run(&format!("forecast {command}"));
        format!("$ rackwise forecast {command}\n{stdout}{stderr}")
    });
    insta::assert_snapshot!(transcripts.join("\n"));
}

/// The running job ends after 10 more minutes, since every job of the history ran for an hour.
#[test]
fn a_job_is_not_forecast_if_what_it_waits_for_is_not_known() {
    let after = |id, dependency, options| Job { state: "Dependency", dependency, options, ..waiting(id, -5) };
    let queue = [
        running(7, -50),
        after(8, "afterany:6(unfulfilled)", ""),
        after(9, "singleton(unfulfilled)", "-d afterany:7"),
        after(10, "afternotok:7(unfulfilled)", ""),
        after(11, "afterany:7(unfulfilled)", ""),
    ];
    let found = undated(FIFO, &queue, &history([60; 20]))
        .json(&format!("forecast site --runs 9 --taken {}", date(0)));
    let jobs = found["jobs"].as_array().unwrap().iter();
    let jobs = jobs.map(|job| {
        (job["id"].as_str().unwrap(), job["wait"]["median"].as_f64().map(|it| (it / 60.0).round()))
    });
    assert_eq!(Vec::from_iter(jobs), [("11", Some(10.0)), ("8", None), ("9", None), ("10", None)]);
}

/// The array was submitted with one task at a time, and two run now. So the next two start together, as those end.
#[test]
fn an_array_s_raised_limit_is_seen_in_its_running_tasks() {
    let task =
        |job: Job| Job { gpus: 1, options: "--array=1-4%1", state: "JobArrayTaskLimit", submit: -50, ..job };
    let queue = [running("7_1", -50), running("7_2", -50), waiting("7_3", 0), waiting("7_4", 0)].map(task);
    let found = undated(FIFO, &queue, &history([60; 20]))
        .json(&format!("forecast site --runs 9 --taken {}", date(0)));
    let waits = found["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| (job["wait"]["median"].as_f64().unwrap() / 60.0).round());
    assert_eq!(Vec::from_iter(waits), [10.0, 10.0]);
}

#[test]
fn a_job_that_nothing_holds_after_hours_of_waiting_gets_a_warning() {
    let warnings = |submit| {
        let folder = undated(FIFO, &[waiting(7, submit)], &history([60; 20]));
        folder.run(&format!("forecast site --runs 9 --taken {}", date(0))).stderr
    };
    assert_eq!(
        [-300, -1].map(|submit| warnings(submit).contains("nothing in the files holds 1 job (7)")),
        [true, false]
    );
}

#[test]
fn a_new_job_that_slurm_would_refuse_or_read_otherwise_is_an_error() {
    let folder = undated(FIFO, &[running(7, -50)], &history([60; 20]))
        .with("site/qos.txt", "Name|Priority\nnormal|0\n");
    for (flags, cause) in
        [("--qos hgih", "no QOS"), ("--reservation r", "no reservation"), ("--time-limit 240", "add a unit")]
    {
        assert_has(&folder.refusal(&format!("forecast site --gpus 1 {flags}")), &[cause]);
    }
}
