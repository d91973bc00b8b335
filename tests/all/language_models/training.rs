//! Jobs with a `training` table.

use rackwise::{JobTraining, Summary};

use crate::harness::*;

const EIGHT_B: &str = "model = 'llama-3.1-8b', sequence = 8192, global_batch = 128";
const SEVENTY_B: &str = "model = 'llama-3.1-70b', sequence = 8192, global_batch = 128";

fn scenario(hardware: &str, training: &str, job: &str) -> String {
    format!("{hardware}\nprofiles.p.training = {{ {training} }}\njobs.j = {{ profile = 'p', {job} }}\n")
}

fn trained(scenario: &str) -> (JobTraining, Summary) {
    let summary = simulation(scenario).run().unwrap();
    (summary.training.as_ref().unwrap().by_job["j"], summary)
}

#[test]
fn a_step_on_one_node_is_as_the_manual_works_it_out() {
    let (job, summary) =
        trained(&scenario(&nodes(1, 8), &format!("{EIGHT_B}, fsdp = false"), "gpus = 8, steps = 1000"));
    let (layer, embedding) = (4096.0 * (2.0 * 40.0 * 128.0 + 3.0 * 14336.0), 4096.0 * 128256.0);
    let weights = 32.0 * layer + 2.0 * embedding;
    let of_token = 6.0 * (32.0 * layer + embedding) / (0.49 * 989e12)
        + 32.0 * 6.0 * 8192.0 * 4096.0 / (0.3 * 989e12)
        + 32.0 * 3.0 * 2.0 * (8.0 * 4096.0 + 3.0 * 14336.0) / 3350e9;
    let exchange = 0.1 * 4.0 * weights * (7.0 / 8.0) / (0.8 * 450e9);
    let step = 16.0 * 8192.0 * of_token + exchange + 28.0 * weights / 8.0 / 3350e9;
    assert_near(job.step_time, step, 1e-6);
    assert_near(summary.end, 1000.0 * step, 1e-6);
    let flops = 6.0 * (32.0 * layer + embedding) + 12.0 * 32.0 * 8192.0 * 4096.0;
    assert_near(job.mfu, flops * 128.0 * 8192.0 / (8.0 * 989e12 * step), 1e-6);
    assert_eq!((job.ettr, job.steps), (1.0, 1000.0));
}

#[test]
fn step_times_are_near_published_ones() {
    // Korthikanti et al., arXiv 2205.05198, Table 5.
    let a100 = "nodes.n = { count = 8, gpu = 'A100', gpus = 8 }";
    for (recompute, seconds) in [("full", 18.13), ("selective", 13.75)] {
        let layout =
            "model = 'gpt-3-175b', sequence = 2048, global_batch = 64, tp = 8, pp = 8, interleave = 3";
        let (job, _) =
            trained(&scenario(a100, &format!("{layout}, recompute = '{recompute}'"), "gpus = 64, steps = 9"));
        assert_near(job.step_time, seconds, 0.1);
    }
}

#[test]
fn the_pipelines_bubble_shrinks_with_interleaving() {
    let step = |interleave| {
        let layout =
            format!("model = 'llama-3.1-70b', global_batch = 8, tp = 8, pp = 8, interleave = {interleave}");
        trained(&scenario(&nodes(8, 8), &layout, "gpus = 64, steps = 9")).0.step_time
    };
    assert_near(step(1) / step(2), (8.0 + 7.0) / (8.0 + 3.5), 0.02);
}

#[test]
fn tokens_are_whole_steps_on_any_gpu_and_in_a_trace() {
    let hardware = nodes(1, 8) + "nodes.b = { count = 1, gpu = 'B200', gpus = 8 }";
    let [slow, fast] = ["n", "b"]
        .map(|on| trained(&scenario(&hardware, EIGHT_B, &format!("gpus = 8, tokens = '1B', on = '{on}'"))).0);
    assert_eq!([slow.steps, fast.steps], [954.0; 2]);
    assert_near(slow.step_time / fast.step_time, 2250.0 / 989.0, 0.02);

    let with_trace = |trace: &str| {
        format!("{hardware}\nprofiles.p.training = {{ {EIGHT_B} }}\nworkload.inline = '''{trace}'''")
    };
    assert_eq!(trained(&with_trace("id,submit,gpus,profile,steps\nj,0,8,p,954")).0, slow);
    // A trace that has run times keeps them, whatever else it counts.
    assert_eq!(
        simulation(&with_trace("id,submit,gpus,duration,steps\nj,0,8,60,many")).run().unwrap().end,
        60.0
    );
}

