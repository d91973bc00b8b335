//! Small pieces of English that errors, warnings and reports share.

/// Writes `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A count with its noun: `1 job`, `2,000 jobs`.
pub(crate) fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// The plural of a domain of some table: `racks`, `leaves`, or for a name that may be no noun `su domains`.
pub(crate) fn plural_of_domain(table: &str) -> String {
    match table {
        "node" | "rack" | "block" | "pod" | "row" | "hall" | "feed" | "spine" => format!("{table}s"),
        "cdu" | "pdu" => format!("{}s", table.to_uppercase()),
        "leaf" => "leaves".to_owned(),
        "switch" => "switches".to_owned(),
        _ => format!("{table} domains"),
    }
}

/// A count of the domains of some table: `1 rack`, `8 racks`.
pub(crate) fn counted_domains(count: usize, table: &str) -> String {
    if count == 1 {
        format!("1 {table}")
    } else {
        format!("{} {}", grouped(count as u64), plural_of_domain(table))
    }
}

/// Joins items as `a, b and c`. A long list is cut short, with a count of the rest.
pub(crate) fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 24;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(MOST).map(|item| item.as_ref().to_owned()).collect();
    let rest = items.count();
    if rest > 0 {
        shown.push(format!("{} more", grouped(rest as u64)));
    }
    match shown.pop() {
        None => "none".to_owned(),
        Some(last) if shown.is_empty() => last,
        Some(last) => format!("{} and {last}", shown.join(", ")),
    }
}

/// A user's text in quotes, cut short if it would swamp the message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("\"{}…\"", printable(&text[..end])),
        None => format!("\"{}\"", printable(text)),
    }
}

/// Spells out control characters, so that a user's text cannot drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The known name that `name` most likely misspells: at most one edit for every three letters.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let max_edits = (name.len() / 3).max(1);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= max_edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= max_edits)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// The fix for an unknown name: the nearest known one, or else a list of all. `plural` says what the names are of.
pub(crate) fn suggestion(name: &str, plural: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean {}?", quoted(nearest)),
        None => format!("the {plural} are {}", listed(known)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_grouped() {
        assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn a_typo_gets_the_nearest_name_and_anything_else_the_list() {
        let known = ["pack", "spread", "random"];
        assert_eq!(suggestion("Pakc", "policies", &known), "did you mean \"pack\"?");
        assert_eq!(suggestion("tetris", "policies", &known), "the policies are pack, spread and random");
    }

    #[test]
    fn an_escape_sequence_is_spelled_out() {
        assert_eq!(quoted("\u{1b}[2J\n"), r#""\u{1b}[2J\n""#);
    }
}
