//! Judges each setting that the scenario has no key for. It is either known to be harmless, or named in
//! `[not_simulated]` with its effect.

use super::entry::{Entry, Pair, is_empty};
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;

/// What a setting belongs to.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Cluster,
    /// An option in the list of the cluster-wide setting of this name, such as `SchedulerParameters`.
    OptionOf(&'static str),
    Node,
    /// A line of gres.conf.
    Device,
    Partition,
    /// A switch or a block.
    Topology,
    Qos,
    Association,
    Reservation,
}

/// These settings change no schedule. They name hosts, files and plugins that run beside the scheduler, report a
/// status, or fill in a request, which sacct and squeue then show in full. A star stands for any ending.
const HARMLESS_IN_CLUSTER: &str = "AccountingStor* AcctGather* AllowSpecResourcesUsage Auth* AutoDetect \
    Backup* BatchStartTimeout Bcast* BOOT_TIME CacheGroups Certgen* Certmgr* CheckpointType ClusterName \
    CommunicationParameters Control* CoreSpecPlugin CpuFreq* CredType CryptoType DataParserParameters DebugFlags \
    DefaultStorage* DefCpuPerGPU DefMemPer* DisableRootJobs EioTimeout EpilogMsgTime EpilogTimeout ExtSensors* \
    FastSchedule FirstJobId FrontendName GetEnvTimeout GresTypes GroupUpdate* HashPlugin HASH_VAL HealthCheck* HttpParserType \
    InactiveLimit InteractiveStepOptions JobAcctGather* JobCheckpointDir JobComp* JobContainerType JobCredential* \
    JobDefaults JobFileAppend KeepAliveTime KillOnBadExit Launch* Layouts LicensesUsed LogTimeFormat Mail* \
    MaxArraySize MaxBatchRequeue MaxDBDMsgs MaxJobCount MaxJobId MaxMemPer* MaxNodeCount MaxStepCount \
    MaxTasksPerNode MCSParameters MemLimitEnforce MessageTimeout Metrics* MinJobAge Mpi* MsgAggregationParams \
    MULTIPLE_SLURMD NamespaceType NEXT_JOB_ID PluginDir PlugStackConfig PowerParameters PrEp* \
    PrioritySiteFactorParameters PrivateData ProctrackType PrologEpilogTimeout PrologFlags PrologTimeout Propagate* \
    RebootProgram ReconfigFlags Resume* ResvEpilog ResvProlog ReturnToService RoutePlugin SallocDefaultCommand \
    SbcastParameters SchedulerPort SchedulerRootFilter SchedulerTimeSlice ScronParameters Slurmctld* Slurmd* \
    SlurmSched* SlurmUser SLURM_* Srun* StateSaveLocation SuspendExc* SuspendProgram SuspendRate SuspendTimeout \
    Switch* Task* TCPTimeout TLS* TmpFS TrackWCKey TreeWidth Unkillable* UrlParserType UsePam VSizeFactor WaitTime \
    X11Parameters PMIx* Cgroup* Constrain* AllowedRAMSpace AllowedSwapSpace MaxRAMPercent MaxSwapPercent MinRAMSpace";
const HARMLESS_OPTIONS: &str = "allow_zero_lic bb_array_stage_cnt bf_continue bf_max_time bf_running_job_reserve \
    bf_yield_* build_queue_timeout correspond_after_task_cnt defer defer_batch \
    disable_hetjob_steps disable_job_shrink \
    disable_remote_singleton disable_user_top enable_hetjob_steps enable_job_state_cache enable_user_top \
    extra_constraints Ignore_NUMA ignore_prefer_validation jobs_per_user_* kill_invalid_depend max_array_tasks \
    max_depend_depth max_rpc_cnt max_sched_time max_script_size max_submit_line_size no_backup_scheduling \
    no_env_cache nohold_on_prolog_fail requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes send_user_signal \
    spec_cores_first step_retry_* whole_hetjob CR_CORE_DEFAULT_DIST_BLOCK CR_ONE_TASK_PER_CORE CR_Pack_Nodes \
    MULTIPLE_SHARING_GRES_PJ OTHER_CONS_* Route*";
const HARMLESS_IN_NODE: &str = "ActiveFeatures AllocMem AllocTRES Arch AvailableFeatures AveWatts BcastAddr Boards \
    BootTime CapWatts CfgTRES Comment ConsumedJoules CoreSpecCount CoresPerSocket CPUAlloc CpuBind CPUEfctv CPUErr \
    CPULoad CPUs CpuSpecList CPUTot CurrentWatts Extra ExtSensors* Feature Features FreeMem Gres GresDrain GresUsed \
    Instance* LastBusyTime LowestJoules MCS_label MemSpecLimit NextState NodeAddr NodeHostname OS Owner Partitions \
    Port Procs RealMemory Reason ReservationName ResumeAfterTime SlurmdStartTime Sockets SocketsPerBoard State \
    ThreadsPerCore TmpDisk TRESUsed Version Weight";
