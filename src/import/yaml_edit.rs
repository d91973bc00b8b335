//! Sets one field of an object in a YAML or JSON text, and leaves every other byte as it is.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use serde_json::{Value, json};

use super::draft::{line_start, newline, spliced};

/// One step of the way from an object to a field.
#[derive(Clone)]
pub(super) enum Step {
    Key(String),
    /// The item of a list whose `field` has this name. With `is_default`, an item without that field will do.
    Item {
        field: &'static str,
        name: String,
        is_default: bool,
    },
    /// The item of a list under which the next two steps lead somewhere.
    AnyItem,
}

struct Node {
    /// The bytes of a scalar. A map or a list has only its start.
    span: Range<usize>,
    content: Content,
}

enum Content {
    Scalar {
        text: String,
        is_block: bool,
    },
    /// A map's children are its keys and its values in turn.
    Collection {
        is_map: bool,
        is_flow: bool,
        children: Vec<Node>,
    },
    Alias,
}

/// Parses all documents of a text.
fn parse(text: &str) -> Option<Vec<Node>> {
    let mut open = vec![Node::collection(0, false, StructureStyle::Block)];
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let span = span.byte_range()?;
        let node = match event {
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                open.push(Node::collection(span.start, matches!(event, Event::MappingStart { .. }), style));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open.pop()?,
            Event::Scalar { value, style, .. } => {
                let is_block = matches!(style, ScalarStyle::Literal { .. });
                Node { span, content: Content::Scalar { text: value.into_owned(), is_block } }
            }
            Event::Alias { .. } => Node { span, content: Content::Alias },
            _ => continue,
        };
        if let Content::Collection { children, .. } = &mut open.last_mut()?.content {
            children.push(node);
        }
    }
    match open.pop()?.content {
        Content::Collection { children, .. } => Some(children),
        _ => None,
    }
}

impl Node {
    fn collection(start: usize, is_map: bool, style: StructureStyle) -> Self {
        let is_flow = style == StructureStyle::Flow;
        Self { span: start..start, content: Content::Collection { is_map, is_flow, children: Vec::new() } }
    }

    fn children(&self, of_map: bool) -> &[Self] {
        match &self.content {
            Content::Collection { is_map, children, .. } if *is_map == of_map => children,
            _ => &[],
        }
    }

    fn text(&self) -> Option<&str> {
        if let Content::Scalar { text, .. } = &self.content { Some(text) } else { None }
    }

    fn get(&self, key: &str) -> Option<&Self> {
        self.children(true).chunks_exact(2).find(|pair| pair[0].text() == Some(key)).map(|pair| &pair[1])
    }

    /// Takes the first of some steps.
    fn follow(&self, steps: &[Step]) -> Option<&Self> {
        let mut items = self.children(false).iter();
        match steps.first()? {
            Step::Key(key) => self.get(key),
            Step::Item { field, name, is_default } => {
                items.find(|item| item.get(field).map_or(*is_default, |own| own.text() == Some(name)))
            }
            Step::AnyItem => {
                items.find(|item| item.follow(&steps[1..]).and_then(|it| it.follow(&steps[2..])).is_some())
            }
        }
    }
}

/// Sets a field of the object of some kind and name, which may lie in a list or in a ConfigMap. A configuration has an
/// empty name. A null takes the field out, where it has a line of its own. Returns `None` if the text has no such object, or the field is shared through an alias.
pub(super) fn set(text: &str, (kind, name): (&str, &str), steps: &[Step], value: &Value) -> Option<String> {
    let documents = parse(text)?;
    let mut objects = documents.iter().flat_map(|document| {
        [document].into_iter().chain(document.get("items").unwrap_or(document).children(false))
    });
    objects.find_map(|object| {
        let own_name = object.get("metadata").and_then(|metadata| metadata.get("name")?.text());
        match object.get("kind")?.text()? {
            own if own == kind && (name.is_empty() || own_name == Some(name)) => {
                set_under(text, object, steps, value)
            }
            "ConfigMap" => object.get("data")?.children(true).chunks_exact(2).find_map(|pair| {
                let Content::Scalar { text: inner, is_block } = &pair[1].content else { return None };
                if !is_block {
                    let edited = set(inner, (kind, name), steps, value)?;
                    return Some(spliced(text, pair[1].span.clone(), &json!(edited).to_string()));
                }
                // The indented lines of a block are a YAML text of their own.
                let lines = pair[0].span.end + text[pair[0].span.end..].find('\n')? + 1..pair[1].span.end;
                Some(spliced(text, lines.clone(), &set(text.get(lines)?, (kind, name), steps, value)?))
            }),
            _ => None,
        }
    })
}

