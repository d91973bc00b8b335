"""Random small scenarios that mix every feature, on random hardware."""

import random
import re

PLACEMENTS = "pack first-fit best-fit spread random slurm-tree slurm-block kueue kube-least kube-most fgd"
PLACEMENTS += " keep-shapes coolest slurm-flat"

RESEARCH_SCHEDULERS = ["srtf", "tiresias", "gavel", "themis", "optimus"]
RESEARCH_RULES = """
scheduler.options.preemption_cost = 40 | scheduler.options.preemption_cost = 3
scheduler.options.round = 100 | scheduler.options.round = 250
scheduler.options.threshold = 2000
scheduler.interval = 70
"""

SERVICE = """throughput = "10/s", latency = { quantile = 0.9, below = 1 }, \
demand = [{ for = 900, rate = "4/s" }, { for = 700, rate = "22/s" }, { for = 300, rate = "0/s" }]"""

MODEL_SERVICE = """model = "llama-3.1-8b", input_tokens = { exponential = 900 }, output_tokens = 40, max_batch = 8, \
demand = [{ for = 900, rate = "0.5/s" }, { for = 100, rate = "30/s" }, { for = 300, rate = "0/s" }]"""

# Each line is left out, or else gives one of its choices, which `|` parts.
RULES = """
scheduler.backfill = "none" | scheduler.backfill = "conservative" | scheduler.backfill = "greedy"
scheduler.order = "sjf" | scheduler.order = "fair-share" | scheduler.order = "multifactor"
scheduler.preemption = true
scheduler.interval = 70
scheduler.depth = 1 | scheduler.depth = 4
scheduler.overrun = "kill"
scheduler.relocate = ["throttled", "defragment"] | scheduler.relocate = ["defragment"]
scheduler.power = "admit"
scheduler.cooling = "predicted" | scheduler.cooling = "measured"
warmup = 1000
failures.nodes = { mtbf = 30000, repair = 700 } | failures.nodes = { mtbf = 2e5, repair = { exponential = 3000 } }
failures.racks = { each = "rack", mtbf = 20000, repair = 400 } | failures.pdus = { each = "pdu", mtbf = 9000, repair = 500 }
failures.gpus = { each = "gpu", mtbf = 2e5, repair = 900 } | failures.jobs = { each = "job", mtbf = 6000 }
events.gpus = { kind = "outage", target = "rack1", gpus = 2, at = 1100, for = 1500 } \
| events.crash = { kind = "fault", target = "j1", at = 500, every = 2700 }
start = 2027-01-01
checks = { every = 1700, require = ["wait.p95 <= 100"] }
workload.growth = "10%..30%/h"
orders.o = { offer = "cloud", at = 800, until = 5000 } | orders.o = { offer = "cloud", units = 2 }
events.work = { kind = "maintenance", target = "n", at = 3000, for = 300, batch = 3, notice = 1000 }
events.drain = { kind = "maintenance", target = "rack1", at = 5000, for = 900, notice = 800, cordon = true }
events.hot = { kind = "derate", target = "cdu", at = 700, for = 900, every = 3000, to = 0.6 }
events.feed = { kind = "derate", target = "pdu1", at = 2500, for = 2000, to = 0.3 }
events.disk = { kind = "outage", target = "near", at = 4000, for = 1000 }
reservations.r = { tenant = "b", nodes = "n[1-2]", at = 2000, for = 3000 } \
| reservations.r = { tenant = "b", gpus = 8, within = "rack", at = 1000, for = 5000, protect = ["power"] }
shapes.s = { gpus = 16, within = "rack", cpus = 9 } | shapes.s = { gpus = 3 }
failover = { each = ["rack", "pdu"], samples = 2, min_priority = 1, preempt = true, effort = 500 }
contracts.a = { tenant = "a", window = 200, up_to = 32, period = 4000, price = 2 } \
| contracts.a = { tenant = "a", window = 200, resilience = { each = ["rack"], places = 2 } }
services.s = { gpus = 4, tenant = "a", SERVICE } | services.s = { gpus = 8, priority = 1, profile = "p", SERVICE }
services.m = { gpus = 2, ttft = { quantile = 0.9, below = 1 }, MODEL } | services.m = { prefill.gpus = 2, timeout = 60, MODEL } \
| services.m = { replicas = { min = 0, max = 3 }, timeout = 200, method = "curves", priority = 1, MODEL }
failures.slow = { each = "gpu", mtbf = 1e5, repair = 900, to = 0.5 } | events.slow = { kind = "slow", target = "rack1", at = 900, for = 2000, to = 0.3 }
jobs.train = { gpus = 16, profile = "t", steps = 3000, submit = 200 } | jobs.train = { gpus = 8, profile = "t", tokens = "50M" }
"""

