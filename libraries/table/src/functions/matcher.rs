//! Whether a regular expression matches. `.*x.*` is looked for as `x`, whose literals can be found
//! without walking each byte through an automaton.

use regex::bytes::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Dot, Hir, HirKind, Look};

#[derive(Clone)]
pub(super) struct Matcher {
    exact: Regex,
    /// It gives the same answer for any text with no newline.
    trimmed: Option<Regex>,
}

impl Matcher {
    pub fn new(pattern: &str) -> Result<Matcher, regex::Error> {
        let trimmed = trimmed(pattern).map(|it| Regex::new(&it.to_string())).transpose()?;
        Ok(Matcher { exact: Regex::new(pattern)?, trimmed })
    }

    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        match &self.trimmed {
            Some(trimmed) if !trimmed.is_match(text) => false,
            Some(_) if memchr::memchr(b'\n', text).is_none() => true,
            _ => self.exact.is_match(text),
        }
    }
}

/// The pattern without a first `.*` or `^.*` and a last `.*` or `.*$`, if it has either.
fn trimmed(pattern: &str) -> Option<Hir> {
    let HirKind::Concat(parts) = ParserBuilder::new().build().parse(pattern).ok()?.into_kind()
    else {
        return None;
    };
    let is_wild = |part: &Hir| {
        let dots = [Dot::AnyChar, Dot::AnyCharExceptLF].map(Hir::dot);
        matches!(part.kind(), HirKind::Repetition(it) if (it.min, it.max) == (0, None) && dots.contains(&it.sub))
    };
    let rest = match &parts[..] {
        [start, wild, rest @ ..] if *start == Hir::look(Look::Start) && is_wild(wild) => rest,
        [wild, rest @ ..] if is_wild(wild) => rest,
        all => all,
    };
    let rest = match rest {
        [rest @ .., wild, end] if *end == Hir::look(Look::End) && is_wild(wild) => rest,
        [rest @ .., wild] if is_wild(wild) => rest,
        all => all,
    };
    (rest.len() < parts.len()).then(|| Hir::concat(rest.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_changes_no_answer() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts =
            ["^", "$", ".*", ".*", ".*?", "(?s:.*)", "a", "é", "(a|b)", "|", ".", r"\n", "b+"];
        for _ in 0..400 {
            let pattern: String =
                (0..random.u8(1..6)).filter_map(|_| random.choice(parts)).collect();
            let (matcher, plain) =
                (Matcher::new(&pattern).unwrap(), regex::Regex::new(&pattern).unwrap());
            for _ in 0..30 {
                let letters = ['a', 'b', 'é', '\n'];
                let text: String =
                    (0..random.u8(..5)).filter_map(|_| random.choice(letters)).collect();
                assert_eq!(
                    matcher.matches(text.as_bytes()),
                    plain.is_match(&text),
                    "{pattern} {text:?}"
                );
            }
        }
    }
}
