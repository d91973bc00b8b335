//! Looks up a job's value for any job key, for the conditions of amendments and for writing a trace.

use super::{Job, TenantId, Workload};
use crate::base::units::{Bytes, Cpus, Gpus, Time};
use crate::scenario::{JobKey, TrainingLength};

/// The value of a job key. Values of the same key can be compared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value<'a> {
    Time(Time),
    Whole(i64),
    Gpus(Gpus),
    Cpus(Cpus),
    Bytes(Bytes),
    Text(&'a str),
}

impl Workload {
    /// Returns a job's value for a key, or the key's default if the job states none. Returns `None` if there is no
    /// default either.
    pub fn value(&self, job: &Job, key: JobKey) -> Option<Value<'_>> {
        use Value::*;
        let request = self.base_request(job);
        let truth = |is_true| Text(if is_true { "true" } else { "false" });
        Some(match key {
            JobKey::Submit => Time(job.submit),
            JobKey::Duration => Time(request.length.is_none().then_some(job.duration)?),
            JobKey::Steps | JobKey::Tokens => match (key, request.length?) {
                (JobKey::Steps, TrainingLength::Steps(count))
                | (JobKey::Tokens, TrainingLength::Tokens(count)) => Whole(count as i64),
                _ => return None,
            },
            JobKey::TimeLimit => Time(job.time_limit()),
            JobKey::RecordedWait => Time(self.recorded_wait(job)?),
            JobKey::State => Text(self.state(job)?.name()),
            JobKey::User => Text(self.terms(job).user.as_ref()?),
            JobKey::Qos => Text(self.terms(job).qos.as_ref()?),
            JobKey::Nice => Whole(self.terms(job).nice?.into()),
            JobKey::FixedPriority => Whole(self.terms(job).fixed_priority?.into()),
            JobKey::Reservation => Text(self.terms(job).reservation.as_ref()?),
            JobKey::DependsOn => Text(self.terms(job).depends_on.as_ref()?),
            JobKey::BeginAfter => Time(self.terms(job).begin_after?),
            JobKey::ArrayLimit => Whole(self.terms(job).array_limit?.into()),
            JobKey::CancelAfter => Time(self.terms(job).cancel_after?),
            JobKey::RecordedReason => Text(self.terms(job).recorded_reason.as_ref()?),
            JobKey::RecordedRuns => Text(self.recorded_runs(job)?),
            JobKey::Gang => Text(self.terms(job).gang.as_ref()?),
            JobKey::PartOf => Text(self.terms(job).part_of.as_ref()?),
            JobKey::PodsetGroup => Text(self.terms(job).podset_group.as_ref()?),
            JobKey::Tas => truth(self.terms(job).tas?),
            JobKey::PodPriority => Whole(self.terms(job).pod_priority?.into()),
            JobKey::Preempts => truth(self.terms(job).preempts?),
            JobKey::SchedulerName => Text(self.terms(job).scheduler_name.as_ref()?),
            JobKey::PreferredAffinity => Text(self.terms(job).preferred_affinity.as_ref()?),
            JobKey::Resources => Text(self.terms(job).resources.as_ref()?),
            JobKey::AdmittedIn => Text(self.terms(job).admitted_in.as_ref()?),
            JobKey::BoundOn => Text(self.terms(job).bound_on.as_ref()?),
            JobKey::Affinity => Text(request.affinity.as_ref()?),
            JobKey::Tolerations => Text(request.tolerations.as_ref()?),
            JobKey::Flavor => Text(request.flavor.as_ref()?),
            JobKey::RelaxAfter => Time(request.relax_after?),
            JobKey::GrowAfter => Time(request.grow_after?),
            JobKey::GrowBy => Whole(request.grow_by?.into()),
            JobKey::MinGpus => Whole(request.min_gpus?.into()),
            JobKey::MaxGpus => Whole(request.max_gpus?.into()),
            JobKey::Priority => Whole(job.priority.into()),
            JobKey::Nodes => Whole(request.nodes?.into()),
            JobKey::GpusPerTask => Whole(request.gpus_per_task?.into()),
            JobKey::Segment => Whole(request.segment?.into()),
            JobKey::Gpus => Gpus(request.gpus()),
            JobKey::Cpus => Cpus(self.requests.cpus(job.request)?),
            JobKey::Memory => Bytes(self.requests.memory(job.request)?),
            JobKey::GpuMemory => Bytes(request.gpu_memory?),
            JobKey::Tenant => Text(self.tenant(job.tenant)),
            JobKey::Profile => Text(request.profile.as_ref()?),
            JobKey::MeasuredOn => Text(request.measured_on.as_ref()?),
            JobKey::Dataset => Text(request.dataset.as_ref()?),
            JobKey::Mig => Text(request.mig.as_ref()?),
            JobKey::Partition => Text(request.partition.as_ref()?),
            JobKey::Span => Text(request.span.as_ref()?),
            JobKey::Exclusive => Text(request.exclusive.as_ref()?),
            JobKey::Gpu => Text(request.gpu.as_ref()?),
            JobKey::Needs => Text(request.needs.as_ref()?),
            JobKey::On => Text(request.on.as_ref()?),
            JobKey::RunningOn => Text(request.running_on.as_ref()?),
            JobKey::Within => Text(request.within.as_ref()?),
            JobKey::Prefer => Text(request.prefer.as_ref()?),
            JobKey::SegmentWithin => Text(request.segment_within.as_ref()?),
        })
    }

    /// Returns a job's value for a key, or `None` if the job leaves the key to its default.
    pub fn stated(&self, job: &Job, key: JobKey) -> Option<Value<'_>> {
        match key {
            JobKey::Gpus => self.base_request(job).gpus.map(Value::Gpus),
            JobKey::TimeLimit if !job.has_stated_limit() => None,
            JobKey::Tenant if job.tenant == TenantId::NONE => None,
            JobKey::Priority if job.priority == 0 => None,
            _ => self.value(job, key),
        }
    }
}
