//! Reads a file as a stream of text. Its beginning, the *head*, can be looked at first, to recognise its format.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::base::error::{Error, Result};
use crate::base::{confinement, limits};

/// The size of the head, which is enough for any title, comments and header.
const HEAD_BYTES: u64 = 1 << 16;

/// A file's text, decompressed if it is gzip or zstd, and converted to UTF-8 if it has a byte-order mark.
pub(crate) struct Input {
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        confinement::open(path).and_then(Self::new).map_err(|cause| Error::file("read", path, cause))
    }

    pub fn new(bytes: impl Read + 'static) -> io::Result<Self> {
        let mut bytes = BufReader::new(bytes);
        let bytes: Box<dyn Read> = match bytes.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(bytes)?)
            }
            _ => Box::new(bytes),
        };
        let mut rest = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut head = Vec::new();
        // A file that breaks off is reported at that point, after any mistake in the lines before.
        let rest: Box<dyn Read> = match rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
            Err(cause) if !head.contains(&b'\n') => return Err(cause),
            Err(cause) => Box::new(FailingReader(cause)),
            Ok(_) => Box::new(rest),
        };
        if head.get(257..262) == Some(b"ustar") {
            return Err(io::Error::other("it is a tar archive; unpack it, and name a file from it"));
        }
        Ok(Self { head, rest })
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The whole text, from its first byte, for a format that may be one long line.
    pub fn into_stream(self) -> impl Read {
        Cursor::new(self.head).chain(self.rest)
    }

    /// The whole text, for a format of lines. Reading fails at a line that is past the limit.
    pub fn into_reader(self) -> impl Read {
        LineLimitedReader { inner: self.into_stream(), line_bytes: 0 }
    }
}

/// The byte that ends each line of the text that begins with `head`.
pub(crate) fn terminator(head: &[u8]) -> u8 {
    if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' }
}

/// Stands for the unreadable rest of a file: every read gives the same error.
struct FailingReader(io::Error);

impl Read for FailingReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0.kind(), self.0.to_string()))
    }
}

/// A reader that fails at an endless line, which a parser would otherwise hold in memory whole.
struct LineLimitedReader<R> {
    inner: R,
    /// The length of the current line so far.
    line_bytes: u64,
}

impl<R: Read> Read for LineLimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.line_bytes = match buffer[..count].iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
            Some(end) => (count - end) as u64,
            None => self.line_bytes + count as u64,
        };
        limits::LINE_BYTES.check(self.line_bytes).map_err(io::Error::other)?;
        Ok(count)
    }
}