const HARMLESS_IN_DEVICE: &str = "AutoDetect Count File Flags Link Links MultipleFiles Name NodeName Type";
const HARMLESS_IN_PARTITION: &str = "AllocNodes Alternate CpuBind DefCpuPerGPU DefMemPer* DisableRootJobs Hidden \
    JobDefaults MaxMemPer* NodeIndices NodeSets PowerDownOnIdle ResumeTimeout SuspendTimeout TotalCPUs TotalNodes TRES";
const HARMLESS_IN_TOPOLOGY: &str = "BlockIndex BlockSize Level LinkSpeed Nodes Switches";
const HARMLESS_IN_QOS: &str = "Descr* ID";
const HARMLESS_IN_ASSOCIATION: &str =
    "Admin Comment DefAcct DefWCKey Flags ID LFT Lineage ParentID ParID RGT";
const HARMLESS_IN_RESERVATION: &str = "Accounts ALL_NODES AllowedPartitions Comment CoreCnt Duration Features \
    Groups IGNORE_JOBS MAINT NO_HOLD_JOBS_AFTER* NodeCnt OVERLAP PART_NODES PartitionName QOS SPEC_NODES State \
    STATIC* TRES USER_DELETE Users";

/// A setting with one of these values, or with a plugin such as `mcs/none`, is off.
const OFF: [&str; 9] = ["no", "none", "off", "false", "0", "unlimited", "infinite", "all", "-1"];

/// What each group of settings does on the real cluster, and which way the answer errs without it.
const EFFECTS: &[(&str, &str)] = &[
    ("Licenses bf_licenses", "Jobs also wait for licences, so real waits may be longer."),
    (
        "JobSubmitPlugins CliFilterPlugins",
        "A plugin may change or refuse a job as it is submitted. Recorded jobs show its changes, but added jobs do not.",
    ),
    (
        "SUSPEND",
        "A preempted job is suspended and keeps its GPUs. Here it is not preempted, so jobs that need only its CPUs wait longer.",
    ),
    ("GANG", "Jobs that share CPUs take turns on them, so they really run for longer."),
    ("WITHIN", "Jobs of one QOS may preempt each other. Here they do not, so there are too few preemptions."),
    (
        "PriorityUsageResetPeriod",
        "Past usage is cleared at set dates. Here it only decays, so heavy users stay behind for longer.",
    ),
    (
        "PrioritySiteFactorPlugin PriorityParameters",
        "The site's own plugin adds to priorities, so the real order of the queue may differ.",
    ),
    (
        "SuspendTime",
        "Idle nodes are powered down, and jobs wait for them to boot, so real waits are longer and idle power is lower.",
    ),
    (
        "ExclusiveUser MCSPlugin",
        "Jobs of different users or groups do not share a node, so fewer GPUs are usable and real waits are longer.",
    ),
    (
        "AllowGroups RootOnly ReqResv",
        "Only some users or jobs may use the partition. Here any job that names it may.",
    ),
    (
        "MaxCPUsPerNode MaxCPUsPerSocket",
        "The partition's jobs may use only some of each node's CPUs, so real waits may be longer.",
    ),
    (
        "Cores CPUs RestrictedCoresPerGPU ENFORCE_BINDING_GRES",
        "GPUs are tied to certain cores, so Slurm may pass over a node that has enough of both free.",
    ),
    (
        "Prolog PrologSlurmctld Epilog EpilogSlurmctld",
        "A script holds each job's nodes before or after it runs. If it is slow, real waits are longer.",
    ),
    (
        "CompleteWait reduce_completing_frag",
        "Scheduling pauses while jobs are completing, so real waits are a little longer.",
    ),
    (
        "RequeueExit RequeueExitHold",
        "Jobs with certain exit codes run again, which only a trace that has those runs shows.",
    ),
    ("ResvOverRun", "Jobs may run on after their reservation ends, so its nodes may be free later."),
    (
        "BurstBufferType BurstBuffer",
        "Jobs also wait for burst buffers and for staging, so real waits may be longer.",
    ),
    (
        "NodeFeaturesPlugins delay_boot",
        "Nodes may reboot to change their features for a job, so real waits may be longer.",
    ),
    (
        "FederationParameters",
        "Jobs may start on other clusters of the federation, so real waits may be shorter.",
    ),
    (
        "PowerPlugin GpuFreqDef",
        "Slurm caps power or sets clocks, so jobs may really run slower and draw less.",
    ),
    (
        "max_switch_wait",
        "Jobs that ask for --switches wait up to this long for them, so their real waits may be longer.",
    ),
    (
        "bf_busy_nodes pack_serial_at_end CR_Socket CR_Socket_Memory LL_SHARED_GRES Dragonfly SwitchAsNodeRank BlockAsNodeRank",
        "Slurm chooses nodes or cores in another way, so fragmentation may differ.",
    ),
    (
        "bf_hetjob_immediate bf_hetjob_prio",
        "Heterogeneous jobs are backfilled in another order, so their waits may differ.",
    ),
    ("preempt_reorder_count reorder_count min_exempt_priority", "Slurm may choose other jobs to preempt."),
    ("OverSubscribe", "Jobs that ask to may share CPUs. Here none does, so real waits may be shorter."),
    (
        "SelectTypeParameters",
        "The partition counts CPUs or memory in its own way, so more or fewer jobs may fit a node.",
    ),
    (
        "UsageThres",
        "Jobs of an association that has used more than its threshold are held, so real waits may be longer.",
    ),
    (
        "MinPrioThres MinPrioThreshold",
        "Jobs of low priority get no backfill reservation, so large ones may really wait longer.",
    ),
    (
        "EnforceUsageThreshold UsageFactorSafe Relative RequiresReservation",
        "The QOS holds jobs by a further rule, so real waits may differ.",
    ),
    (
        "FLEX MAGNETIC MaxStartDelay",
        "Jobs may cross the edge of the reservation. Here they may not, so real waits may be shorter.",
    ),
    (
        "REPLACE REPLACE_DOWN PURGE_COMP ANY_NODES",
        "The reservation changes its nodes or ends early. Here it keeps those that it had when it was saved.",
    ),
];
const UNKNOWN_EFFECT: &str =
    "Its effect is not known here; if it bears on scheduling, the answer may be wrong either way.";

