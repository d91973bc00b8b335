//! The cost of a plan, against that of the cheapest of all schedules in a model that needs no simulator.
//!
//! Every job takes one whole node and none may wait, so a schedule will do if it has a node for each job on each day.

use rackwise::Scenario;
use rackwise::studies::OrdersRequest;

use crate::model::case::Random;

const DAYS: usize = 8;
const DAY: f64 = 86_400.0;

struct Offer {
    nodes: usize,
    /// In days, as is `life`.
    lead_time: usize,
    qualify: usize,
    life: Option<usize>,
    /// The capex of a unit, or if it is rented the price of a GPU-hour.
    money: usize,
    is_rented: bool,
    /// The rated draw of a node, in kW.
    power: usize,
}

struct Case {
    /// The day on which each job arrives, and the one on which it ends.
    jobs: Vec<(usize, usize)>,
    offers: Vec<Offer>,
    /// In kW. The cluster's own node takes 10.
    limit: usize,
}

/// One unit: its offer, the day on which it is installed, and that on which it goes.
type Unit<'a> = (&'a Offer, usize, usize);

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let jobs = Vec::from_iter((0..2 + random.below(3)).map(|_| {
            let submit = 1 + random.below(DAYS - 1);
            (submit, random.one_of(&[submit + 1, submit + 2, DAYS + 1, DAYS + 1]))
        }));
        let offers = Vec::from_iter((0..1 + random.below(3)).map(|index| {
            let is_rented = index == 2 || random.below(6) == 0;
            Offer {
                nodes: 1 + random.below(2),
                lead_time: if is_rented { 0 } else { random.below(4) },
                qualify: if is_rented { 0 } else { random.one_of(&[0, 0, 1]) },
                life: random.one_of(&[None, None, Some(20), Some(40)]).filter(|_| !is_rented),
                money: if is_rented { 1 + random.below(3) } else { 100 * (3 + random.below(20)) },
                is_rented,
                power: random.one_of(&[7, 10, 12]),
            }
        }));
        Self { jobs, offers, limit: random.one_of(&[25, 32, 40, 1000]) }
    }

    fn toml(&self) -> String {
        let node = |count, kw: usize| {
            format!("{{ count = {count}, gpu = 'H100', gpus = 8, base_power = '{}W' }}", kw * 1000 - 5600)
        };
        let mut text = format!(
            "until = '{DAYS}d'\nchecks = {{ every = '1d', require = ['wait.max <= 0'] }}\nnodes.n = {}\npower.hall.limit = '{}kW'\n",
            node(1, 10),
            self.limit
        );
        // A job that has to leave a rented node loses two hours at most, and still ends on its day.
        text += "profiles.p.checkpoint = { every = '2h', takes = 0 }\n";
        for (index, (submit, end)) in self.jobs.iter().enumerate() {
            text += &format!(
                "jobs.j{index} = {{ gpus = 8, submit = '{submit}d', duration = '{}h', profile = 'p' }}\n",
                24 * (end - submit) - 20
            );
        }
        for (index, Offer { nodes, lead_time, qualify, life, money, is_rented, power }) in
            self.offers.iter().enumerate()
        {
            let life = life.map(|life| format!(", life = '{life}d'")).unwrap_or_default();
            let (nodes, key) = (node(*nodes, *power), if *is_rented { "price" } else { "capex" });
            text += &format!(
                "offers.o{index} = {{ nodes = {nodes}, lead_time = '{lead_time}d', qualify = '{qualify}d', {key} = {money}{life} }}\n"
            );
        }
        text
    }

    fn cost(&self, &(offer, from, to): &Unit<'_>) -> f64 {
        let (money, days) = (offer.money as f64, (to - from) as f64);
        match offer.life {
            _ if offer.is_rented => money * (8 * offer.nodes) as f64 * 24.0 * days,
            Some(life) => money * days / life as f64,
            None => money,
        }
    }

    /// The first day with more jobs than nodes.
    fn first_short_day(&self, units: &[Unit<'_>]) -> Option<usize> {
        (0..DAYS).find(|day| {
            let ready = units.iter().filter(|&&(offer, from, to)| (from + offer.qualify..to).contains(day));
            let jobs = self.jobs.iter().filter(|&&(submit, end)| (submit..end).contains(day));
            jobs.count() > 1 + ready.map(|(offer, ..)| offer.nodes).sum::<usize>()
        })
    }

    fn has_power_for(&self, units: &[Unit<'_>]) -> bool {
        let bought = units.iter().filter(|(offer, ..)| !offer.is_rented);
        10 + bought.map(|(offer, ..)| offer.nodes * offer.power).sum::<usize>() <= self.limit
    }

    /// Adds to `units`, in every way, one that serves on the first day that is short, until none is.
    fn cheapest<'a>(&'a self, units: &mut Vec<Unit<'a>>) -> Option<f64> {
        if !self.has_power_for(units) {
            return None;
        }
        let Some(day) = self.first_short_day(units) else {
            return Some(units.iter().map(|unit| self.cost(unit)).sum());
        };
        let choices = self.offers.iter().flat_map(|offer| match offer.is_rented {
            true => vec![(offer, day, day + 1)],
            false => (offer.lead_time..(day + 1).saturating_sub(offer.qualify))
                .map(|from| (offer, from, DAYS))
                .collect(),
        });
        let costs = choices.filter_map(|unit| {
            units.push(unit);
            let cost = self.cheapest(units);
            units.pop();
            cost
        });
        costs.reduce(f64::min)
    }
}

#[test]
fn a_plan_costs_what_the_cheapest_of_all_schedules_does() {
    let (mut with_orders, mut with_a_mix, mut impossible) = (0, 0, 0);
    for seed in 0..400 {
        let case = Case::new(seed);
        let plan = OrdersRequest::new(&Scenario::from_toml(&case.toml()).unwrap()).seeds(1).run().unwrap();
        let units = plan.orders.iter().flat_map(|order| {
            let offer = &case.offers[order.offer[1..].parse::<usize>().unwrap()];
            let until = order.until.map_or(DAYS, |until| (until / DAY) as usize);
            vec![(offer, (order.order_at / DAY) as usize + offer.lead_time, until); order.units as usize]
        });
        let (units, context) =
            (Vec::from_iter(units), format!("seed {seed}: {:?}\n{}", plan.orders, case.toml()));
        let cheapest = case.cheapest(&mut Vec::new());
        assert_eq!(plan.met, cheapest.is_some(), "{context}");
        let Some(cheapest) = cheapest else {
            impossible += 1;
            continue;
        };
        assert!(case.first_short_day(&units).is_none() && case.has_power_for(&units), "{context}");
        for cost in [plan.cost.tco, units.iter().map(|unit| case.cost(unit)).sum()] {
            assert!((cost - cheapest).abs() < 1e-6, "{cost} is not {cheapest}, with {context}");
        }
        with_orders += usize::from(!units.is_empty());
        with_a_mix += usize::from(plan.orders.iter().any(|order| order.offer != plan.orders[0].offer));
    }
    assert!(
        with_orders >= 200 && with_a_mix >= 15 && impossible >= 15,
        "{with_orders}, {with_a_mix}, {impossible}"
    );
}