fn set_under(text: &str, node: &Node, steps: &[Step], value: &Value) -> Option<String> {
    if let Some(child) = node.follow(steps) {
        let is_flow = matches!(node.content, Content::Collection { is_flow: true, .. });
        return match &child.content {
            Content::Scalar { .. } if child.span.is_empty() || steps.len() > 1 => {
                // A key with no value is followed by its colon alone.
                let key = node.children(true).chunks_exact(2).find(|pair| std::ptr::eq(&pair[1], child))?;
                let start = key[0].span.end + text[key[0].span.end..].find(':')? + 1;
                let end = if child.span.is_empty() { start } else { child.span.end };
                Some(spliced(text, start..end, &format!(" {}", nested(&steps[1..], value))))
            }
            Content::Scalar { .. }
                if value.is_null()
                    && let Some(line) = own_line(text, node, child) =>
            {
                Some(spliced(text, line, ""))
            }
            Content::Scalar { .. } => {
                let new = if is_flow { value.to_string() } else { block_lines(value).concat() };
                Some(spliced(text, child.span.clone(), &new))
            }
            _ => set_under(text, child, &steps[1..], value),
        };
    }
    let Content::Collection { is_map, is_flow, children } = &node.content else { return None };
    if matches!(steps.first()?, Step::AnyItem) || *is_map != matches!(steps[0], Step::Key(_)) {
        return None;
    }
    let missing = nested(steps, value);
    if *is_flow {
        let (json, start) = (missing.to_string(), node.span.start + 1);
        let comma = if children.is_empty() { "" } else { ", " };
        return Some(spliced(text, start..start, &format!("{}{comma}", &json[1..json.len() - 1])));
    }
    // The new entry goes before the last key, or before the dash of the first item, and gets the indentation of that.
    let start = match is_map {
        true => children[children.len().checked_sub(2)?].span.start,
        false => text[..children.first()?.span.start].rfind('-')?,
    };
    let column = start - line_start(text, start);
    let separator = format!("{}{}", newline(text), " ".repeat(column));
    Some(spliced(text, start..start, &(block_lines(&missing).join(&separator) + &separator)))
}

/// What to cut to take out a scalar with its key, if their line has nothing else but a comment. After a list's dash, the
/// next key moves up.
fn own_line(text: &str, map: &Node, scalar: &Node) -> Option<Range<usize>> {
    let mut pairs = map.children(true).chunks_exact(2).skip_while(|pair| !std::ptr::eq(&pair[1], scalar));
    let key = pairs.next()?[0].span.start;
    let line = line_start(text, key)..scalar.span.end + text[scalar.span.end..].find('\n')? + 1;
    let rest = text[scalar.span.end..line.end].trim();
    match text[line.start..key].trim() {
        _ if !rest.is_empty() && !rest.starts_with('#') => None,
        "" => Some(line),
        "-" => Some(key..pairs.next()?[0].span.start).filter(|cut| text[line.end..cut.end].trim().is_empty()),
        _ => None,
    }
}

/// The value under some steps, with the maps and the lists that lead to it.
pub(super) fn nested(steps: &[Step], value: &Value) -> Value {
    steps.iter().rev().fold(value.clone(), |inner, step| match step {
        Step::Key(key) => json!({ key: inner }),
        Step::AnyItem => json!([inner]),
        Step::Item { field, name, .. } => {
            let fields =
                inner.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone()));
            json!([Value::from_iter([((*field).to_owned(), json!(name))].into_iter().chain(fields))])
        }
    })
}