# The other schedulers refuse these settings of the built-in one.
BUILT_IN_ONLY = (
    "scheduler.backfill",
    "scheduler.order",
    "scheduler.preemption",
    "scheduler.depth",
    "scheduler.interval",
)
SLURM_RULES = """
SchedulerType = "sched/builtin" | SchedulerType = "sched/backfill"
SchedulerParameters.bf_interval = 7 | SchedulerParameters.bf_interval = 300 | SchedulerParameters.bf_interval = -1
SchedulerParameters.bf_window = 10 | SchedulerParameters.bf_resolution = 600 | SchedulerParameters.bf_resolution = 1
SchedulerParameters.bf_max_job_test = 3 | SchedulerParameters.bf_max_job_user = 1 | SchedulerParameters.bf_max_job_start = 1
SchedulerParameters.default_queue_depth = 2 | SchedulerParameters.partition_job_depth = 1
SchedulerParameters.bf_min_age_reserve = 500 | SchedulerParameters.bf_job_part_count_reserve = 1
SchedulerParameters.assoc_limit_stop = true | SchedulerParameters.bf_one_resv_per_job = true
SchedulerParameters.preempt_youngest_first = true | SchedulerParameters.preempt_strict_order = true
PriorityType = "priority/basic" | PriorityFlags = "NO_FAIR_TREE,MAX_TRES" | PriorityFlags = "DEPTH_OBLIVIOUS,ACCRUE_ALWAYS"
PriorityWeightAge = 1000 | PriorityWeightJobSize = 1000
PriorityWeightFairshare = 5000
PriorityWeightQOS = 2000 | PriorityWeightTRES = "CPU=100,GRES/gpu=3000"
PriorityDecayHalfLife = "00:20:00" | PriorityMaxAge = "00:30:00"
AccountingStorageEnforce = "safe" | AccountingStorageEnforce = "none"
EnforcePartLimits = "ALL" | EnforcePartLimits = "ANY"
PreemptExemptTime = "00:03:00"
OverTimeLimit = "00:05:00" | KillWait = 0
JobRequeue = false
partitions.front.PriorityTier = 2 | partitions.back.PriorityTier = 2
partitions.front.MaxTime = "00:30:00" | partitions.front.MaxNodes = 2 | partitions.front.AllowAccounts = "a"
partitions.front.OverSubscribe = "EXCLUSIVE" | partitions.front.QOS = "low" | partitions.front.State = "DOWN"
partitions.back.Default = true
partitions.back.GraceTime = 60 | partitions.back.TRESBillingWeights = "CPU=1,GRES/gpu=16"
qos.low.MaxJobsPerUser = 2 | qos.low.MaxTRESPerUser = "gres/gpu=16" | qos.low.GrpTRES = "node=4"
qos.low.GraceTime = "00:02:00" | qos.low.PreemptMode = "CANCEL" | qos.low.Flags = "NoReserve"
qos.high.MaxWall = "00:40:00" | qos.high.GrpTRESRunMins = "gres/gpu=900" | qos.high.MaxSubmitJobsPerUser = 3
qos.high.Flags = "DenyOnLimit,OverPartQOS" | qos.high.UsageFactor = 2
accounts.a.GrpTRES = "gres/gpu=24" | accounts.a.GrpTRES = "node=5" | accounts.a.GrpTRESMins = "gres/gpu=2000"
accounts.b.Parent = "a" | accounts.b.Fairshare = 5 | accounts.b.MaxJobsAccrue = 1
accounts.c.users.ann.MaxJobs = 1 | accounts.c.users.ann.RawUsage = 100000
"""

