//! A trace file as a stream of text, whose beginning can be looked at first.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};
use crate::limits;

/// Enough for any title, comments and header.
const HEAD_BYTES: u64 = 1 << 16;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Input {
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = BufReader::new(File::open(path)?);
            let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
                true => Box::new(MultiGzDecoder::new(file)),
                false => Box::new(file),
            };
            let mut rest = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let mut head = Vec::new();
            rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            io::Result::Ok(Self { head, rest: Box::new(rest) })
        };
        open().map_err(|cause| Error::file("read the trace", path, cause))
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The whole text, from its first byte.
    pub fn into_reader(self) -> impl Read {
        ShortLines { inner: Cursor::new(self.head).chain(self.rest), line_bytes: 0 }
    }
}

/// Stops at an endless line, which a reader would otherwise hold in memory whole.
struct ShortLines<R> {
    inner: R,
    line_bytes: u64,
}

impl<R: Read> Read for ShortLines<R> {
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
