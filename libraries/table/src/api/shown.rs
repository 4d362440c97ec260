//! Text that is safe to show: it never acts on the terminal or the page.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// No more of a value is kept than any screen could show.
pub(super) const MAX_CHARACTERS: usize = 1000;
const MAX_HTML_WIDTH: usize = 100;
pub const ELLIPSIS: &str = "…";

/// With control characters, and those that turn the direction of text, spelt out.
pub fn printable(text: &str) -> String {
    let mut out = String::new();
    for character in text.chars().take(MAX_CHARACTERS) {
        let turns = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let breaks_xml = matches!(character, '\u{fffe}' | '\u{ffff}');
        match character.is_control() || turns || breaks_xml {
            true => out.extend(character.escape_default()),
            false => out.push(character),
        }
    }
    if text.chars().nth(MAX_CHARACTERS).is_some() { out + ELLIPSIS } else { out }
}

/// The columns that it takes on a terminal.
pub fn width(text: &str) -> usize {
    text.width()
}

pub fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).collect::<String>() + ELLIPSIS
}

/// For HTML or SVG, and cut short if it is long.
pub fn escaped(text: &str) -> String {
    let text = shortened(text, MAX_HTML_WIDTH);
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// With commas between thousands.
pub fn grouped(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
