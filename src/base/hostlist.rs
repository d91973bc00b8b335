//! Slurm hostlists, such as `gb[01-04,09],login1`.
//!
//! A *pattern* is one item of a list, such as `r[1-2]n[1-4]`, and is made of *pieces*, such as `r[1-2]`.
//!
//! Hostlists are parsed here, and not by a crate, because a list has to be counted before it is expanded and has
//! to keep the order in which it was written.

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::quoted;

/// An inclusive range of numbers, padded with zeros to `width` digits.
struct NumberRange {
    low: u64,
    high: u64,
    width: usize,
}

/// Literal text, and then the ranges of one pair of brackets, if any.
struct Piece<'a> {
    text: &'a str,
    ranges: Vec<NumberRange>,
}

/// The names that a hostlist stands for, in the order written.
pub(crate) fn expand(list: &str) -> Result<Vec<String>> {
    let patterns = parse(list).map_err(|cause| {
        Error::new(format!("{} is not a hostlist: {cause}", quoted(list)))
            .help("write names and ranges, as in \"gb[1-4,9],login1\"")
    })?;
    for pattern in &patterns {
        limits::NAME_BYTES.check(pattern.iter().map(|piece| piece.longest_bytes() as u64).sum())?;
    }
    let count = name_count(&patterns);
    limits::NODES.check(count)?;
    let mut names = Vec::with_capacity(count as usize);
    for pattern in &patterns {
        expand_pattern(pattern, "", &mut names);
    }
    Ok(names)
}

/// How many names `expand` would give, without making them. It is 0 for what is no hostlist, or too long a one.
pub(crate) fn count(list: &str) -> u64 {
    let count = parse(list).map_or(0, |patterns| name_count(&patterns));
    if count > limits::NODES.most { 0 } else { count }
}

fn name_count(patterns: &[Vec<Piece<'_>>]) -> u64 {
    let counts =
        patterns.iter().map(|pattern| pattern.iter().map(Piece::name_count).fold(1, u64::saturating_mul));
    counts.fold(0, u64::saturating_add)
}

impl Piece<'_> {
    /// How many different texts the piece stands for.
    fn name_count(&self) -> u64 {
        let lengths = self.ranges.iter().map(|range| (range.high - range.low).saturating_add(1));
        lengths.fold(0, u64::saturating_add).max(1)
    }

    /// The length of the longest text that the piece stands for.
    fn longest_bytes(&self) -> usize {
        self.text.len()
            + self.ranges.iter().map(|range| range.width.max(digits(range.high))).max().unwrap_or(0)
    }
}

/// Splits a hostlist into its patterns. An error is the cause, in words for the user.
fn parse(list: &str) -> Result<Vec<Vec<Piece<'_>>>, &'static str> {
    let is_separator = |character: char| character == ',' || character.is_whitespace();
    let mut patterns = Vec::new();
    let mut rest = list.trim_start_matches(is_separator);
    while !rest.is_empty() {
        let mut pattern = Vec::new();
        while !rest.is_empty() && !rest.starts_with(is_separator) {
            let (text, tail) =
                rest.split_at(rest.find(|c| c == '[' || is_separator(c)).unwrap_or(rest.len()));
            if text.contains(']') {
                return Err("a \"]\" has no \"[\"");
            }
            let mut ranges = Vec::new();
            rest = tail;
            if let Some(inside) = tail.strip_prefix('[') {
                let (bracketed, tail) = inside.split_once(']').ok_or("a \"[\" is never closed")?;
                ranges = bracketed.split(',').map(parse_range).collect::<Result<_, _>>()?;
                rest = tail;
            }
            pattern.push(Piece { text, ranges });
        }
        patterns.push(pattern);
        rest = rest.trim_start_matches(is_separator);
    }
    if patterns.is_empty() { Err("it is empty") } else { Ok(patterns) }
}

fn parse_range(written: &str) -> Result<NumberRange, &'static str> {
    let number = |text: &str| match text.trim() {
        text if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Err("brackets hold only numbers and ranges")
        }
        text => text.parse::<u64>().map_err(|_| "a number is past the limit of 19 digits"),
    };
    let (low, high) = written.split_once('-').unwrap_or((written, written));
    let range = NumberRange { low: number(low)?, high: number(high)?, width: low.trim().len() };
    if range.low > range.high { Err("a range runs backwards") } else { Ok(range) }
}

