//! Sorts and abbreviates lists of names, and makes names for what the files leave unnamed.

use crate::base::hostlist;

/// A message shows at most this many characters of a hostlist.
const SHOWN_CHARACTERS: usize = 120;

/// Sorts names in natural order, in which `gpu2` comes before `gpu10`.
pub(super) fn sorted<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| hostlist::natural_key(name.as_ref()));
    names
}

/// Writes names as a hostlist that is short enough for a message. A long one is cut between two names.
pub(super) fn short_hostlist(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let list = hostlist::from_names(sorted(names));
    match list.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &list[..list[..end].rfind(',').map_or(end, |comma| comma + 1)]),
        None => list,
    }
}

/// Turns `wanted` into a valid name for a place, and appends a number if that name is taken.
pub(super) fn unique_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let base: String = wanted
        .chars()
        .take(100)
        .map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '-' })
        .collect();
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    std::iter::once(base.clone())
        .chain(numbered)
        .find(|name| !name.is_empty() && !is_taken(name))
        .unwrap_or_default()
}

/// Whether a space-separated list has a name, in any letter case.
pub(super) fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => entry.eq_ignore_ascii_case(name),
    })
}
