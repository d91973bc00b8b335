//! Reads a JSON file of any size. The items of its lists are handed over one by one, so that only one is in memory.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::documents::inherit_kind;
use super::text_file::is_terminal_noise;
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;

/// A line that a terminal added is shorter than this.
const NOISE_BYTES: u64 = 1 << 16;

/// Gives `add` each item of each list in the file, and each document that is no list.
pub(super) fn read(path: &Path, add: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
    let item_bytes = Cell::new(0);
    let text = WithoutNoise {
        inner: BufReader::new(Input::open(path)?.into_stream()),
        line: io::Cursor::default(),
        is_at_line_start: true,
        item_bytes: &item_bytes,
    };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, text));
    let mut sink = Sink { add, item_bytes: &item_bytes, failure: None };
    // `end` fails while another document follows.
    while parser.end().is_err() {
        if let Err(cause) = Document(&mut sink).deserialize(&mut parser) {
            return Err(match sink.failure {
                Some(error) => error,
                None if cause.is_io() => Error::file("read", path, io::Error::from(cause)),
                None => {
                    Error::new(format!("this is not valid JSON: {cause}")).at_line(path, cause.line() as u64)
                }
            });
        }
    }
    Ok(())
}

/// Empties the lines that a terminal added, and fails in an item that is past the limit.
struct WithoutNoise<'a, R> {
    inner: R,
    /// The rest of a line that had to be read whole to be judged.
    line: io::Cursor<Vec<u8>>,
    is_at_line_start: bool,
    /// The bytes that have been read since the last item ended.
    item_bytes: &'a Cell<u64>,
}

impl<R: BufRead> WithoutNoise<'_, R> {
    fn read_filtered(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let could_be_noise = |first: &u8| !b" \t{}\"]".contains(first);
        if self.line.fill_buf()?.is_empty()
            && self.is_at_line_start
            && self.inner.fill_buf()?.first().is_some_and(could_be_noise)
        {
            let mut line = Vec::new();
            self.inner.by_ref().take(NOISE_BYTES).read_until(b'\n', &mut line)?;
            self.is_at_line_start = line.ends_with(b"\n");
            let is_json = line.starts_with(b"[") && line[1..].trim_ascii_start().starts_with(b"{");
            if !is_json && is_terminal_noise(&String::from_utf8_lossy(&line)) {
                line = b"\n".to_vec();
            }
            self.line = io::Cursor::new(line);
        }
        if !self.line.fill_buf()?.is_empty() {
            return self.line.read(buffer);
        }
        let available = self.inner.fill_buf()?;
        let count = memchr::memchr(b'\n', available).map_or(available.len(), |end| end + 1).min(buffer.len());
        buffer[..count].copy_from_slice(&available[..count]);
        self.inner.consume(count);
        self.is_at_line_start = buffer[..count].ends_with(b"\n");
        Ok(count)
    }
}

impl<R: BufRead> Read for WithoutNoise<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_filtered(buffer)?;
        self.item_bytes.set(self.item_bytes.get() + count as u64);
        limits::IMPORT_BYTES.check(self.item_bytes.get()).map_err(|error| {
            io::Error::other(format!("{}, outside a list of objects that each have a kind", error.message()))
        })?;
        Ok(count)
    }
}

/// Takes the items, and keeps the error of the first that is refused, since the parser can carry only text.
struct Sink<'a> {
    add: &'a mut dyn FnMut(Value) -> Result<()>,
    item_bytes: &'a Cell<u64>,
    failure: Option<Error>,
}

impl Sink<'_> {
    fn take<E: de::Error>(&mut self, item: Value) -> Result<(), E> {
        self.item_bytes.set(0);
        self.failure = (self.add)(item).err();
        if self.failure.is_some() { Err(E::custom("an item was refused")) } else { Ok(()) }
    }
}

/// A whole document: an object, an object with `items`, or an array.
struct Document<'a, 'b>(&'a mut Sink<'b>);

impl<'de> DeserializeSeed<'de> for Document<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.take(item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut document = Value::Object(Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            document[&key] = match key.as_str() {
                "items" => entries.next_value_seed(Items { sink: self.0, list: &document })?.into(),
                _ => entries.next_value()?,
            };
        }
        self.0.take(document)
    }
}

/// The `items` of a list. Its value is those items that must wait, since only a later key of the list has their kind.
struct Items<'a, 'b> {
    sink: &'a mut Sink<'b>,
    /// The keys of the list that came before `items`.
    list: &'a Value,
}

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = Vec<Value>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Vec<Value>, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = Vec<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Vec<Value>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Value>, A::Error> {
        let mut without_kind = Vec::new();
        while let Some(mut item) = items.next_element::<Value>()? {
            inherit_kind(&mut item, self.list);
            if item["kind"].is_null() {
                without_kind.push(item);
            } else {
                self.sink.take(item)?;
            }
        }
        Ok(without_kind)
    }
}
