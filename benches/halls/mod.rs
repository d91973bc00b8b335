//! The parts of a scenario with a million jobs on 100,000 GPUs.

/// 1,392 NVL72 racks at a load of 0.8.
pub const PLAIN: &str = r#"
    nodes.n = { count = 25056, gpu = "GB200", gpus = 4 }
    network.rack.size = 18
    network.leaf.size = 72
    workload.estimate = 2
    amend.large = { where = "gpus > 4", within = "rack" }
    generate.g.rate = "9570/h"
    generate.g.count = 1000000
    generate.g.gpus = { 1 = 8, 2 = 4, 4 = 4, 8 = 2, 32 = 1, 64 = 1 }
    generate.g.duration = { median = "45m", p95 = "4h" }
"#;

/// A rack could draw 120 kW.
pub const LIMITS: &str = r#"
    power.pdu = { size = 18, limit = "108kW" }
    cooling.cdu = { size = 72, capacity = "415kW" }
    profiles = { heavy.load = 0.95, light.load = 0.7 }
    amend.heavy = { where = "gpus > 4", profile = "heavy" }
    amend.light = { where = "gpus <= 2", profile = "light" }
"#;

pub const HALL: &str = r#"power.hall.limit = "126MW""#;
