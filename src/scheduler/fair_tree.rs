//! Slurm's Fair Tree. A tenant with children is an *account*, and its own jobs, if it has any, are one more child.
//! Every other tenant is a *user*.

use crate::rules::Tenants;
use crate::workload::TenantId;

#[derive(Clone, Copy)]
struct Member {
    tenant: TenantId,
    is_account: bool,
    /// Its share of its siblings' weight, over its share of their use.
    score: f64,
}

struct Walk {
    /// By tenant.
    members: Vec<Vec<Member>>,
    factors: Vec<f64>,
    users: f64,
    /// How many users are still to be met, and the rank of the last.
    left: f64,
    rank: f64,
}

/// By tenant. Of U users, the first in the walk gets 1, the next (U − 1) / U, and so on.
pub(super) fn factors(tenants: &Tenants, has_jobs: &[bool], usage: impl Fn(TenantId) -> f64) -> Vec<f64> {
    let own: Vec<_> = tenants.all().map(usage).collect();
    let (mut total, mut is_account) = (vec![0.0; own.len()], vec![false; own.len()]);
    for tenant in tenants.all() {
        tenants.chain(tenant).for_each(|ancestor| total[ancestor.index()] += own[tenant.index()]);
        tenants[tenant].parent.into_iter().for_each(|parent| is_account[parent.index()] = true);
    }
    // Siblings with their weights and their use, by parent. The root comes last.
    let mut families = vec![Vec::new(); own.len() + 1];
    for tenant in tenants.all().filter(|&tenant| tenant != TenantId::NONE || has_jobs[tenant.index()]) {
        let (index, parent) = (tenant.index(), tenants[tenant].parent.map_or(own.len(), TenantId::index));
        families[parent].push((tenant, is_account[index], tenants[tenant].weight, total[index]));
        families[index]
            .extend((is_account[index] && has_jobs[index]).then_some((tenant, false, 1.0, own[index])));
    }
    let members = families.iter().map(|family| {
        let (weights, used) =
            family.iter().fold((0.0, 0.0), |sums, member| (sums.0 + member.2, sums.1 + member.3));
        let score = |weight: f64, usage: f64| {
            if usage == 0.0 { f64::INFINITY } else { weight / weights / (usage / used) }
        };
        family
            .iter()
            .map(|&(tenant, is_account, weight, usage)| Member {
                tenant,
                is_account,
                score: score(weight, usage),
            })
            .collect()
    });
    let mut members: Vec<Vec<Member>> = members.collect();
    let users = members.iter().flatten().filter(|member| !member.is_account).count() as f64;
    let top = members.pop().unwrap_or_default();
    let mut walk = Walk { members, factors: vec![0.0; own.len()], users, left: users, rank: users };
    walk.visit(top, false);
    walk.factors
}

impl Walk {
    /// Tied users share a rank, tied accounts pool their children, and a user that ties with an account ranks with
    /// that account's best user.
    fn visit(&mut self, mut members: Vec<Member>, mut is_tied: bool) {
        members.sort_by(|a, b| b.score.total_cmp(&a.score));
        for equals in members.chunk_by(|a, b| a.score == b.score) {
            for user in equals.iter().filter(|member| !member.is_account) {
                self.rank = if is_tied { self.rank } else { self.left };
                self.factors[user.tenant.index()] = self.rank / self.users;
                (self.left, is_tied) = (self.left - 1.0, true);
            }
            let accounts = equals.iter().filter(|member| member.is_account);
            let pooled = accounts
                .flat_map(|account| std::mem::take(&mut self.members[account.tenant.index()]))
                .collect();
            self.visit(pooled, std::mem::take(&mut is_tied));
        }
    }
}
