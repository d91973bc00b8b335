//! Where spreadsheets part cells with semicolons, they write a thousand as `1.000`. That must not be read as 1.

use crate::error::Error;
use crate::wording::quoted;

/// What the numbers of one column have shown of their points so far.
#[derive(Clone, Default)]
pub(super) enum Points {
    #[default]
    Unseen,
    /// Each could part thousands. The first is kept, with its line.
    Doubtful(String, u64),
    Decimal,
}

impl Points {
    pub fn see(&mut self, number: &str, line: u64) {
        let (whole, fraction) =
            number.split_once('.').map_or((number, None), |(whole, rest)| (whole, Some(rest)));
        if matches!(self, Self::Decimal) || !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            return;
        }
        if whole.len() > 3 || fraction.is_some_and(|fraction| fraction.len() != 3 || whole.starts_with('0')) {
            *self = Self::Decimal;
        } else if fraction.is_some() && matches!(self, Self::Unseen) {
            *self = Self::Doubtful(number.to_owned(), line);
        }
    }

    pub fn doubt(&self) -> Option<(Error, u64)> {
        let Self::Doubtful(number, line) = self else { return None };
        let error = Error::new(format!("the point in {} could mark decimals or thousands", quoted(number)));
        Some((error.help("write numbers without a thousands separator, and decimals in a file with commas between its cells"), *line))
    }
}
