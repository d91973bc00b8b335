//! The least that any simulator has to do: a FIFO queue over a count of GPUs, with one heap. `targets.py` builds it.
//!
//! Usage: heap TRACE.swf GPUS

use std::cmp::Reverse;
use std::collections::BinaryHeap;

fn main() {
    let [_, path, gpus] = &Vec::from_iter(std::env::args())[..] else { return };
    let (mut free, mut ends) = (gpus.parse::<u64>().unwrap(), BinaryHeap::new());
    let (mut now, mut waited, mut jobs) = (0, 0, 0);
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let mut fields = line.split(' ');
        let [submit, run, size] = [1, 1, 0].map(|skip| fields.nth(skip).unwrap().parse::<u64>().unwrap());
        now = now.max(submit);
        while free < size {
            let Reverse((end, size)) = ends.pop().unwrap();
            (now, free) = (now.max(end), free + size);
        }
        ends.push(Reverse((now + run, size)));
        (free, waited, jobs) = (free - size, waited + now - submit, jobs + 1);
    }
    println!(r#"{{"wait": {{"mean": {}}}}}"#, waited as f64 / f64::from(jobs));
}
