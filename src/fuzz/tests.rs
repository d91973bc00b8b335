//! The fuzz targets' seeds, with seeded changes.

use proptest::prelude::*;
use proptest::sample::Index;

use crate::testing::seeded;

const PIECES: [&str; 20] = [
    "0", "9", "-", ",", "|", " ", "\n", "=", ":", "[", "]", "\"", ".", "+", "é", "1e9", "gpu", "None", "\\",
    "#",
];

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds = Vec::from_iter(folder.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()));
    seeds.sort();
    seeds
}

/// In a few places, some bytes give way to a piece of syntax or to some from elsewhere in the seed.
fn changed(target: &str) -> impl Strategy<Value = String> + use<> {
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
                fn $target(text in changed(stringify!($target))) {
                    super::$target(text.as_bytes());
                }
            )*
        }
    };
}

targets!(hostlist quantities condition trace swf import);
