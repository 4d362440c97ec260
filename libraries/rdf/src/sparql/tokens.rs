//! SPARQL's tokens, told apart just well enough to find brackets, keywords and names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A keyword, some digits, or a name with a prefix.
    Word,
    Variable,
    Iri,
    Text,
    /// A language, with its `@`.
    Tag,
    /// Any other one character.
    Mark,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    /// The byte at which it starts.
    pub at: usize,
}

/// No prefix is longer. Without a bound, `a-a-a-..` would take quadratic time.
const LONGEST_PREFIX: usize = 256;

impl<'a> Token<'a> {
    /// Those from `start` to the end of the text.
    pub fn all(text: &'a str, start: usize) -> Vec<Token<'a>> {
        let (mut tokens, mut at) = (Vec::<Token>::new(), start);
        while let Some(&first) = text.as_bytes().get(at) {
            let rest = &text.as_bytes()[at..];
            let (class, len) = match first {
                b' ' | b'\t' | b'\r' | b'\n' => (None, 1),
                b'#' => (None, run(rest, |it| !b"\r\n".contains(&it))),
                b'"' | b'\'' => (Some(Class::Text), text_len(rest)),
                b'?' | b'$' if run(&rest[1..], is_letter) > 0 => {
                    (Some(Class::Variable), 1 + run(&rest[1..], is_letter))
                }
                b'<' if let Some(len) =
                    iri_len(rest, tokens.last().is_some_and(|it| it.ends_operand_at(at))) =>
                {
                    (Some(Class::Iri), len)
                }
                b'@' if tokens.last().is_some_and(|it| it.class == Class::Text) => {
                    let is_in_tag = |it: u8| it.is_ascii_alphanumeric() || it == b'-';
                    let len = 1 + run(&rest[1..], is_in_tag);
                    (Some(Class::Tag), len - usize::from(rest[len - 1] == b'-'))
                }
                _ if first == b':' || is_letter(first) => (Some(Class::Word), word_len(rest)),
                _ => (Some(Class::Mark), 1),
            };
            tokens.extend(class.map(|class| Token { class, text: &text[at..at + len], at }));
            at += len;
        }
        tokens
    }

    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    fn ends_operand_at(&self, at: usize) -> bool {
        self.end() == at && (self.class != Class::Mark || self.is(")"))
    }

    /// Whether it is this keyword or mark, in any case.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// 1 if it opens a bracket, and -1 if it closes one.
    pub fn nesting(&self) -> i32 {
        i32::from(matches!(self.text, "(" | "[" | "{"))
            - i32::from(matches!(self.text, ")" | "]" | "}"))
    }

    pub fn prefix(&self) -> Option<&'a str> {
        let (prefix, _) = self.text.split_once(':').filter(|_| self.class == Class::Word)?;
        (prefix != "_").then_some(prefix)
    }

    pub fn variable(&self) -> Option<&'a str> {
        (self.class == Class::Variable).then(|| &self.text[1..])
    }

    /// What is between its quotes or its angle brackets, as it is written.
    pub fn inner(&self) -> Option<&'a str> {
        let ends: &[(&str, &str)] = match self.class {
            Class::Iri => &[("<", ">")],
            Class::Text => &[("'''", "'''"), ("\"\"\"", "\"\"\""), ("'", "'"), ("\"", "\"")],
            _ => &[],
        };
        ends.iter().find_map(|(open, close)| self.text.strip_prefix(open)?.strip_suffix(close))
    }

    /// Whether it may stand for this IRI.
    pub fn names(&self, iri: &str) -> bool {
        let end = self.prefix().map(|it| &self.text[it.len() + 1..]).or(self.inner());
        self.class != Class::Text && end.is_some_and(|end| !end.is_empty() && iri.ends_with(end))
    }
}

/// With the characters that `\u` and `\U` stand for outside strings and IRIs. Within those the parser
/// reads them.
pub fn unescaped(text: &str) -> String {
    let (mut plain, mut copied) = (String::new(), 0);
    let tokens = if text.contains('\\') { Token::all(text, 0) } else { Vec::new() };
    for token in tokens.iter().filter(|it| matches!(it.class, Class::Mark | Class::Word)) {
        for at in token.text.match_indices('\\').map(|(offset, _)| token.at + offset) {
            let end = at + if text[at..].starts_with("\\U") { 10 } else { 6 };
            let digits = text.get(at + 1..end).and_then(|it| it.strip_prefix(['u', 'U']));
            let code = digits.and_then(|it| u32::from_str_radix(it, 16).ok());
            if let Some(letter) = code.and_then(char::from_u32) {
                plain.push_str(&text[copied..at]);
                plain.push(letter);
                copied = end;
            }
        }
    }
    plain + &text[copied..]
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn run(text: &[u8], takes: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|it| takes(**it)).count()
}

/// One that is never closed runs to the end of its line, or of the text if it is a long one.
fn text_len(text: &[u8]) -> usize {
    let quote = &text[..if text.starts_with(&[text[0]; 3]) { 3 } else { 1 }];
    let mut len = quote.len();
    while len < text.len() && !(quote.len() == 1 && b"\r\n".contains(&text[len])) {
        if text[len..].starts_with(quote) {
            return len + quote.len();
        }
        len += 1 + usize::from(text[len] == b'\\');
    }
    len.min(text.len())
}

fn iri_len(text: &[u8], is_attached: bool) -> Option<usize> {
    let len = 1 + run(&text[1..], |it| it > b' ' && !b"<>\"{}|^`".contains(&it));
    // The parser reads `?a<1&&?b>2` as two comparisons, and a script has a step after `?a<1->`.
    let is_test =
        is_attached && (text[..len].windows(2).any(|it| it == b"&&") || text[len - 1] == b'-');
    (text.get(len) == Some(&b'>') && !is_test).then_some(len + 1)
}

fn word_len(text: &[u8]) -> usize {
    let is_inner = |byte: u8| is_letter(byte) || b"-.".contains(&byte);
    let mut len = run(&text[..text.len().min(LONGEST_PREFIX)], is_inner);
    if text.get(len) != Some(&b':') || text[0].is_ascii_digit() || text[..len].ends_with(b".") {
        return run(text, is_letter);
    }
    loop {
        match text[len..] {
            [b'\\', _, ..] => len += 2,
            [b'-', b'>', ..] => break,
            [byte, ..] if is_inner(byte) || b":%".contains(&byte) => len += 1,
            _ => break,
        }
    }
    len - text[..len].iter().rev().take_while(|it| **it == b'.').count()
}