/// Appends to `names` every name that is `stem` followed by an expansion of `pattern`.
fn expand_pattern(pattern: &[Piece<'_>], stem: &str, names: &mut Vec<String>) {
    let Some((Piece { text, ranges }, rest)) = pattern.split_first() else {
        return names.push(stem.to_owned());
    };
    if ranges.is_empty() {
        expand_pattern(rest, &format!("{stem}{text}"), names);
    }
    for &NumberRange { low, high, width } in ranges {
        for number in low..=high {
            expand_pattern(rest, &format!("{stem}{text}{number:0width$}"), names);
        }
    }
}

fn digits(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |power| power as usize + 1)
}

/// A name that ends in a number, such as `gb007`.
struct NumberedName<'a> {
    stem: &'a str,
    number: u64,
    /// The digits that the number is written with, counting leading zeros.
    width: usize,
}

fn split_number(name: &str) -> Option<NumberedName<'_>> {
    let width = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (stem, written) = name.split_at(name.len() - width);
    Some(NumberedName { stem, number: written.parse().ok()?, width })
}

/// Whether a range that ends with `name` could go on to `next`.
pub(crate) fn follows(name: &str, next: &str) -> bool {
    let (Some(name), Some(next)) = (split_number(name), split_number(next)) else { return false };
    next.number.checked_sub(1) == Some(name.number)
        && next.stem == name.stem
        && next.width == name.width.max(digits(next.number))
}

/// Appends to `list` the hostlist that expands to some names, in their order. The names come in *spans*, each given as
/// its first and its last name, in which every name `follows` the one before.
pub(crate) fn compress<'a>(spans: impl Iterator<Item = [&'a str; 2]>, list: &mut String) {
    let mut spans =
        spans.map(|span @ [first, _]| (span, split_number(first).map(|name| name.stem))).peekable();
    let mut separator = "";
    while let Some(([mut first, mut last], stem)) = spans.next() {
        list.push_str(std::mem::replace(&mut separator, ","));
        let mut same_stem = std::iter::from_fn(|| {
            spans.next_if(|(_, next_stem)| stem.is_some() && *next_stem == stem).map(|(span, _)| span)
        })
        .peekable();
        let stem = match stem {
            Some(stem) if same_stem.peek().is_some() || first != last => stem,
            // A name on its own needs no brackets.
            _ => {
                list.push_str(first);
                continue;
            }
        };
        list.extend([stem, "["]);
        loop {
            while let Some([_, next_last]) = same_stem.next_if(|[next_first, _]| follows(last, next_first)) {
                last = next_last;
            }
            list.push_str(&first[stem.len()..]);
            if first != last {
                list.extend(["-", &last[stem.len()..]]);
            }
            let Some(next) = same_stem.next() else { break };
            list.push(',');
            [first, last] = next;
        }
        list.push(']');
    }
}

/// The hostlist that expands to these names, in this order.
pub(crate) fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = Vec::from_iter(names);
    let mut list = String::new();
    compress(names.iter().map(|name| [name.as_ref(); 2]), &mut list);
    list
}

/// A sort key that puts `n2` before `n10`.
pub(crate) fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let chunks = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    chunks.map(|chunk| (if chunk[0].is_ascii_digit() { chunk.len() } else { 0 }, chunk.to_vec())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn ranges_keep_their_padding_and_their_order() {
        assert_eq!(expand("b[09-11,2], a").unwrap(), ["b09", "b10", "b11", "b2", "a"]);
        assert_eq!(expand("r[1-2]n[1-2]x").unwrap(), ["r1n1x", "r1n2x", "r2n1x", "r2n2x"]);
    }

    #[test]
    fn a_huge_list_is_refused_without_being_expanded() {
        for list in ["gb[1-999999999999]", "a[1-9999]b[1-9999]", "a[0-18446744073709551615]"] {
            assert!(expand(list).unwrap_err().to_string().contains("limit of 1,000,000 nodes"));
        }
    }

    #[test]
    fn malformed_lists_say_what_is_wrong() {
        for (list, cause) in [("n[1", "closed"), ("n1]", "no \"[\""), ("n[4-2]", "backwards"), (" ", "empty")]
        {
            assert!(expand(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }

    #[test]
    fn neighbours_fold_into_ranges() {
        assert_eq!(from_names(["n1"]), "n1");
        assert_eq!(
            from_names(["n8", "n9", "n10", "n12", "login", "m01", "m02"]),
            "n[8-10,12],login,m[01-02]"
        );
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn expanding_undoes_compressing(names in prop::collection::vec("[ab](0?[0-2]|0?9|1[01])?", 1..12)) {
            prop_assert_eq!(expand(&from_names(&names)).unwrap(), names);
        }

        #[test]
        fn whatever_is_accepted_gives_plain_names(list in "[a0-9\\[\\], é-]{0,9}") {
            for name in expand(&list).unwrap_or_default() {
                prop_assert!(!name.is_empty() && !name.contains(['[', ']', ',', ' ']));
            }
        }
    }
}