#[test]
fn a_job_goes_only_where_it_fits_in_memory() {
    let job = |hardware: &str, keys: &str| {
        scenario(hardware, &format!("{SEVENTY_B}, tp = 8{keys}"), "gpus = 8, steps = 1")
    };
    let refusal = Folder::new().with("s.toml", job(&nodes(1, 8), "")).refusal("run s.toml");
    // 70.55 billion weights of 16 bytes, on 8 GPUs.
    assert_has(&refusal, &["s.toml:4", "does not fit in memory", "needs 141.1 GB", "has 80 GB"]);
    let mixed = nodes(1, 8) + "nodes.b = { count = 1, gpu = 'B200', gpus = 8 }";
    assert_eq!(hosts(crate::harness::job(&record(&job(&mixed, "")), "j")), "b1:8");

    let large = |keys| {
        scenario(
            &nodes(1, 8),
            &format!("{EIGHT_B}, micro_batch = 4, fsdp = true{keys}"),
            "gpus = 8, steps = 9",
        )
    };
    assert_has(
        &Folder::new().with("s.toml", large(", recompute = 'none'")).refusal("run s.toml"),
        &["for activations"],
    );
    let ((chosen, summary), (full, _)) = (trained(&large("")), trained(&large(", recompute = 'full'")));
    assert!((0.78..0.95).contains(&(chosen.step_time / full.step_time)));
    assert_has(&summary.assumptions.concat(), &["layers recomputed"]);
}

#[test]
fn a_tensor_parallel_group_that_is_cut_pays_for_the_network() {
    let layout = "model = 'llama-3.1-8b', sequence = 8192, global_batch = 16, tp = 8";
    let run = |rest: &str, nodes_of_job| {
        trained(&scenario(
            &(nodes(2, 8) + rest),
            layout,
            &format!("gpus = 8, steps = 100, nodes = {nodes_of_job}"),
        ))
    };
    // Each GPU sends this much in a step. Over NVLink a fifth of that time shows, and between nodes all of it.
    let bytes = 16.0 * 32.0 * 4.0 * (2.0 * 7.0 / 8.0) * 8192.0 * 4096.0 * 2.0;
    let whole = run("", 1).0.step_time;
    for (network, rate) in [("", 4.0 * 50e9), ("network.leaf.bandwidth = '400Gb/s'", 50e9)] {
        let (job, summary) = run(network, 2);
        assert_near(job.step_time - whole, bytes / (0.8 * rate) - 0.2 * bytes / (0.8 * 450e9), 1e-3);
        assert_near(summary.gpu_hours.slowed.network * 3600.0, 8.0 * 100.0 * (job.step_time - whole), 1e-3);
    }
}

#[test]
fn a_group_that_spans_nodes_is_kept_in_one_rack() {
    let racks = "nodes.n = { count = 6, gpu = 'GB200', gpus = 4 }\nnetwork.rack.size = 3\nscheduler.placement = 'first-fit'";
    let run = |keys| {
        trained(&scenario(
            racks,
            &format!("{SEVENTY_B}, tp = 8, pp = 2"),
            &format!("gpus = 16, steps = 9{keys}"),
        ))
        .0
    };
    let in_one_rack = trained(&scenario(
        &racks.replace("size = 3", "size = 6"),
        &format!("{SEVENTY_B}, tp = 8, pp = 2"),
        "gpus = 16, steps = 9",
    ))
    .0;
    assert_near(run("").step_time, in_one_rack.step_time, 0.01);
    assert!(run(", segment = 1").step_time > 1.3 * in_one_rack.step_time);
}

