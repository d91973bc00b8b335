//! Runs each fuzz target on repeatable mutations of its seed corpus in `fuzz/seeds`.

use proptest::prelude::*;
use proptest::sample::Index;

use crate::testing::seeded;

/// Fragments of syntax that a mutation may insert.
const PIECES: [&str; 20] = [
    "0", "9", "-", ",", "|", " ", "\n", "=", ":", "[", "]", "\"", ".", "+", "é", "1e9", "gpu", "None", "\\",
    "#",
];

/// The contents of a target's seed files, in an order that does not depend on the file system.
fn seeds(target: &str) -> Vec<Vec<u8>> {
    let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds = Vec::from_iter(folder.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()));
    seeds.sort();
    seeds
}

/// A seed file in which a few stretches are each replaced by a piece of syntax, or by bytes from elsewhere in the file.
fn mutated(target: &str) -> impl Strategy<Value = String> + use<> {
    let change = (any::<[Index; 2]>(), 0..6_usize, prop::option::of(prop::sample::select(&PIECES[..])));
    (prop::sample::select(seeds(target)), prop::collection::vec(change, 0..4)).prop_map(
        |(mut bytes, changes)| {
            for (places, length, piece) in changes {
                let [at, from] = places.map(|place| place.index(bytes.len() + 1));
                let new =
                    piece.map_or(&bytes[from..bytes.len().min(from + 4 * length)], str::as_bytes).to_vec();
                bytes.splice(at..bytes.len().min(at + length), new);
            }
            String::from_utf8_lossy(&bytes).into_owned()
        },
    )
}

macro_rules! targets {
    ($($target:ident)*) => {
        proptest! {
            #![proptest_config(seeded(1500))]
            $(
                #[test]
                fn $target(text in mutated(stringify!($target))) {
                    super::$target(text.as_bytes());
                }
            )*
        }
    };
}

targets!(hostlist quantities condition trace swf import side_file);

#[test]
fn each_side_file_is_accepted_before_it_is_mutated() {
    for seed in seeds("side_file") {
        assert!(super::run_with_side_file(&seed).is_some(), "{}", String::from_utf8_lossy(&seed));
    }
}
