//! Plans and entries as text.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use spelter::Settings;

use super::node::{Node, State};
use super::rewrite::planned;
use super::step::{Op, Step};
use super::{Matrix, Vector};
use crate::Result;

/// One node, and the lines of its inputs.
struct Line {
    node: Arc<Node>,
    step: Option<Step>,
    inputs: Vec<usize>,
}

/// Inputs come before their readers, and `root` is last.
fn lines(root: &Arc<Node>) -> Vec<Line> {
    let (mut lines, mut numbers) = (Vec::new(), HashMap::new());
    let mut pending = vec![(root.clone(), None)];
    while let Some((node, expanded)) = pending.pop() {
        if numbers.contains_key(&Arc::as_ptr(&node)) {
            continue;
        }
        if let (None, Some(step)) = (&expanded, node.step().map(planned)) {
            let inputs: Vec<_> = step.inputs.iter().map(|it| (it.node.clone(), None)).collect();
            pending.push((node, Some(step)));
            pending.extend(inputs.into_iter().rev());
            continue;
        }
        let inputs = expanded.iter().flat_map(|step| &step.inputs);
        let inputs = inputs.map(|it| numbers[&Arc::as_ptr(&it.node)]).collect();
        numbers.insert(Arc::as_ptr(&node), lines.len());
        lines.push(Line { node, step: expanded, inputs });
    }
    lines
}

fn name(number: usize, is_transposed: bool) -> String {
    format!("m{}{}", number + 1, if is_transposed { ".T" } else { "" })
}

impl Matrix {
    /// The steps that would run, one a line. It runs none of them.
    pub fn explain(&self) -> String {
        let lines = lines(&self.node);
        let mut is_fused = vec![false; lines.len()];
        for (step, inputs) in lines.iter().filter_map(|it| Some((it.step.as_ref()?, &it.inputs))) {
            for (at, &input) in inputs.iter().enumerate() {
                let Line { node, step: own, .. } = &lines[input];
                let is_formula =
                    matches!(own, Some(Step { op: Op::Apply(_) | Op::Broadcast(..), .. }));
                is_fused[input] = is_formula && node.readers() < 2 && !step.rereads(at);
            }
        }
        let mut text = String::new();
        for (number, Line { node, step, inputs }) in lines.iter().enumerate() {
            let (rows, columns) = node.shape;
            _ = write!(text, "{}: {rows} x {columns} {} = ", name(number, false), node.scalar);
            match (step, node.state()) {
                (Some(step), _) => {
                    let own = inputs.iter().zip(&step.inputs);
                    let names: Vec<_> = own.map(|(&at, it)| name(at, it.is_transposed)).collect();
                    text += &step.label;
                    if !names.is_empty() {
                        _ = write!(text, " of {}", names.join(", "));
                    }
                }
                (_, State::Ready(value)) if let Some(count) = value.form.known_count() => {
                    _ = write!(text, "{count} entries in memory")
                }
                _ => text += "in memory",
            }
            text += if is_fused[number] { ", fused into its reader\n" } else { "\n" };
        }
        text + "result: " + &name(lines.len() - 1, self.is_transposed)
    }

    /// Evaluates it, and lists its first entries under a heading.
    pub fn preview(&self, most: usize, settings: &Settings) -> Result<String> {
        self.listed(format!("{self:?}"), most, |row, column| format!("({row}, {column})"), settings)
    }

    fn listed(
        &self,
        heading: String,
        most: usize,
        place: impl Fn(usize, usize) -> String,
        settings: &Settings,
    ) -> Result<String> {
        let matrix = self.compressed(settings)?;
        let (count, starts) = (matrix.pattern().entries(), matrix.pattern().start_slice());
        let shown = most.min(count);
        // Only the rows that are shown are sorted.
        let rows = starts.partition_point(|&start| (start as usize) < shown);
        let first = Matrix::from(matrix.clone()).extract(&(0..rows).into(), &(..).into())?;
        let [rows, columns, values] = first.to_entries(settings)?;
        let index = |list: &spelter::Column, at| list.get(at).as_integer() as usize;
        let places: Vec<_> =
            (0..shown).map(|at| place(index(&rows, at), index(&columns, at))).collect();
        let width = places.iter().map(String::len).max().unwrap_or(0);
        let mut text =
            format!("{heading}, {count} {}", if count == 1 { "entry" } else { "entries" });
        for (at, place) in places.iter().enumerate() {
            _ = write!(text, "\n  {place:width$}  {}", values.get(at));
        }
        if shown < count {
            _ = write!(text, "\n  ... and {} more", count - shown);
        }
        Ok(text)
    }
}

impl Vector {
    /// As [`Matrix::explain`], where a vector is a matrix of one row.
    pub fn explain(&self) -> String {
        self.0.explain()
    }

    /// As [`Matrix::preview`].
    pub fn preview(&self, most: usize, settings: &Settings) -> Result<String> {
        self.0.listed(format!("{self:?}"), most, |_, index| index.to_string(), settings)
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Matrix of {} x {}, {}", self.shape().0, self.shape().1, self.scalar())
    }
}

impl fmt::Debug for Vector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Vector of {}, {}", self.len(), self.scalar())
    }
}