#[test]
fn sharded_weights_hide_behind_computing_until_the_uplink_is_too_thin() {
    let step = |uplink: &str| {
        let hardware = nodes(2, 8) + &format!("network.leaf = {{ size = 1, uplink = '{uplink}' }}");
        trained(&scenario(&hardware, &format!("{EIGHT_B}, fsdp = true"), "gpus = 16, steps = 99")).0.step_time
    };
    assert_near(step("200GB/s"), step("400GB/s"), 0.05);
    // Eight micro-batches each move 6 bytes of 15/16 of the weights.
    assert_near(step("10GB/s"), 8.0 * 6.0 * 8.03e9 * (15.0 / 16.0) / (0.8 * 10e9), 0.01);
}

#[test]
fn the_ettr_leaves_out_checkpoints_restarts_and_lost_work() {
    let rest = "profiles.p.checkpoint.every = 1000\nprofiles.p.restart = 300\nstorage.fs.bandwidth = '1GB/s'
        events.x = { kind = 'fault', target = 'j', at = 1500 }";
    let (job, summary) = trained(&(scenario(&nodes(1, 8), EIGHT_B, "gpus = 8, duration = 1800") + rest));
    // A checkpoint has 14 bytes for each of 8.03 billion weights.
    assert_near(summary.gpu_hours.overhead.checkpoint * 3600.0 / 8.0, 112.4, 1e-3);
    assert_near(job.ettr, 1800.0 / (1500.0 + 300.0 + 800.0), 1e-6);
}

#[test]
fn a_hugging_face_config_gives_the_model() {
    let config = r#"{"text_config": {"model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048, "head_dim": 128,
        "num_attention_heads": 32, "num_key_value_heads": 4, "intermediate_size": 6144, "moe_intermediate_size": 768,
        "num_experts": 128, "num_experts_per_tok": 8, "vocab_size": 151936}}"#;
    let text = scenario(&nodes(2, 8), "model = 'own', ep = 8", "gpus = 16, steps = 5")
        + "models.own.config = 'config.json'";
    let folder = Folder::new().with("in/s.toml", &text).with("in/config.json", config);
    let built_in = folder.json("run in/s.toml --set profiles.p.training.model=Qwen3-30B-A3B");
    assert_eq!(folder.json("run in/s.toml")["training"], built_in["training"]);
    let folder = folder.with("in/config.json", r#"{"kv_lora_rank": 512}"#);
    assert_has(&folder.refusal("run in/s.toml"), &["config.json", "latent attention"]);
}

#[test]
fn a_layout_that_makes_no_sense_is_refused() {
    let cases = [
        ("profiles.p.training.tp=3", "divide the model's 32 heads"),
        ("profiles.p.training.pp=3", "multiple of tp × pp × cp, which is 3"),
        ("profiles.p.training.ep=2", "has no experts"),
        ("profiles.p.training.global_batch=4", "without a micro-batch"),
        ("profiles.p.training.precision=fp4", "H100 has no tflops.fp4"),
        ("profiles.p.scaling=0.9", "both training and scaling"),
        ("jobs.j.profile=inference", "only a job whose profile has a training table"),
        ("jobs.j.max_gpus=16", "has one size"),
        ("jobs.j.steps=1e17", "1,000 years"),
    ];
    let folder = Folder::new().with("s.toml", scenario(&nodes(1, 8), EIGHT_B, "gpus = 8, steps = 1"));
    for (set, why) in cases {
        assert_has(&folder.refusal(&format!("run s.toml --set {set}")), &[why]);
    }
    assert_eq!(folder.json("run s.toml --set jobs.j.duration=60")["end"], 60.0);
}

#[test]
fn a_measured_mfu_sets_the_step_time_and_a_speed_is_refused() {
    let text = scenario(&nodes(1, 8), &format!("{EIGHT_B}, mfu = 0.3"), "gpus = 8, steps = 1000");
    let (job, _) = trained(&text);
    assert_near(job.mfu, 0.3, 1e-6);
    assert_eq!(job.tokens, 1000.0 * 128.0 * 8192.0);
    let folder = Folder::new().with("s.toml", text);
    assert_has(&folder.refusal("run s.toml --set profiles.p.speed.A100=0.4"), &["training.mfu"]);
}

