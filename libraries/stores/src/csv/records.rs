//! Splits CSV into records, without copying. It keeps what parsers usually drop: whether a field
//! was quoted, empty lines, and quotes that are never closed or close too soon.

use crate::text::blocks::{Flaw, last_line_end};
use crate::text::marks::Marks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// There is none in a file of one column, whose commas then separate nothing.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    /// What hides a quote within quotes, if that is not another quote.
    pub escape: Option<u8>,
    /// What starts a line that is no record.
    pub comment: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Bare,
    Quoted,
    /// Quoted, with an escape within.
    Escaped,
    /// Quoted and empty, with a space after it. It marks a row of nulls as no empty row.
    Null,
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Without the outer quotes.
    pub raw: &'a [u8],
    pub form: Form,
}

impl Field<'_> {
    pub fn is_filled(&self) -> bool {
        !self.raw.trim_ascii().is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Record<'a> {
    pub start: usize,
    /// An empty line has one.
    pub fields: Vec<Field<'a>>,
}

impl Record<'_> {
    /// The width without the blank fields at the end; 0 for an empty row.
    pub fn used_width(&self) -> usize {
        self.fields.iter().rposition(Field::is_filled).map_or(0, |last| last + 1)
    }
}

fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().rev().all(|&byte| byte == b' ')
}

impl Dialect {
    /// The quote that closes the one at `opening`, and whether there is an escape between them.
    #[inline(always)]
    fn closing(
        &self,
        text: &[u8],
        opening: usize,
        marks: &mut impl Iterator<Item = usize>,
    ) -> Option<(usize, bool)> {
        let (quote, mut is_escaped) = (text[opening], self.escape.is_some());
        loop {
            let at = marks.find(|&at| text[at] == quote)?;
            let escapes =
                text[opening + 1..at].iter().rev().take_while(|it| Some(**it) == self.escape);
            if self.escape.is_some() && escapes.count() % 2 == 1 {
                continue;
            }
            if text.get(at + 1) != Some(&quote) {
                return Some((at, is_escaped));
            }
            is_escaped = true;
            marks.next();
        }
    }

    /// A field's own bytes, which are put together in `spare` if they have to be.
    #[inline(always)]
    pub fn text<'a>(&self, field: Field<'a>, spare: &'a mut Vec<u8>) -> &'a [u8] {
        if field.form != Form::Escaped {
            return field.raw;
        }
        let is_special = |byte: u8| [self.quote, self.escape].contains(&Some(byte));
        spare.clear();
        let mut bytes = field.raw.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            spare.push(bytes.next_if(|&next| is_special(byte) && is_special(next)).unwrap_or(byte));
        }
        spare
    }

    /// The end of the last whole record of `text`, which starts with one.
    pub fn last_end(&self, text: &[u8]) -> usize {
        let Some(quote) = self.quote.filter(|&quote| memchr::memchr(quote, text).is_some()) else {
            return last_line_end(text);
        };
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let (mut marks, mut end) = (Marks::new(text, [quote, b'\n', b'\r']), 0);
        while let Some(at) = marks.next() {
            let is_separator = |byte: u8| Some(byte) == self.separator;
            let before = || text[end..at].iter().rfind(|&&byte| byte != b' ' || is_separator(byte));
            if text[at] != quote {
                end = at + 1;
            } else if Some(text[end]) != self.comment
                && before().is_none_or(|&byte| is_separator(byte))
            {
                self.closing(text, at, &mut marks);
            }
        }
        end
    }
}

pub struct Records<'a> {
    text: &'a [u8],
    dialect: Dialect,
    marks: Marks<'a, 4>,
    /// Where the next record starts.
    pub at: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect) -> Records<'a> {
        let [separator, quote] = [dialect.separator, dialect.quote].map(|it| it.unwrap_or(b'\n'));
        Records { text, dialect, marks: Marks::new(text, [separator, quote, b'\n', b'\r']), at: 0 }
    }

    /// The next mark and its byte. The text ends in a line break of our own.
    #[inline(always)]
    fn mark(&mut self) -> (usize, u8) {
        self.marks.next().map_or((self.text.len(), b'\n'), |at| (at, self.text[at]))
    }

    /// Where the next line starts, if the last mark was a line break at `end`.
    #[inline(always)]
    fn after_line(&mut self, end: usize) -> usize {
        1 + if self.text[end..].starts_with(b"\r\n") { self.mark().0 } else { end }
    }

    /// Overwrites `record` with the next one, if there is one.
    #[inline]
    pub fn read(&mut self, record: &mut Record<'a>) -> Result<bool, Flaw> {
        let (text, mut start) = (self.text, self.at);
        while self.dialect.comment.is_some_and(|mark| text.get(start) == Some(&mark)) {
            let end = loop {
                if let (end, b'\n' | b'\r') = self.mark() {
                    break end;
                }
            };
            start = self.after_line(end);
        }
        if start >= text.len() {
            return Ok(false);
        }
        // No mark is a NUL.
        let [separator, quote] =
            [self.dialect.separator, self.dialect.quote].map(|it| it.unwrap_or(0));
        record.start = start;
        record.fields.clear();
        loop {
            let (mut end, mut byte) = self.mark();
            let mut field = Field { raw: &text[start..end], form: Form::Bare };
            if byte == quote {
                // Within a field, as in `5" disk`, it is just a character.
                if !is_padding(field.raw) {
                    continue;
                }
                let closing = self.dialect.closing(text, end, &mut self.marks);
                let (closing, is_escaped) = closing.ok_or_else(|| Flaw::new(end, UNCLOSED))?;
                let form = if is_escaped { Form::Escaped } else { Form::Quoted };
                field = Field { raw: &text[end + 1..closing], form };
                let opening = end;
                (end, byte) = self.mark();
                if end > closing + 1 {
                    if byte == quote || !is_padding(&text[closing + 1..end]) {
                        return Err(Flaw::new(opening, STRAY_QUOTE));
                    }
                    field.form = if field.raw.is_empty() { Form::Null } else { form };
                }
            }
            record.fields.push(field);
            start = end + 1;
            if byte != separator {
                self.at = self.after_line(end);
                return Ok(true);
            }
        }
    }
}

pub const UNCLOSED: &str = "a quote is never closed";
const STRAY_QUOTE: &str = "a quoted field goes on after its closing quote; \
    if a backslash hides quotes give escape='\\', and if they are just text give quote=''";
