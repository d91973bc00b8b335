//! Takes names and free text out of a snapshot.
//!
//! Every file is written anew from allow-lists. What a newer Slurm adds is therefore left out, and not leaked.

mod names;
mod scontrol;
mod submit_line;
mod table;

use super::listing::Listing;
use crate::base::wording::counted;
use names::Names;

/// Rewrites the outputs, and returns a warning for each that lost rows.
pub(super) fn anonymise(outputs: &mut [(Listing, Vec<u8>)]) -> Vec<String> {
    // Whether a partition is named after someone is known only once every file has been seen.
    let mut names = Names::default();
    for (listing, text) in outputs.iter() {
        rewrite(*listing, text, &mut names);
    }
    names.find_private_labels();

    let mut warnings = Vec::new();
    for (listing, text) in outputs {
        let Rewritten { text: new, lost_lines } = rewrite(*listing, text, &mut names);
        *text = new.into_bytes();
        if lost_lines > 0 {
            let (name, lines) = (listing.file_name(), counted(lost_lines, "line"));
            warnings.push(format!("{name} lacks {lines} that could not be split into columns"));
        }
    }
    warnings
}

struct Rewritten {
    text: String,
    lost_lines: usize,
}

fn rewrite(listing: Listing, text: &[u8], names: &mut Names) -> Rewritten {
    let text = String::from_utf8_lossy(text);
    match listing {
        Listing::Config => Rewritten { text: scontrol::config(&text), lost_lines: 0 },
        Listing::Nodes | Listing::Partitions | Listing::Reservations | Listing::Topology => {
            Rewritten { text: scontrol::records(&text, names), lost_lines: 0 }
        }
        _ => table::rewrite(listing, &text, names),
    }
}

/// Whether a list of words, with spaces between them, has this word in any letter case.
fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}
