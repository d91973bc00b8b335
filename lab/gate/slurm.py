"""Two made-up Slurm sites, each as the files of its folder."""

import random
import re
from datetime import datetime, timedelta

import sites
import submissions
from submissions import Mix

NODES = 64
ORIGIN = datetime(2025, 3, 3)

COMMON = """# The cluster
ClusterName=hall
SlurmctldHost=ctl
SlurmctldDebug=info
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdTimeout=300
MaxJobCount=50000
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=4000

SchedulerType=sched/backfill
SchedulerParameters=bf_continue,bf_interval=30,bf_window=2880,bf_max_job_test=500
PriorityType=priority/multifactor
PriorityDecayHalfLife=7-0
PriorityMaxAge=1-0
PriorityWeightAge=1000
PriorityWeightFairshare=2000
PriorityWeightJobSize=2000
PriorityWeightQOS=5000
PriorityWeightPartition=1000

NodeName=DEFAULT CPUs=64 RealMemory=512000 Gres=gpu:h100:8
NodeName=gpu[01-48] Features=ib
NodeName=gpu[49-64] Features=ib,nvme
PartitionName=batch Nodes=ALL Default=YES MaxTime=1-0 State=UP
PartitionName=debug Nodes=gpu[01-02] MaxTime=30 State=UP
"""
QOS_HEADER = "Name|Priority|Preempt|PreemptMode|GrpTRES|MaxWall|MaxTRESPU|MaxJobsPU\n"


def associations(qos: str) -> str:
    limits = {"nlp": "gres/gpu=384", "vision": "gres/gpu=320"}
    rows = ["Cluster|Account|User|ParentName|Share|GrpTRES|MaxJobs|QOS", f"hall|root|||1|||{qos}"]
    rows += [
        f"hall|{name}||{parent}|{shares}|{limits.get(name, '')}||{qos}"
        for name, (parent, shares) in sites.ACCOUNTS.items()
    ]
    rows += [f"hall|{account}|{user}||1|||{qos}" for user, account in sites.USERS.items()]
    return "".join(f"{row}\n" for row in [*rows, f"hall|ads|u99||1|||{qos}"])


def history(mix: Mix, jobs: int, seed: int) -> str:
    """The output of sacct, as if each job had started at once."""
    rng = random.Random(seed)
    rows = [
        "JobID|User|Account|QOS|Partition|Submit|Eligible|Start|End|Timelimit|State|ReqTRES|AllocTRES|Constraints"
    ]
    for number, job in enumerate(submissions.workload(mix, NODES * submissions.GPUS, jobs, seed), 1):
        nodes, _, _, cpus, memory = map(int, re.findall(r"\d+", job.request))
        tres = f"cpu={nodes * cpus},gres/gpu={job.gpus},mem={nodes * memory}G,node={nodes}"
        duration = min(job.duration, 60 * job.limit)
        submit, end = (
            (ORIGIN + timedelta(seconds=job.submit + after)).isoformat() for after in (0, duration)
        )
        state = "COMPLETED" if duration == job.duration else "TIMEOUT"
        feature = "nvme" if job.gpus <= 8 and rng.random() < 0.05 else ""
        cells = [number, job.user, sites.USERS[job.user], job.qos, job.partition, submit, submit, submit, end]
        limit = f"{job.limit // 60:02}:{job.limit % 60:02}:00"
        rows.append("|".join(map(str, [*cells, limit, state, tres, tres, feature])))
    return "".join(f"{row}\n" for row in rows)


def limits(jobs: int, seed: int) -> dict[str, str]:
    """A site with limits, and a partition for short jobs."""
    qos = [
        "normal|50||cluster|||gres/gpu=256|60",
        "high|100||cluster|||gres/gpu=128|",
        "low|0||cluster||||",
        "old|0||cluster||||",
    ]
    return {
        "slurm.conf": f"{COMMON}PartitionName=short Nodes=ALL MaxTime=2:00:00 PriorityJobFactor=10 State=UP\n",
        "qos.txt": QOS_HEADER + "".join(f"{row}\n" for row in qos),
        "associations.txt": associations("high,low,normal"),
        "job_submit.lua": "function slurm_job_submit(job, partitions, uid) return slurm.SUCCESS end\n",
        "jobs.txt": history(
            Mix(load=0.88, qos={"normal": 70, "high": 10, "low": 20}, short=True), jobs, seed
        ),
    }


def preemption(jobs: int, seed: int) -> dict[str, str]:
    """A site with topology/tree and preemption by QOS."""
    qos = ["normal|50||cluster||||", "high|100|low|cluster||||", "low|10||cluster||||"]
    leaves = [f"SwitchName=leaf{i + 1} Nodes=gpu[{16 * i + 1:02}-{16 * i + 16:02}]\n" for i in range(4)]
    return {
        "slurm.conf": f"{COMMON}TopologyPlugin=topology/tree\nPreemptType=preempt/qos\nPreemptMode=REQUEUE\n",
        "topology.conf": "".join(leaves) + "SwitchName=spine Switches=leaf[1-4]\n",
        "qos.txt": QOS_HEADER + "".join(f"{row}\n" for row in qos),
        "associations.txt": associations("high,low,normal"),
        "jobs.txt": history(Mix(load=0.88, qos={"normal": 60, "high": 15, "low": 25}), jobs, seed),
    }
