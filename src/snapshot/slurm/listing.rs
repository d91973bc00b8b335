//! The files of a snapshot, and the command that prints each.

use super::query::{Format, Query};
use crate::scenario::{LIMIT_KEYS, LimitOwner};

const ASSOCIATION_FIELDS: &str =
    "Cluster,ID,ParentID,ParentName,Account,User,Partition,Share,Priority,QOS,DefaultQOS";
const QOS_FIELDS: &str = "Name,ID,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,LimitFactor";
const RESERVATION_FIELDS: &str = "Cluster,Name,TRES,Start,End,NodeNames,Flags";
const EVENT_FIELDS: &str = "Cluster,NodeName,TimeStart,TimeEnd,State,Reason,User";
const SHARE_FIELDS: &str = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,\
    GrpTRESMins,GrpTRESRaw,TRESRunMins";
const QUEUE_FIELDS: &str = "JobArrayID,State,Reason,Partition,Account,UserName,QOS,PriorityLong,Nice,Dependency,\
    Reservation,NumNodes,NodeList,TimeLeft,TimeLimit,SubmitTime,EligibleTime,tres-alloc,tres-per-node,tres-per-job";
const JOB_FIELDS: &str = "JobID,User,Account,QOS,Partition,State,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,\
    ReqTRES,AllocTRES,NodeList,Reason,Reservation,Constraints,SubmitLine";

/// One of the things that Slurm is asked to list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Config,
    Nodes,
    Partitions,
    Reservations,
    Topology,
    Queue,
    Shares,
    Associations,
    Qos,
    PastReservations,
    Events,
    Jobs,
}

/// Which of the accounting database's records are wanted.
pub(super) struct Scope {
    pub cluster: Option<String>,
    pub since: String,
}

impl Listing {
    /// The controller's present state comes first, so that it is all from nearly the same moment.
    pub const AFTER_CONFIG: [Self; 11] = [
        Self::Nodes,
        Self::Partitions,
        Self::Reservations,
        Self::Topology,
        Self::Queue,
        Self::Shares,
        Self::Associations,
        Self::Qos,
        Self::PastReservations,
        Self::Events,
        Self::Jobs,
    ];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Config => "config.txt",
            Self::Nodes => "nodes.txt",
            Self::Partitions => "partitions.txt",
            Self::Reservations => "reservations.txt",
            Self::Topology => "topology.txt",
            Self::Queue => "queue.txt",
            Self::Shares => "sshare.txt",
            Self::Associations => "associations.txt",
            Self::Qos => "qos.txt",
            Self::PastReservations => "past-reservations.txt",
            Self::Events => "events.txt",
            Self::Jobs => "jobs.txt",
        }
    }

    pub fn query(self, Scope { cluster, since }: &Scope) -> Query {
        let scontrol = |entity| Query::new("scontrol", &["show", entity]);
        let sacctmgr =
            |entity, fields| Query::new("sacctmgr", &["-P", "show", entity]).fields(Format::Keyword, fields);
        let of_cluster = cluster.iter().map(|name| format!("cluster={name}"));
        let of_history = of_cluster.clone().chain([format!("start={since}")]);
        let limits = |owner| LIMIT_KEYS.iter().filter(move |key| key.owner == owner).map(|key| key.name);
        match self {
            Self::Config => scontrol("config"),
            Self::Nodes => scontrol("node"),
            Self::Partitions => scontrol("partition"),
            Self::Reservations => scontrol("reservation"),
            Self::Topology => scontrol("topology"),
            Self::Queue => Query::new("squeue", &["-ar"]).fields(Format::Suffixed, QUEUE_FIELDS),
            Self::Shares => Query::new("sshare", &["-alP"]).fields(Format::Option, SHARE_FIELDS),
            Self::Associations => sacctmgr("assoc", ASSOCIATION_FIELDS)
                .more_fields(limits(LimitOwner::Association))
                .conditions(of_cluster),
            Self::Qos => sacctmgr("qos", QOS_FIELDS).more_fields(limits(LimitOwner::Qos)),
            Self::PastReservations => sacctmgr("reservation", RESERVATION_FIELDS).conditions(of_history),
            Self::Events => sacctmgr("event", EVENT_FIELDS).conditions(of_history),
            Self::Jobs => Query::new("sacct", &["-aXDP", "--noconvert", "-S", since, "-E", "now"])
                .fields(Format::Option, JOB_FIELDS),
        }
    }
}