#[test]
fn a_duration_holds_on_a_gpu_that_can_run_the_job() {
    let hardware = "nodes.a = { count = 1, gpu = 'A100', gpus = 8 }\n".to_owned() + &nodes(1, 8);
    let text = scenario(&hardware, &format!("{EIGHT_B}, precision = 'fp8'"), "gpus = 8, duration = 1000");
    assert_eq!(trained(&text).1.end, 1000.0);
    let refusal = Folder::new().with("s.toml", text).refusal("run s.toml --set jobs.j.measured_on=A100");
    assert_has(&refusal, &["could not have run there"]);
}

#[test]
fn experts_are_split_over_both_tensor_and_expert_groups() {
    // Mixtral 8x22B has 135.3 billion weights in experts and 5.3 in the rest: 4 × (135.3 / 64 + 5.3 / 8) + 12 × 140.6 / 64 GB.
    let model = "models.m = { layers = 56, hidden = 6144, heads = 48, kv_heads = 8, ffn = 16384, vocab = 32768, \
                 experts = 8, experts_per_token = 2 }\ngpus.H100.memory = '30GB'";
    let text =
        scenario(&(nodes(8, 8) + model), "model = 'm', tp = 8, ep = 8, fsdp = false", "gpus = 64, steps = 1");
    assert_has(&Folder::new().with("s.toml", text).refusal("run s.toml"), &["needs 37.5 GB"]);
}

#[test]
fn tied_embeddings_are_held_once() {
    // Gemma 2 2B has 2.61 billion weights, of 16 bytes each.
    let config = r#"{"model_type": "gemma2", "num_hidden_layers": 26, "hidden_size": 2304, "head_dim": 256,
        "num_attention_heads": 8, "num_key_value_heads": 4, "intermediate_size": 9216, "vocab_size": 256000}"#;
    let hardware = nodes(1, 8) + "models.m.config = 'config.json'\ngpus.H100.memory = '30GB'";
    let folder = Folder::new()
        .with("config.json", config)
        .with("s.toml", scenario(&hardware, "model = 'm'", "gpus = 1, steps = 1"));
    assert_has(&folder.refusal("run s.toml"), &["needs 41.8 GB"]);
}

#[test]
fn a_trace_mixes_steps_and_durations_and_survives_conversion() {
    let folder = Folder::new()
        .with("s.toml", format!("{}profiles.p.training = {{ {EIGHT_B} }}", nodes(2, 8)))
        .with("t.csv", "id,submit,gpus,profile,duration,steps\na,0,8,p,,10\nb,0,8,,5,\n")
        .with("both.csv", "id,submit,gpus,profile,tokens,steps\na,0,8,p,1B,10\n");
    let converted = folder.output("trace convert t.csv");
    let folder = folder.with("again.csv", converted);
    folder.output("run s.toml --trace again.csv --out out");
    let rows = folder.rows("out/jobs.csv");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (&*row["id"], &*row["ettr"]))), [("a", "1"), ("b", "")]);
    assert_has(&folder.refusal("run s.toml --trace both.csv"), &["both.csv:2", "steps and tokens"]);
}

#[test]
fn capacity_knows_how_long_steps_take() {
    let window = "events.m = { kind = 'maintenance', target = 'n', at = '1h', for = '1h' }";
    let folder = Folder::new()
        .with("s.toml", format!("{}profiles.p.training = {{ {EIGHT_B} }}\n{window}", nodes(1, 8)));
    let fits = |steps| {
        folder.output(&format!("capacity s.toml --profile p --gpus 8 --steps {steps}")).contains("It fits")
    };
    assert_eq!([fits(10), fits(10_000)], [true, false]);
}

#[test]
fn a_slow_gpu_holds_up_every_job_that_shares_it() {
    let text = "nodes.n = { count = 1, gpu = 'H100', gpus = 1, sharing = 'fraction' }
        jobs = { a = { gpus = 0.5, duration = 100 }, b = { gpus = 0.5, duration = 100, submit = 20 } }
        failures.s = { each = 'gpu', mtbf = 0.1, repair = 1000, to = 0.5 }";
    let run = record(text);
    assert_near(job(&run, "a").end().unwrap(), 200.0, 0.01);
    assert_eq!(job(&run, "b").end(), Some(220.0));
}
