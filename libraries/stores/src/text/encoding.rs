//! Any text file as UTF-8 that can be read at any place. Where the file is not that already, it is
//! decoded once into a temporary one.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::blocks::Flaw;
use crate::format::Wrapping;
use crate::input::Input;
use crate::problem::Problem;

/// Follows a byte-order mark, or else `encoding`. With neither, it leaves the bytes as they are.
pub fn as_text(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding.filter(|it| *it != UTF_8)).bom_override(true);
    builder.utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn checked(text: &[u8]) -> Result<&str, Flaw> {
    simdutf8::compat::from_utf8(text).map_err(|error| {
        let why = "the text is not UTF-8; give its encoding, as in encoding='windows-1252'";
        Flaw::new(error.valid_up_to(), why)
    })
}

/// Also gives the place where the text starts.
pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<(Input, u64), Problem> {
    let input = Input::new(path)?;
    let file = input.open()?;
    let marked = Encoding::for_bom(&file.read_some(0, 3)?);
    let bytes: Box<dyn Read> = match Wrapping::of(path) {
        Some(Wrapping::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(file.reader(0))),
        Some(Wrapping::Zstd) => Box::new(zstd::Decoder::new(file.reader(0))?),
        None => match marked.or(encoding.map(|it| (it, 0))).unwrap_or((UTF_8, 0)) {
            (encoding, mark) if encoding == UTF_8 => return Ok((input, mark as u64)),
            _ => Box::new(file.reader(0)),
        },
    };
    Ok((Input::copied(path, as_text(bytes, encoding))?, 0))
}