/// Writes a value as the lines of YAML.
pub(super) fn block_lines(value: &Value) -> Vec<String> {
    let prefixed = |first: &str, rest: &str, value: &Value| {
        let lines = block_lines(value).into_iter().enumerate();
        Vec::from_iter(lines.map(|(index, line)| format!("{}{line}", if index == 0 { first } else { rest })))
    };
    match value {
        Value::Object(map) => Vec::from_iter(map.iter().flat_map(|(key, inner)| match inner {
            Value::Object(_) => [vec![format!("{key}:")], prefixed("  ", "  ", inner)].concat(),
            Value::Array(_) => [vec![format!("{key}:")], block_lines(inner)].concat(),
            _ => prefixed(&format!("{key}: "), "", inner),
        })),
        Value::Array(items) => items.iter().flat_map(|item| prefixed("- ", "  ", item)).collect(),
        Value::String(text) if is_plain(text) => vec![text.clone()],
        scalar => vec![scalar.to_string()],
    }
}

/// Whether YAML reads a text without quotes as that text.
fn is_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-./_".contains(character))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, path: &str) -> Option<String> {
        let steps = path.split('.').map(|name| match name.strip_prefix('@') {
            Some(name) => Step::Item { field: "name", name: name.to_owned(), is_default: false },
            None => Step::Key(name.to_owned()),
        });
        set(text, ("Q", ""), &Vec::from_iter(steps), &json!("new"))
    }

    #[test]
    fn a_field_is_set_in_the_style_of_its_place_and_comments_stay() {
        let cases = [
            ("kind: Q\na: 'old' # é\n", "a", "kind: Q\na: new # é\n"),
            ("# é\r\nkind: Q\r\nz: 1\r\n", "a.b", "# é\r\nkind: Q\r\na:\r\n  b: new\r\nz: 1\r\n"),
            ("kind: Q\na:\nz: 1\n", "a.b", "kind: Q\na: {\"b\":\"new\"}\nz: 1\n"),
            ("kind: Q\na: {}\n", "a.b", "kind: Q\na: {\"b\":\"new\"}\n"),
            ("kind: Q\na:\n  - name: x\n", "a.@x.b", "kind: Q\na:\n  - b: new\n    name: x\n"),
            ("kind: Q\na:\n- name: x\n", "a.@w.b", "kind: Q\na:\n- name: w\n  b: new\n- name: x\n"),
            (r#"{"items": [{"kind": "Q", "a": 1}]}"#, "a", r#"{"items": [{"kind": "Q", "a": "new"}]}"#),
            (r#"{"kind": "Q"}"#, "a", r#"{"a":"new", "kind": "Q"}"#),
            (
                "kind: ConfigMap\ndata:\n  c: |\n    kind: Q\n    a: old\nz: 1\n",
                "a",
                "kind: ConfigMap\ndata:\n  c: |\n    kind: Q\n    a: new\nz: 1\n",
            ),
        ];
        for (before, path, after) in cases {
            assert_eq!(edited(before, path).as_deref(), Some(after));
        }
        assert_eq!([edited("kind: R\n", "a"), edited("kind: Q\nz: &z {b: 1}\na: *z\n", "a.b")], [None, None]);
    }

    #[test]
    fn null_takes_a_field_out_of_a_block_and_is_written_in_a_flow() {
        let item = Step::Item { field: "name", name: "x".to_owned(), is_default: false };
        let steps = [Step::Key("a".to_owned()), item, Step::Key("b".to_owned())];
        for (before, after) in [
            ("- b: 1\n  name: x\n", "- name: x\n"),
            ("- name: x\n  b: 1 # old\n", "- name: x\n"),
            ("- {name: x, b: 1}\n", "- {name: x, b: null}\n"),
        ] {
            let edited = set(&format!("kind: Q\na:\n{before}"), ("Q", ""), &steps, &Value::Null);
            assert_eq!(edited, Some(format!("kind: Q\na:\n{after}")));
        }
    }
}
