#!/usr/bin/env python3
"""Records what a real slurmctld does with a seeded workload.

    sudo lab/record.py B --seed 1 --out /tmp/B1

It needs root, a C compiler, and the packages that README.md names. Everything runs in new PID, mount,
network (loopback only), IPC and host-name namespaces. So the host's own Slurm files and users are not
touched, and every daemon ends with this process.
"""

import argparse
import csv
import ctypes
import mmap
import os
import random
import re
import select
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sites
import submissions
from sites import Nodes, Site
from submissions import Job

HERE = Path(__file__).resolve().parent
EPOCH = 1740960000  # 2025-03-03 00:00 UTC, when the workload begins
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TZ": "UTC", "LC_ALL": "C"}
VIRTUAL = ENV | {"LD_PRELOAD": "/run/lab/vclock.so", "VCLOCK": "/run/lab/clock"}

SLURM_CONF = """ClusterName=lab
SlurmctldHost=ctl(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=/var/spool/slurm/ctld
SlurmdSpoolDir=/var/spool/slurm/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd-%n.log
SlurmdDebug=error
SlurmdParameters=config_overrides
SlurmdTimeout=0
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
"""
DBD_CONF = """AuthType=auth/none
DbdHost=localhost
SlurmUser=root
LogFile=/var/log/slurm/slurmdbd.log
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
MARIADB = (
    "mariadbd --no-defaults --user=root --datadir=/var/spool/mysql --socket=/run/mysqld.sock "
    "--bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 "
    "--skip-name-resolve --tmpdir=/run/lab --innodb-log-file-size=32M --innodb-lock-wait-timeout=900 "
    "--log-error=/var/log/slurm/mariadb.log"
)

WIDE = (
    "JobID,JobIDRaw,User,Account,QOS,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,State,"
    "ReqTRES,AllocTRES,NNodes,NCPUS,NodeList,Priority,Reason,Flags,Constraints,Reservation,SubmitLine"
)
LIMITS = (
    "GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmitJobs,GrpWall,"
    "MaxTRESPerJob,MaxTRESPerNode,MaxTRESMinsPerJob,MaxWall"
)
AT_START = {
    "scontrol-reservation.txt": "scontrol show reservation",
    "sacctmgr-assoc-full.txt": "sacctmgr -P show assoc format=Cluster,ID,ParentID,ParentName,Account,User,"
    f"Partition,Share,Priority,{LIMITS},MaxJobs,MaxJobsAccrue,MaxSubmitJobs,QOS,DefaultQOS",
    "sacctmgr-qos-full.txt": "sacctmgr -P show qos format=Name,ID,Priority,GraceTime,Preempt,"
    f"PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,{LIMITS},MaxTRESPerUser,MaxJobsPerUser,"
    "MaxSubmitJobsPerUser,MaxTRESPerAccount,MaxJobsPerAccount,MaxSubmitJobsPerAccount,MinTRESPerJob",
}
HALFWAY = {
    "halfway-sprio.txt": "sprio -l",
    "halfway-sshare.txt": "sshare -alP",
}
AT_END = {"sacct-wide.txt": f"sacct -a -X -D -P -S 2025-01-01 -E now -o {WIDE}"}
EVENTS = {
    "sacctmgr-event.txt": "sacctmgr -P show event start=2025-01-01 "
    "format=Cluster,NodeName,TimeStart,TimeEnd,State,Reason,User"
}
ENOUGH_PRIORITIES = 10  # jobs in the output of sprio
POLL = 300  # seconds between looks at the queue


def host(line: str) -> None:
    subprocess.run(shlex.split(line), check=True, env=ENV, stdout=subprocess.DEVNULL)


class Lab:
    """The virtual clock, and commands that run under it."""

    def __init__(self, start: int) -> None:
        host(f"cc -O2 -shared -fPIC {shlex.quote(str(HERE / 'vclock.c'))} -o {VIRTUAL['LD_PRELOAD']}")
        path = Path(VIRTUAL["VCLOCK"])
        path.write_bytes(struct.pack("q", start * 10**6).ljust(1 << 20, b"\0"))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self.shared = mmap.mmap(file.fileno(), 0)
        self.lib = ctypes.CDLL(VIRTUAL["LD_PRELOAD"])
        self.lib.vc_open(bytes(path))

    @property
    def now(self) -> float:
        return int(struct.unpack_from("q", self.shared)[0]) / 10**6

    @property
    def forced(self) -> int:
        """How often the clock had to move past a busy process."""
        return int(struct.unpack_from("q", self.shared, 8)[0])

    def run_until(self, moment: float) -> None:
        self.lib.vc_run(ctypes.c_int64(round(moment * 10**6)))

    def daemon(self, line: str, port: int, env: dict[str, str] = VIRTUAL) -> None:
        pid = subprocess.Popen(
            shlex.split(line), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ).pid
        self.lib.vc_listens(port, pid)
        deadline = time.monotonic() + 90
        while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
            if time.monotonic() > deadline:
                sys.exit(f"{line} does not listen on port {port}; try --logs")
            time.sleep(0.05)
        self.lib.vc_mark(pid)
        self.lib.vc_settle()

    def call(self, line: str, uid: int = 0) -> str:
        with tempfile.TemporaryFile("w+", dir="/run") as out, tempfile.TemporaryFile("w+", dir="/run") as err:
            process = subprocess.Popen(
                shlex.split(line),
                env=VIRTUAL,
                stdout=out,
                stderr=err,
                user=uid,
                group=uid,
                extra_groups=[],
                cwd="/home",
            )
            ended = os.pidfd_open(process.pid)
            while not select.select([ended], [], [], 1)[0]:
                self.lib.vc_mark(process.pid)
                self.lib.vc_settle()
                if not select.select([ended], [], [], 1)[0]:
                    self.run_until(self.now + 0.1)  # it, or a daemon, is asleep
            os.close(ended)
            process.wait()
            self.lib.vc_settle()
            out.seek(0)
            err.seek(0)
            if process.returncode:
                sys.exit(f"{line}: {out.read()}{err.read()}")
            return out.read()


def uid(user: str) -> int:
    return 20000 + int(user[1:])


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))


def isolate(logs: Path | None) -> None:
    host("ip link set lo up")
    host("ip address add 127.0.0.2/8 dev lo")  # with only 127.0.0.1, getaddrinfo(AI_ADDRCONFIG) finds nothing
    host("hostname ctl")
    for folder in ["/etc/slurm", "/var/spool", "/var/log", "/run", "/home", "/sys/fs/cgroup"]:
        host(f"mount -t tmpfs -o mode=755 tmpfs {folder}")
    for folder in ["/var/spool/slurm/ctld", "/var/spool/mysql", "/var/log/slurm", "/run/lab"]:
        os.makedirs(folder)
    if logs:
        host(f"mount --bind {shlex.quote(str(logs))} /var/log/slurm")
    for name, text in {
        "passwd": "root:x:0:0::/home:/bin/sh\nnobody:x:65534:65534::/home:/bin/false\n"
        + "".join(f"{user}:x:{uid(user)}:{uid(user)}::/home:/bin/sh\n" for user in sites.USERS),
        "group": "root:x:0:\n" + "".join(f"{user}:x:{uid(user)}:\n" for user in sites.USERS),
        "hosts": "127.0.0.1 localhost ctl\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }.items():
        Path("/run/lab", name).write_text(text)
        host(f"mount --bind /run/lab/{name} /etc/{name}")
    for gpu in range(submissions.GPUS):
        os.mknod(f"/run/lab/gpu{gpu}", 0o20600, os.makedev(1, 3))  # each is the null device


def span(first: int, last: int) -> str:
    return f"gpu[{first:02}-{last:02}]"


def topology(site: Site, nodes: int) -> str:
    if site.tree:
        leaves = (span(i * nodes // 4 + 1, (i + 1) * nodes // 4) for i in range(4))
        lines = [f"SwitchName=leaf{i + 1} Nodes={leaf}" for i, leaf in enumerate(leaves)]
        lines.append("SwitchName=spine Switches=leaf[1-4]")
    else:
        size = site.block_sizes[0]
        blocks = (span(first + 1, first + size) for first in range(0, nodes, size))
        lines = [f"BlockName=block{i + 1} Nodes={block}" for i, block in enumerate(blocks)]
        lines.append(f"BlockSizes={','.join(map(str, site.block_sizes))}")
    return "".join(f"{line}\n" for line in lines)


def configure(site: Site, kinds: tuple[Nodes, ...], args: argparse.Namespace) -> None:
    conf, gres, last = SLURM_CONF, "", 0
    for kind in kinds:
        first, last = last + 1, last + kind.count
        conf += (
            f"NodeName={span(first, last)} NodeHostname=ctl NodeAddr=127.0.0.1 "
            f"Port=[{17000 + first}-{17000 + last}] Sockets=2 CoresPerSocket={kind.cpus // 2} ThreadsPerCore=1 "
            f"RealMemory={kind.memory_mb} Gres=gpu:{kind.model}:{kind.gpus} Weight={kind.weight}\n"
        )
        gres += (
            f"NodeName={span(first, last)} Name=gpu Type={kind.model} File=/run/lab/gpu[0-{kind.gpus - 1}]\n"
        )
    conf += "".join(f"{line}\n" for line in [*args.conf, site.conf.format(half=span(last // 2 + 1, last))])
    files = {"slurm.conf": conf, "gres.conf": gres}
    if site.tree or site.block_sizes:
        files["topology.conf"] = topology(site, last)
    for name, text in files.items():
        (args.out / name).write_text(text)
    if args.patch:
        host(
            shlex.join(
                ["patch", "-p1", "--no-backup-if-mismatch", "-d", str(args.out), "-i", str(args.patch)]
            )
        )
    for name in files:
        shutil.copy(args.out / name, "/etc/slurm")
    Path("/etc/slurm/slurmdbd.conf").write_text(DBD_CONF)
    os.chmod("/etc/slurm/slurmdbd.conf", 0o600)


def start(lab: Lab, site: Site, nodes: int, args: argparse.Namespace) -> None:
    host(
        "mariadb-install-db --no-defaults --user=root --datadir=/var/spool/mysql --skip-test-db --tmpdir=/run/lab "
        "--innodb-log-file-size=32M --log-error=/var/log/slurm/mariadb.log"
    )
    lab.daemon(MARIADB, 3306, env=ENV)
    # The host's cgroups are hidden. 22.05 has no "disabled", but its v1 plugin does nothing unless another uses it.
    Path("/etc/slurm/cgroup.conf").write_text(f"CgroupPlugin={'disabled' if args.usr else 'cgroup/v1'}\n")
    if args.usr:
        host(f"mount --bind {shlex.quote(str(args.usr))} /usr")
    lab.daemon("slurmdbd -D", 6819)
    setup = ["add cluster lab", *(line for line in site.sacctmgr if "TRES" not in line)]
    setup += [
        f"add account {name} parent={parent} fairshare={shares}"
        for name, (parent, shares) in sites.ACCOUNTS.items()
    ]
    setup += [
        f"add user {user} account={account} qos={','.join(site.mix.qos)} defaultqos=normal"
        for user, account in sites.USERS.items()
    ]
    for line in setup:
        lab.call(f"sacctmgr -i {line}")
    lab.run_until(EPOCH - 120 - args.phase)
    lab.daemon("slurmctld -D", 6817)
    for line in site.sacctmgr:
        if "TRES" in line:  # the database has no gres/gpu until slurmctld has registered
            lab.call(f"sacctmgr -i {line}")
    for line in args.run:
        lab.call(line)
    for node in range(1, nodes + 1):
        os.makedirs(f"/var/spool/slurm/gpu{node:02}")
        lab.daemon(f"slurmd -D -N gpu{node:02}", 17000 + node)
    lab.run_until(EPOCH - 1)
    if (states := lab.call("sinfo -h -p batch -o %D,%T").split()) != [f"{nodes},idle"]:
        sys.exit(f"the nodes are not all idle: {states}")


class Recording:
    """One workload's way through a running Slurm."""

    def __init__(self, lab: Lab, site: Site, jobs: list[Job], nodes: int, args: argparse.Namespace) -> None:
        self.lab, self.site, self.jobs, self.nodes, self.args = lab, site, jobs, nodes, args
        self.halfway = int(jobs[-1].submit) // 2
        self.ids: list[str] = []
        self.saved: dict[str, str] = {}
        self.priorities_saved, self.priorities_note = 0, ""

    def save(self, commands: dict[str, str]) -> None:
        for name, line in commands.items():
            (self.args.out / name).write_text(self.lab.call(line))
        self.saved |= commands

    def submit(self, job: Job) -> None:
        self.ids.append(self.lab.call(job.sbatch(self.ids), uid(job.user)).strip())

    def reserve(self) -> None:
        begins = date(EPOCH + self.halfway // 3600 * 3600 + 3600)
        self.lab.call(
            f"scontrol create reservation ReservationName=maint StartTime={begins} Duration=60 Users=root "
            f"Flags=MAINT,IGNORE_JOBS Nodes={span(1, self.nodes // 4)}"
        )

    def save_priorities(self) -> None:
        """Keeps the longest listing of priorities so far, until one is long enough."""
        if "multifactor" in self.site.conf and self.priorities_saved < ENOUGH_PRIORITIES:
            listed = len(self.lab.call("sprio -h").splitlines())
            if listed > self.priorities_saved:
                self.save(HALFWAY)
                self.priorities_saved = listed
                self.priorities_note = f"`halfway-*` are from {date(self.lab.now)}. "

    def snapshot(self, number: int) -> None:
        """Saves a snapshot, and beside it the starts that Slurm itself expects."""
        folder = self.args.out / f"snapshot-{number}"
        for name, options in [(str(folder), []), (f"{folder}-anonymised", ["--anonymise"])]:
            print(self.lab.call(shlex.join([str(self.args.snapshot), "snapshot", name, *options])), end="")
        self.save({f"{folder.name}-squeue-start.txt": "squeue -r --start -o %i|%S|%r"})

    def steps(self) -> list[tuple[float, Callable[[], object]]]:
        """What to do, and at how many seconds after the workload begins."""
        count = self.args.snapshots if self.args.snapshot else 0
        steps: list[tuple[float, Callable[[], object]]] = [
            (int(self.jobs[-1].submit) * number // (count + 1), partial(self.snapshot, number))
            for number in range(1, count + 1)
        ]
        steps += [(job.submit + 0.5, partial(self.submit, job)) for job in self.jobs]
        rng = random.Random(self.args.seed)
        for node in rng.sample(range(1, self.nodes + 1), self.site.failures):
            fails = round(rng.uniform(0.1, 0.9) * self.jobs[-1].submit) + 0.25
            update = f"scontrol update NodeName=gpu{node:02}"
            steps.append((fails, partial(self.lab.call, f"{update} State=DOWN Reason=failure")))
            steps.append((fails + rng.randrange(300, 900), partial(self.lab.call, f"{update} State=RESUME")))
        return sorted(steps, key=lambda step: step[0])

    def play(self) -> None:
        if self.site.mix.workflows:
            self.reserve()
        self.save(AT_START)
        steps = self.steps()
        for due in range(0, int(self.jobs[-1].submit) + 3 * 86400, POLL):
            while steps and steps[0][0] < due:
                moment, step = steps.pop(0)
                self.lab.run_until(EPOCH + moment)
                step()
            self.lab.run_until(EPOCH + due)
            queue = self.lab.call("squeue -har -o %i").split()
            print(f"{due / 3600:5.1f} h, {len(self.ids)} submitted, {len(queue)} in the queue", flush=True)
            if due >= self.halfway:
                self.save_priorities()
            log = Path("/var/log/slurm/slurmctld.log").read_text()
            if re.search("Resending TERMINATE_JOB|Kill task failed|not responding", log):
                sys.exit("a daemon has hung, so this recording would mislead; try --logs")
            if not steps and not queue:
                break
        else:
            sys.exit("the queue does not drain")
        self.lab.run_until(self.lab.now + 60)
        self.save(AT_END | (EVENTS if self.site.failures else {}))

    def worst_slip(self) -> int:
        """The most seconds by which a completed job's elapsed time differs from its sleep."""
        durations = {id: job.duration for id, job in zip(self.ids, self.jobs, strict=True)}
        slips = []
        with (self.args.out / "sacct-wide.txt").open() as file:
            for row in csv.DictReader(file, delimiter="|"):
                if row["State"] == "COMPLETED":
                    id, _, task = row["JobID"].partition("_")
                    slept = durations[id] + submissions.TASK_STEP * int(task or 0)
                    hours, minutes, seconds = map(int, row["Elapsed"].split(":"))
                    slips.append(abs(hours * 3600 + minutes * 60 + seconds - slept))
        return max(slips)

    def readme(self) -> str:
        args = self.args
        options = f"--seed {args.seed} --jobs {args.jobs}" + (
            "" if self.site.nodes else f" --nodes {self.nodes}"
        )
        options += f" --phase {args.phase}" * bool(args.phase) + " --usr USR" * bool(args.usr)
        options += "".join(f" --conf {shlex.quote(line)}" for line in args.conf)
        options += " --patch FILE" * bool(args.patch) + "".join(
            f" --run {shlex.quote(line)}" for line in args.run
        )
        commands = "".join(f"| `{name}` | `{line}` |\n" for name, line in self.saved.items())
        return f"""# Site {args.site}, seed {args.seed}

The site has {self.site.about}.
It has {self.nodes} nodes and {sum(job.tasks or 1 for job in self.jobs)} jobs, at an offered load of {self.site.mix.load}.

Recorded from {self.lab.call("sinfo -V").strip()} with

    lab/record.py {args.site} {options} --out DIR

The clock had to move past a busy process {self.lab.forced} times, and no run time is more than {self.worst_slip()} s off.
{self.priorities_note}All times are UTC.

| File | Command |
|---|---|
{commands}"""


def record(args: argparse.Namespace) -> None:
    site = sites.SITES[args.site]
    kinds = site.nodes or (Nodes(args.nodes),)
    nodes = sum(kind.count for kind in kinds)
    jobs = submissions.workload(site.mix, sum(kind.count * kind.gpus for kind in kinds), args.jobs, args.seed)
    isolate(args.logs)
    configure(site, kinds, args)
    lab = Lab(EPOCH - 600)
    start(lab, site, nodes, args)
    recording = Recording(lab, site, jobs, nodes, args)
    recording.play()
    if (slip := recording.worst_slip()) > 5:  # seen with 22.05
        sys.exit(f"a run time is {slip} s off, most likely because sacct lacks a start; record it again")
    (args.out / "README.md").write_text(recording.readme())


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("site", choices=sites.SITES)
    parser.add_argument(
        "--out",
        type=absolute,
        required=True,
        help="the folder for the recording; not under /home, /run or /var",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=600)
    parser.add_argument(
        "--nodes", type=int, default=32, help="a multiple of 4, up to 96; F and G have their own"
    )
    parser.add_argument(
        "--phase",
        type=int,
        default=0,
        help="starts slurmctld so many seconds earlier (0 to 300), which shifts its timers",
    )
    parser.add_argument(
        "--conf", action="append", default=[], metavar="LINE", help="adds a line to slurm.conf"
    )
    parser.add_argument("--snapshot", type=absolute, metavar="BINARY", help="runs this rackwise's `snapshot`")
    parser.add_argument(
        "--snapshots", type=int, default=1, help="so many times, evenly spread over the arrivals"
    )
    parser.add_argument(
        "--patch", type=absolute, metavar="FILE", help="patches the site's configuration files"
    )
    parser.add_argument(
        "--run", action="append", default=[], metavar="COMMAND", help="runs a command before the first job"
    )
    parser.add_argument(
        "--usr",
        type=absolute,
        help="runs the Slurm in this folder, which unpack-slurm.sh makes, and not the host's",
    )
    parser.add_argument("--logs", type=absolute, help="keeps the daemons' logs in this folder")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return record(args)
    for folder in filter(None, [args.out, args.logs]):
        folder.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(
        0, [random.choice(list(os.sched_getaffinity(0)))]
    )  # on one CPU, the clock need not poll
    # The shell is process 1: it reaps orphans, and when it ends the kernel ends the rest.
    os.execvp(
        "unshare",
        [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "--net",
            "--ipc",
            "--uts",
            "sh",
            "-c",
            '"$@"; exit $?',
            "sh",
            sys.executable,
            "-B",
            __file__,
            "--inside",
            *sys.argv[1:],
        ],
    )


if __name__ == "__main__":
    main()