pub(super) fn is_off(key: &str, value: &str) -> bool {
    let word = value.split_whitespace().next().unwrap_or_default();
    let word = word.strip_suffix("/none").map_or(word, |_| "none");
    // Releases up to 22.05 print this value where slurm.conf sets none.
    let is_default = key.eq_ignore_ascii_case("GpuFreqDef") && value == "high,memory=high";
    is_empty(word) || is_default || OFF.iter().any(|off| word.eq_ignore_ascii_case(off))
}

impl Scope {
    fn harmless(self) -> &'static str {
        match self {
            Self::Cluster => HARMLESS_IN_CLUSTER,
            Self::OptionOf(_) => HARMLESS_OPTIONS,
            Self::Node => HARMLESS_IN_NODE,
            Self::Device => HARMLESS_IN_DEVICE,
            Self::Partition => HARMLESS_IN_PARTITION,
            Self::Topology => HARMLESS_IN_TOPOLOGY,
            Self::Qos => HARMLESS_IN_QOS,
            Self::Association => HARMLESS_IN_ASSOCIATION,
            Self::Reservation => HARMLESS_IN_RESERVATION,
        }
    }

    /// Returns the name that `[not_simulated]` has for a setting.
    pub fn qualified(self, key: &str) -> String {
        let prefix = match self {
            Self::Cluster => return key.to_owned(),
            Self::OptionOf(setting) => setting,
            Self::Node => "Node",
            Self::Device => "gres.conf",
            Self::Partition => "Partition",
            Self::Topology => "Topology",
            Self::Qos => "QOS",
            Self::Association => "Association",
            Self::Reservation => "Reservation",
        };
        format!("{prefix} {key}")
    }

    /// Names a setting as not simulated, unless it is harmless or off. `owner` is the node, partition or other thing
    /// that has the setting, and is empty for the cluster.
    pub fn judge(self, key: &str, value: &str, owner: &str, cluster: &mut ImportedCluster) {
        if !is_off(key, value) {
            self.judge_flag(key, owner, cluster);
        }
    }

    /// Judges each key of an entry after the first, which names the owner.
    pub fn judge_entry(self, entry: &Entry, cluster: &mut ImportedCluster) {
        for Pair { key, value } in entry.pairs.iter().skip(1) {
            self.judge(key, value, entry.name(), cluster);
        }
    }

    /// Like `judge`, for a setting that is on by being there.
    pub fn judge_flag(self, key: &str, owner: &str, cluster: &mut ImportedCluster) {
        if key.is_empty() || is_listed(self.harmless(), key) {
            return;
        }
        let known = EFFECTS.iter().find_map(|&(names, effect)| {
            names.split(' ').find(|name| name.eq_ignore_ascii_case(key)).map(|name| (name, effect))
        });
        let (name, effect) = known.unwrap_or((key, UNKNOWN_EFFECT));
        cluster.not_simulated.add_for(self.qualified(name), effect, owner);
    }
}
