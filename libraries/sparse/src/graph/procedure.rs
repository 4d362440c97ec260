//! Steps that run in order on arrays in place. A script has one on each line, and becomes text in
//! the IR, in which each loop and branch hands on just the variables and builders that it touches.
//!
//! | Line | Meaning |
//! |---|---|
//! | `let x = e`, `x = e`, `x += e` | A variable of this block, or a new value for one |
//! | `a[i] = e` | A store. `a` is a room in place, which any expression may read as `a[i]` |
//! | `if c {`, `} else {`, `while c {`, `for i in first .. end {`, `}` | As in Rust |
//! | `for i in first .. end unrolled 4 {` | The same, with so many copies of the block to a round |
//! | `# words` | A comment |
//!
//! Expressions are the IR's. Their loads come first, so they run even in the side of an `if(..)`
//! or an `&&` that is not taken. No block may give a variable the name of one outside it.

use std::fmt::Write;

use spelter::{Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use crate::Result;

/// The text that runs `script`, and gives a struct that starts with the `results`.
pub(super) fn procedure(script: &str, results: &[&str]) -> String {
    let mut lines =
        script.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    let mut writer = Writer { lines: &mut lines, arrays: Vec::new(), names: 0 };
    let (body, _) = writer.block();
    let (mut text, mut fields) = (String::new(), results.join(", "));
    for array in &writer.arrays {
        _ = write!(text, "let {array} = vecmerger[?, last]({array}); ");
        _ = write!(fields, "{}len(result({array}))", if fields.is_empty() { "" } else { ", " });
    }
    format!("{text}{}{{{fields}}}", body.text)
}

/// An array for a script, with the first `len` values of a formula that gives `scalar`.
pub(super) fn array_of(
    values: &Series,
    scalar: Scalar,
    len: usize,
    job: &Job,
    settings: &Settings,
) -> Result<Room> {
    let room = Room::new(scalar, len, job)?;
    // SAFETY: nothing else has the room yet.
    unsafe { room.fill(values, settings) }?;
    Ok(room)
}

struct Writer<'a, 's> {
    lines: &'a mut dyn Iterator<Item = &'s str>,
    arrays: Vec<String>,
    names: usize,
}

#[derive(Clone, Default)]
struct Block {
    /// A run of `let`s.
    text: String,
    own: Vec<String>,
    /// The variables from outside that it changes, and the arrays that it touches.
    changed: Vec<String>,
}

fn note(names: &mut Vec<String>, name: &str) {
    if !names.iter().any(|it| it == name) {
        names.push(name.into());
    }
}

impl Block {
    fn bind(&mut self, name: &str, value: &str) {
        _ = write!(self.text, "let {name} = {value}; ");
    }

    fn assign(&mut self, name: &str, value: &str) {
        self.bind(name, value);
        if !self.own.iter().any(|it| it == name) {
            note(&mut self.changed, name);
        }
    }

    fn declare(&mut self, name: &str, value: &str) {
        assert!(!self.changed.iter().any(|it| it == name), "`{name}` hides a variable");
        self.bind(name, value);
        self.own.push(name.into());
    }

    /// Gives `names` the fields of a struct.
    fn unpack(&mut self, names: &[String], fields: &str) {
        self.bind("fields_", fields);
        names.iter().enumerate().for_each(|(at, it)| self.assign(it, &format!("fields_.${at}")));
    }
}

fn packed(names: &[String]) -> String {
    format!("{{{}}}", names.join(", "))
}

impl Writer<'_, '_> {
    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("t{}_", self.names)
    }

    /// The steps up to the end of a block, and whether an `else` follows.
    fn block(&mut self) -> (Block, bool) {
        let mut block = Block::default();
        loop {
            match self.lines.next() {
                None | Some("}") => return (block, false),
                Some("} else {") => return (block, true),
                Some(line) => self.step(line, &mut block),
            }
        }
    }

    fn step(&mut self, line: &str, block: &mut Block) {
        match line.strip_suffix(" {").and_then(|head| head.split_once(' ')) {
            Some(("if", test)) => self.branch(test, block),
            Some(("while", test)) => {
                let (body, _) = self.block();
                self.repeat(test, body, block)
            }
            Some(("for", range)) => self.count(range, block),
            _ => self.assignment(line, block),
        }
    }

    fn count(&mut self, range: &str, block: &mut Block) {
        let (range, copies) = range.split_once(" unrolled ").unwrap_or((range, "1"));
        let copies: usize = copies.parse().expect("it is a number");
        let (counter, range) = range.split_once(" in ").expect("a `for` has `in`");
        let (first, end) = range.split_once(" .. ").expect("a `for` has `..`");
        let (first, end) = (self.loaded(first, block), self.loaded(end, block));
        let (bound, (mut body, _)) = (self.fresh_name(), self.block());
        block.declare(&bound, &end);
        block.declare(counter, &first);
        body.assign(counter, &format!("{counter} + 1L"));
        if copies > 1 {
            let several = Block { text: body.text.repeat(copies), ..body.clone() };
            self.repeat(&format!("{counter} + {copies}L <= {bound}"), several, block);
        }
        self.repeat(&format!("{counter} < {bound}"), body, block)
    }

    fn assignment(&mut self, line: &str, block: &mut Block) {
        if let Some((name, amount)) = line.split_once(" += ") {
            return self.assignment(&format!("{name} = {name} + ({amount})"), block);
        }
        let (target, value) = line.split_once(" = ").expect("any other line assigns");
        let value = self.loaded(value, block);
        if let Some(name) = target.strip_prefix("let ") {
            block.declare(name, &value);
        } else if let Some((array, index)) =
            target.strip_suffix(']').and_then(|it| it.split_once('['))
        {
            let index = self.loaded(index, block);
            note(&mut self.arrays, array);
            block.assign(array, &format!("merge({array}, {{{index}, {value}}})"));
        } else {
            block.assign(target, &value);
        }
    }

    /// The expression with a variable for each of its loads, which are added to `block`.
    fn loaded(&mut self, expression: &str, block: &mut Block) -> String {
        let mut text = expression.to_string();
        while let Some(close) = text.find(']') {
            let open = text[..close].rfind('[').expect("brackets match");
            let start =
                text[..open].trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len();
            let (array, name) = (&text[start..open], self.fresh_name());
            note(&mut self.arrays, array);
            block.bind(&name, &format!("peek_at({array}, {})", &text[open + 1..close]));
            block.assign(array, &format!("{name}.$0"));
            text.replace_range(start..=close, &format!("{name}.$1"));
        }
        text
    }

    fn branch(&mut self, test: &str, block: &mut Block) {
        let test = self.loaded(test, block);
        let (taken, has_else) = self.block();
        let other = if has_else { self.block().0 } else { Block::default() };
        let mut changed = taken.changed;
        other.changed.iter().for_each(|name| note(&mut changed, name));
        let (taken, other, state) = (taken.text, other.text, packed(&changed));
        block.unpack(
            &changed,
            &format!("@(predicate: false) if({test}, {taken}{state}, {other}{state})"),
        );
    }

    fn repeat(&mut self, test: &str, mut body: Block, block: &mut Block) {
        let (starts, goes_on) = (self.loaded(test, block), self.loaded(test, &mut body));
        let (mut opening, state) = (Block::default(), packed(&body.changed));
        opening.unpack(&body.changed, "state_");
        let round = format!("{}{}{{{state}, {goes_on}}}", opening.text, body.text);
        let all = format!(
            "@(predicate: false) if({starts}, iterate({state}, |state_| {round}), {state})"
        );
        block.unpack(&body.changed, &all);
    }
}
