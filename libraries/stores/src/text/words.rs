//! The words that stand for no value, and text that a spreadsheet would take for a formula.

/// What databases, R and spreadsheets write where a number is missing.
const NULLS: [&str; 6] = ["null", "none", "na", "n/a", "#n/a", "\\N"];

pub fn is_null_word(text: &str) -> bool {
    NULLS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether it is written with one more apostrophe in front, which is taken off when it is read.
/// Apostrophes that it has already do not change the answer, so any text comes back as it was.
#[inline]
pub fn needs_apostrophe(text: &[u8]) -> bool {
    match &text[text.iter().take_while(|&&byte| byte == b'\'').count()..] {
        [b'=' | b'@' | b'\t' | b'\r', _, ..] => true,
        [b'+' | b'-', rest @ ..] => {
            !rest.iter().all(|it| it.is_ascii_digit() || b".,".contains(it))
        }
        _ => false,
    }
}

#[inline]
pub fn without_apostrophe(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"'").filter(|rest| needs_apostrophe(rest)).unwrap_or(text)
}