KUEUE_RULES = """
fairSharing = true
preemptionStrategies = ["LessThanInitialShare"] | preemptionStrategies = ["LessThanOrEqualToFinalShare"]
waitForPodsReady.enable = false | waitForPodsReady.timeout = 200
waitForPodsReady.blockAdmission = true | waitForPodsReady.backoffLimitCount = 1 | waitForPodsReady.recoveryTimeout = 50
cohorts.inner.parentName = "outer"
cohorts.inner.quotas.new.gpu = { nominalQuota = 4, lendingLimit = 6 } | cohorts.outer.quotas.new.gpu.nominalQuota = 8
flavors.new.topologyName = "tree" | flavors.new.topologyName = "across"
flavors.old.topologyName = "tree" | flavors.old.tolerations = "old"
"""
QUEUE_RULES = """
queueingStrategy = "StrictFIFO"
weight = 0 | weight = 3
withinClusterQueue = "LowerPriority" | withinClusterQueue = "LowerOrNewerEqualPriority"
whenCanBorrow = "TryNextFlavor"
whenCanPreempt = "MayStopSearch" | preference = "PreemptionOverBorrowing"
quotas.new.gpu.borrowingLimit = 8 | quotas.new.gpu.lendingLimit = 4
quotas.any.cpu.nominalQuota = 60 | quotas.any.pods.nominalQuota = 12
"""
SCHEDULER_RULES = """
scoringStrategy = "MostAllocated" | resources = { gpu = 3, cpu = 1 }
preemption = false
gangs = true | balancedResources = ["cpu", "memory", "gpu"]
"""
KUBERNETES_TERMS = [
    *['affinity = "driver>560;metadata.name in (m1,m2)"', 'tolerations = "old"', "gang = true"],
    *["pod_priority = 5", "preempts = false", 'preferred_affinity = "50:driver=550"', "cancel_after = 700"],
]

PROFILES = """
[profiles]
p = { scaling = 0.8, on_failure = "replace", restart = 30, checkpoint = { every = 250, takes = 10 }, efficiency = 0.9 }
q = { speed.A100 = 0.5, network = { share = 0.2, rate = "10GB/s" }, group = { nodes = 2, share = 0.1, rate = "90GB/s" } }
r = { checkpoint = { every = 100, takes = 0 }, phases = [{ for = 100, load = 0.5 }, { for = 150, load = 1 }] }
s = { load = 0.6, storage = { share = 0.2, rate = "1GB/s" }, checkpoint = { every = 400, size = "20GB" } }
t = { training = { model = "llama-3.1-8b", global_batch = 8, tp = 4, pp = 2 }, checkpoint = { every = 200, async = true } }
"""

SHAPES = [
    *["gpus = 1", "gpus = 1", "gpus = 2", "gpus = 3", "gpus = 4", "gpus = 8", "gpus = 13"],
    *["gpus = 0.25", "gpus = 0.6", "gpus = 0, cpus = 4", "gpus = 0, nodes = 2, cpus = 8"],
    'gpus = 2, memory = "100GB", grow_after = 100, grow_by = 3',
    'gpus = 16, within = "rack"',
    'gpus = 8, within = "rack", grow_after = 200, grow_by = 4',
    'gpus = 12, within = "rack", relax_after = 300',
    'gpus = 24, prefer = "rack"',
    "gpus = 7, nodes = 3",
    "gpus = 6, gpus_per_task = 1",
    'gpus = 12, gpus_per_task = 2, prefer = "rack"',
    'gpus = 6, gpus_per_task = 2, prefer = "node"',
    "gpus = 16, nodes = 4, segment = 2",
    "gpus = 8, gpus_per_task = 2, segment = 2",
    'gpus = 20, span = "rack:2"',
    'gpus = 10, exclusive = "rack"',
    'gpus = 6, nodes = 2, exclusive = "node"',
]
PLAIN_SHAPES = [
    *["gpus = 1", "gpus = 1", "gpus = 2", "gpus = 3", "gpus = 4", "gpus = 8", "gpus = 13", "gpus = 24"],
    *['gpus = 12, within = "rack"', "gpus = 6, nodes = 3", "gpus = 6, gpus_per_task = 1"],
]
PLAIN_RULES = """
scheduler.backfill = "conservative"
scheduler.order = "sjf" | scheduler.order = "fair-share" | scheduler.depth = 6 | scheduler.interval = 70
scheduler.power = "admit" | scheduler.cooling = "predicted" | scheduler.cooling = "measured"
tenants.a.quota = 24 | scheduler.preemption = true | scheduler.overrun = "kill"
failures.nodes = { mtbf = 1e5, repair = 700 } | events.work = { kind = "maintenance", target = "rack1", at = 1500, for = 300 }
"""
TERMS = ['gpu = "H100"', 'needs = "driver=570"', 'partition = "front"', 'on = "rack1"', 'dataset = "d"']
STATES = ["completed", "failed", "node_fail", "out_of_memory", "timeout", "cancelled"]


