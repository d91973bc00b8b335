//! Patterns in which `*` stands for any text.

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let after_parts =
        |text| middle.split('*').try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    inner.and_then(after_parts).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_text_and_the_rest_must_be_there_once() {
        let patterns = ["a.b.c", "*", "a.*", "*.c", "a.*.c", "*.b.*", "a.b", "a.b.*.b.c", "*c*b*", "a.b.c*c"];
        assert_eq!(
            patterns.map(|pattern| matches(pattern, "a.b.c")),
            [[true; 6].as_slice(), &[false; 4]].concat()[..]
        );
    }
}
