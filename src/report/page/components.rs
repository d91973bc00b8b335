//! The HTML components that all reports share: lists, tables, collapsible blocks and menus.

use maud::{Markup, Render, html};

use crate::base::warning::Warning;
use crate::base::wording::printable;

pub(super) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> Markup {
    html! { ul { @for item in items { li { (printable(item.as_ref())) } } } }
}

/// Renders a table whose first row is the header. `alignment` has `<` (left) or `>` (right) for each column.
/// Where the columns do not fit, `page.js` stacks the cells of each row, each with its title.
pub(super) fn table(rows: &[Vec<impl Render>], alignment: &str) -> Markup {
    let sides = || alignment.chars().map(|side| side == '>');
    html! {
        div.scrolls { table {
            thead { tr { @for (cell, is_right) in rows[0].iter().zip(sides()) { th.number[is_right] { (cell) } } } }
            tbody { @for row in &rows[1..] {
                tr { @for (column, (cell, is_right)) in row.iter().zip(sides()).enumerate() {
                    td.number[is_right] data-title=[rows[0].get(column)] { (cell) }
                } }
            } }
        } }
    }
}

/// Renders warnings as an aside, if there are any.
pub(super) fn warnings<'a>(id: Option<&str>, all: impl IntoIterator<Item = &'a Warning>) -> Markup {
    let messages = Vec::from_iter(all.into_iter().map(|warning| &warning.message));
    html! { @if !messages.is_empty() { aside.warnings id=[id] { h2 { "Warnings" } (list(messages)) } } }
}

/// Puts a row of titles above the rows, as `table` expects.
pub(super) fn with_header(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    std::iter::once(titles.iter().map(|&title| title.to_owned()).collect()).chain(rows).collect()
}

/// Renders a block that shows only its `summary` until the reader opens it.
pub(super) fn collapsible(id: Option<&str>, summary: Markup, body: Markup) -> Markup {
    html! { details id=[id] { summary { (summary) } div { (body) } } }
}

/// Renders the summary line of a collapsible block in a list: a title and a remark, and a figure on the right.
pub(super) fn summary_line(colour: Option<&str>, title: &str, remark: &str, figure: &str) -> Markup {
    html! {
        span.entry {
            span { @if let Some(colour) = colour { (swatch(colour, "area")) } b { (title) } " " span.note { (remark) } }
            span.number { (figure) }
        }
    }
}

/// Renders the symbol of a legend entry. `colour` is a variable of `page.css`, and `mark` is a class there.
pub(super) fn swatch(colour: &str, mark: &str) -> Markup {
    html! { i.swatch.(mark) style={ "color: var(--" (colour) ")" } {} }
}

/// Renders a menu that shows one of the named views at a time. A single view gets no menu.
pub(super) fn views(label: &str, views: Vec<(String, Markup)>) -> Markup {
    html! {
        div.views {
            @if views.len() > 1 {
                label { (label) " " select { @for (name, _) in &views { option value=(name) { (name) } } } }
            }
            @for (index, (_, view)) in views.iter().enumerate() { div.view hidden[index > 0] { (view) } }
        }
    }
}