def hardware(rng: random.Random) -> tuple[list[str], int]:
    """A cluster's lines of TOML, and its number of GPUs. Some clusters have more nodes than one word of the simulator holds."""
    lines, gpus, has_cpus = [], 0, rng.random() < 0.5
    for name, model, driver in [("n", "H100", 570), ("m", rng.choice(["A100", "H100"]), 550)]:
        count, size = rng.choice([8, 11, 16, 70] if name == "n" else [1, 4, 7]), rng.choice([4, 8, 8])
        keys = [f"count = {count}", f'gpu = "{model}"', f"gpus = {size}", f'labels.driver = "{driver}"']
        keys += ["price = 1", f'sharing = "{rng.choice(["none", "fraction", "time-slice", "mig"])}"']
        keys += ["replicas = 3"] * ("time-slice" in keys[-1]) + ['cpus = 64, memory = "500GB"'] * has_cpus
        if name == "m" and rng.random() < 0.3:
            keys.append("installed = 1000, qualified = 2500, retired = 9000")
        lines.append(f"nodes.{name} = {{ {', '.join(keys)} }}")
        gpus += count * size
    rack = rng.choice([3, 4, 4, 8])
    lines += [
        f'network.rack = {{ size = {rack}, bandwidth = "100GB/s", uplink = "{rng.choice([8, 800])}GB/s" }}',
        f'power.pdu = {{ size = 4, limit = "{rng.choice([30, 35, 90])}kW", units = 2, spare = {rng.randrange(2)} }}',
        f'cooling.cdu = {{ size = 6, capacity = "{rng.choice([45, 52, 200])}kW", lag = 200 }}',
        'storage.near = { nodes = "n[1-6]", bandwidth = "3GB/s", datasets = ["d"] }',
        'storage.far = { bandwidth = "2GB/s", datasets = ["d"] }',
        'partition.front.nodes = "n[1-7]"',
        'offers.cloud = { nodes = { count = 2, gpu = "H200", gpus = 8 }, lead_time = 200, price = 1 }',
    ]
    if rng.random() < 0.7:
        lines.append(f'network.leaf = {{ size = {2 * rack}, bandwidth = "20GB/s" }}')
    if rng.random() < 0.2:
        lines.append('site.east = { nodes = "m", transfer = 100, link = "1GB/s" }')
    return lines, gpus


def some_of(rng: random.Random, rules: str) -> list[str]:
    lines = rules.strip().splitlines()
    return [rng.choice(line.split("|")).strip() for line in lines if rng.random() < 0.35]


def slurm_settings(rng: random.Random) -> list[str]:
    preempt_type = rng.choice(["none", "qos", "partition_prio"])
    settings = [f'PreemptType = "preempt/{preempt_type}"', "qos.low.Priority = 1", "qos.high.Priority = 9"]
    settings += ['qos.high.Preempt = "low,normal"', "accounts.a.Fairshare = 2", *some_of(rng, SLURM_RULES)]
    if preempt_type != "none":
        settings.append(f'PreemptMode = "{rng.choice(["REQUEUE", "REQUEUE", "CANCEL"])}"')
    lines = ['scheduler.kind = "slurm"', 'partition.back.nodes = "n[4-8],m"']
    return lines + [f"slurm.{setting}" for setting in settings]


def slurm_keys(rng: random.Random, number: int, has_partition: bool) -> list[str]:
    """A job depends only on one before it in the file, which may still be submitted later."""
    kind = rng.choice(["after", "afterany", "afterok", "afternotok"])
    rare = [f'depends_on = "{kind}:j{rng.randrange(number)}"'] if number else []
    rare += ["begin_after = 400", f"cancel_after = {rng.choice([0, 300, 1500])}", "nice = 500"]
    keys = [f'user = "{rng.choice(["ann", "bob"])}"', f'qos = "{rng.choice(["low", "normal", "high"])}"']
    if not has_partition and rng.random() < 0.3:
        keys.append(f'partition = "{rng.choice(["front", "back", "front,back"])}"')
    return keys + [key for key in rare if rng.random() < 0.08]


