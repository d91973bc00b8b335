//! The verdict on a contract that a variant adds.

use super::*;

/// Two nodes at 1 a GPU-hour. The tenant lab has one for ten hours, and wants it for one more from hour 12.
const TODAY: &str =
    "until = '2d'\ncost.currency = 'USD'\nnodes.n = { count = 2, gpu = 'H100', gpus = 8, price = 1 }
    jobs.a = { tenant = 'lab', gpus = 8, duration = '10h' }
    jobs.b = { tenant = 'lab', gpus = 8, duration = '1h', submit = '12h' }\n";

fn compared(gpus: u32, flags: &str) -> (Value, String) {
    let deal = format!(
        "extends = 's.toml'\njobs.x = {{ tenant = 'acme', gpus = {gpus}, duration = '20h', submit = '1h' }}
        contracts.acme = {{ tenant = 'acme', window = '2h', price = 3, credits = [{{ below = 1, refund = 0.25 }}] }}"
    );
    let folder = folder(TODAY).with("deal.toml", deal);
    let command = format!("compare s.toml deal.toml {flags}");
    let figures = folder.json(&command)["variants"][1]["deals"][0].take();
    (figures, unwrapped(&folder.output(&command)))
}

fn figures(deal: &Value) -> [f64; 6] {
    ["odds_on_time", "promised", "delivered", "revenue", "credits", "margin"]
        .map(|key| deal[key].as_f64().unwrap())
}

#[test]
fn a_deal_that_fits_can_be_signed() {
    let (deal, text) = compared(8, "");
    assert_eq!(figures(&deal), [1.0, 160.0, 160.0, 480.0, 0.0, 320.0]);
    assert!(text.starts_with("You can sign acme") && text.contains("Nobody else"), "{text}");
}

#[test]
fn a_deal_that_is_never_kept_leads_with_that_and_names_whom_it_harms() {
    // It runs from hour 10 to 30, and is due at hour 23. The second job of lab waits 18 hours for it.
    let (deal, text) = compared(16, "");
    assert_eq!(figures(&deal), [0.0, 320.0, 16.0 * 13.0, 960.0, 240.0, 400.0]);
    assert_eq!(
        (&deal["others"][0]["of"], &deal["others"][0]["after"]),
        (&"tenant lab".into(), &(9.0 * 3600.0).into())
    );
    assert!(text.starts_with("Do not sign acme") && text.contains("It harms tenant lab"), "{text}");
}

#[test]
fn work_that_is_lost_or_lies_after_the_run_is_not_delivered() {
    // It begins again at hour 16, and has done seven hours when it is due.
    let (deal, text) = compared(8, "--set events.e={kind='outage',target='n2',at='16h',for='1s'}");
    assert_eq!(deal["delivered"], 8.0 * 7.0);
    assert!(text.contains("its work is late"), "{text}");
    let (deal, text) = compared(8, "--set until=13h");
    assert_eq!([&deal["promised"], &deal["beyond_run"]], [96.0, 64.0]);
    assert!(text.starts_with("It is too soon"), "{text}");
}

#[test]
fn there_is_no_margin_while_some_nodes_have_no_price() {
    assert_eq!(compared(8, "--set nodes.old={count=1,gpu='H100',gpus=8}").0["margin"], Value::Null);
}