def slurm_groups(rng: random.Random) -> list[str]:
    """The tasks of an array, and the parts of a heterogeneous job."""
    terms = (
        f'submit = {100 * rng.randrange(50)}, duration = 600, time_limit = 900, tenant = "b", user = "ann"'
    )
    tasks = [f"jobs.7_{task} = {{ gpus = 2, array_limit = 2, {terms} }}" for task in range(5)]
    return tasks + [f'jobs."8+{part}" = {{ gpus = {rng.choice([1, 4, 8])}, {terms} }}' for part in range(2)]


def kubernetes_settings(rng: random.Random, gpus: int) -> list[str]:
    """The tenants b and c are ClusterQueues, and the jobs of a go straight to kube-scheduler."""
    kueue = [
        'topologies.tree.levels = ["rack", "node"]',
        'topologies.across.levels = ["row"]',
        "flavors.any = {}",
    ]
    kueue += ['flavors.new.nodeLabels.driver = "570"', 'flavors.old.nodeLabels.driver = "550"']
    kueue += some_of(rng, KUEUE_RULES)
    flavors = rng.choice([["new"], ["new", "old"], ["old", "new"]])
    for queue in "bc":
        keys = [f"quotas.{flavor}.gpu.nominalQuota = {gpus // rng.choice([2, 4, 9])}" for flavor in flavors]
        keys += [f'cohortName = "{rng.choice(["inner", "inner", "outer"])}"', *some_of(rng, QUEUE_RULES)]
        if rng.random() < 0.6:
            keys.append(f'reclaimWithinCohort = "{rng.choice(["Any", "LowerPriority"])}"')
            keys += ['borrowWithinCohort = "LowerPriority"'] * (rng.random() < 0.3)
        kueue += [f"queues.{queue}.{key}" for key in keys]
    lines = ['scheduler.kind = "kubernetes"', "network.row = { size = 5, nested = false }"]
    lines += [f"kube_scheduler.profiles.default-scheduler.{key}" for key in some_of(rng, SCHEDULER_RULES)]
    return lines + [f"kueue.{key}" for key in kueue]


def kubernetes_groups(rng: random.Random) -> list[str]:
    """Workloads of a leader and its workers, and jobs that have begun by time 0."""
    lines = []
    for name in "uvw":
        terms = f'submit = {100 * rng.randrange(30)}, tenant = "{rng.choice("abc")}", part_of = "{name}"'
        terms += rng.choice(["", ', within = "rack", podset_group = "g"', ', within = "row"'])
        lines.append(f"jobs.{name}-leader = {{ gpus = {rng.choice([0, 1])}, duration = 800, {terms} }}")
        lines.append(f"jobs.{name}-workers = {{ gpus = 12, gpus_per_task = 4, duration = 900, {terms} }}")
    for keys in [
        'gpus = 4, running_on = "n1"',
        'gpus = 12, gpus_per_task = 4, bound_on = "n2"',
        'admitted_in = "new"',
    ]:
        lines.append(
            f'jobs.begun{len(lines)} = {{ {keys}, duration = 2000, tenant = "{rng.choice("abc")}" }}'
        )
    return lines


def job(rng: random.Random, number: int, has_mig: bool, kind: str) -> str:
    keys = [rng.choice(SHAPES + ['mig = "2g.20gb"'] * 2 * has_mig)]
    keys += [term for term in TERMS if rng.random() < 0.06]
    if "cpus" not in keys[0] and rng.random() < 0.4:
        keys.append(f"cpus = {rng.choice([2, 10, 24])}")
    if rng.random() < 0.6:
        keys.append(f'profile = "{rng.choice("pqrs")}"')
    if rng.random() < 0.15:
        keys.append(f'state = "{rng.choice(STATES)}"')
    submit, duration, limit = (100 * rng.randrange(*span) for span in [(0, 70), (0, 25), (1, 35)])
    keys += [f"submit = {submit}", f"duration = {duration}", f"time_limit = {limit}"]
    keys += [f"priority = {rng.randrange(3)}", f'tenant = "{rng.choice("abc")}"']
    if kind == "kubernetes":
        keys += [term for term in KUBERNETES_TERMS if rng.random() < 0.1]
        if "grow_by" in keys[0]:
            keys = ['tenant = "a"' if key.startswith("tenant") else key for key in keys]
    if kind == "research" and "grow_by" not in keys[0] and rng.random() < 0.4:
        keys += [f"min_gpus = {rng.choice([1, 2, 4])}", f"max_gpus = {rng.choice([3, 8, 40])}"]
    if kind == "slurm":
        keys += slurm_keys(rng, number, any(key.startswith("partition") for key in keys))
    return f"jobs.j{number} = {{ {', '.join(keys)} }}"


def plain_scenario(seed: int) -> str:
    """Few features at once, and a long queue. The built-in scheduler takes its shortcuts only in such scenarios."""
    rng = random.Random(seed)
    lines, gpus = hardware(rng)
    if rng.random() < 0.5:
        lines = [re.sub(r"\d+kW", "900kW", line) for line in lines]
    lines += [
        f"seed = {seed}",
        f'scheduler.placement = "{rng.choice(PLACEMENTS.split() + ["pack", "coolest"] * 4)}"',
        'partition.back.nodes = "m"',
        'partition.middle.nodes = "n[6-8]"',
    ]
    lines += some_of(rng, PLAIN_RULES)
    shapes = rng.sample(PLAIN_SHAPES, rng.randint(2, 6))
    partitions = rng.choice([[""], [""], ["front", "back"], ["", "front", "back", "middle"]])
    most_cpus, slack = rng.choice([0, 8, 14]), rng.choice([[1.0], [1.0, 2.0, 4.0], [0.7, 1.0, 3.0]])
    for number in range(60 + gpus // 2):
        shape, partition, duration = rng.choice(shapes), rng.choice(partitions), 100 * rng.randrange(1, 25)
        keys = [shape, f"submit = {100 * rng.randrange(30)}", f'tenant = "{rng.choice("abc")}"']
        keys += [f"duration = {duration}", f"time_limit = {duration * rng.choice(slack)}"]
        keys += [f"priority = {rng.randrange(2)}", f"cpus = {rng.randint(0, most_cpus) * 2}"]
        keys += [f'partition = "{partition}"'] * bool(partition)
        lines.append(f"jobs.j{number} = {{ {', '.join(keys)} }}")
    return "\n".join([*lines, "tenants.b.weight = 2"])


def scenario(seed: int) -> str:
    rng = random.Random(seed)
    lines, gpus = hardware(rng)
    has_mig = any('"mig"' in line for line in lines)
    kind = ["builtin", "kubernetes", "slurm", "research"][seed % 4]
    is_slurm = kind == "slurm"
    placements = PLACEMENTS.split() + ["slurm-flat", "slurm-flat", "slurm-tree", "slurm-block"] * 4 * is_slurm
    placements += ["kubernetes"] * (80 if kind == "kubernetes" else 0)
    lines += [f"seed = {seed}", f'scheduler.placement = "{rng.choice(placements)}"']
    lines.append(f"tenants = {{ a = {{ quota = {gpus // 3}, borrow = {gpus // 4} }}, b.weight = 2 }}")
    lines += [
        line.replace("SERVICE", SERVICE).replace("MODEL", MODEL_SERVICE) for line in some_of(rng, RULES)
    ]
    if kind != "builtin":
        lines = [line for line in lines if not line.startswith(BUILT_IN_ONLY)]
    if kind == "kubernetes":
        taint = rng.choice(["old", "old:PreferNoSchedule"])
        lines = [line.replace("nodes.m = {", f'nodes.m = {{ taints = ["{taint}"],') for line in lines]
        lines += kubernetes_settings(rng, gpus) + kubernetes_groups(rng)
    if kind == "research":
        lines += some_of(rng, RESEARCH_RULES)
        lines.append(f'scheduler.kind = "{rng.choice(RESEARCH_SCHEDULERS)}"')
    if is_slurm:
        lines += slurm_settings(rng) + slurm_groups(rng)
    if rng.random() < 0.7 or any(line.startswith("services") for line in lines):
        lines.append("until = 12000")
    lines.append('jobs.first = { duration = 1500, submit = 1000, tenant = "a" }')
    lines += [job(rng, number, has_mig, kind) for number in range(20 + gpus // 3)]
    return "\n".join(lines) + PROFILES
