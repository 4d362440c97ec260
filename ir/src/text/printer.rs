//! Prints a function as text that parses back to one with the same meaning.
//!
//! A value is named by a letter and its index. Recursion follows the nesting of the text, which
//! `layout` keeps shallow. The nodes and the `table` that only the optimizer makes are for reading.

use std::fmt::{self, Formatter};

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Layout;
use super::lexer::is_word;
use super::routines::requirement_name;
use super::words::{Infix, reserved};
use super::{annotations, numbers};
use crate::{
    BuilderType, Function, Literal, Monoid, Op, Region, Scalar, Type, UnaryOp, Value, deeper,
};

/// The level of an operand of a prefix operator: above that of every infix one.
const TIGHTEST: u8 = u8::MAX;

impl fmt::Display for Function {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        print(self, out, 0, |printer| printer.program())
    }
}

/// Runs `write` with a printer of `f`, whose first line is already indented by `indent`.
fn print(
    f: &Function,
    out: &mut Formatter,
    indent: usize,
    write: impl FnOnce(&mut Printer) -> fmt::Result,
) -> fmt::Result {
    deeper(|| {
        let (names, taken) = Default::default();
        write(&mut Printer { f, layout: &Layout::of(f), out, names, taken, indent })
    })
}

struct Printer<'a, 'w> {
    f: &'a Function,
    layout: &'a Layout<'a>,
    out: &'a mut Formatter<'w>,
    /// How to refer to each parameter, and to the struct of a zip's elements.
    names: FxHashMap<Value, String>,
    /// The names of the program's parameters.
    taken: FxHashSet<&'a str>,
    indent: usize,
}

impl Printer<'_, '_> {
    fn program(&mut self) -> fmt::Result {
        self.parameters()?;
        self.block(self.f.body())
    }

    fn parameters(&mut self) -> fmt::Result {
        let f = self.f;
        let params = f.params(f.body());
        for (&param, (name, _)) in params.iter().zip(f.signature()) {
            if is_word(name) && reserved(name).is_none() && self.taken.insert(name) {
                self.names.insert(param, name.into());
            }
        }
        let declare = |&param| format!("{}: {}", self.name(param), f.ty(param));
        let params: Vec<String> = params.iter().map(declare).collect();
        write!(self.out, "|{}|", params.join(", "))
    }

    fn name(&self, value: Value) -> String {
        self.names.get(&value).cloned().unwrap_or_else(|| self.fresh_name('v', value))
    }

    fn fresh_name(&self, letter: char, value: Value) -> String {
        let mut name = format!("{letter}{}", value.index());
        while self.taken.contains(name.as_str()) || reserved(&name).is_some() {
            name.push('_');
        }
        name
    }

    fn new_line(&mut self) -> fmt::Result {
        write!(self.out, "\n{:1$}", "", 2 * self.indent)
    }

    /// A region on lines of its own.
    fn block(&mut self, region: Region) -> fmt::Result {
        self.indent += 1;
        for value in self.layout.statements(region) {
            if self.names.contains_key(&value) {
                continue;
            }
            self.new_line()?;
            write!(self.out, "let {} = ", self.name(value))?;
            match self.f.op(value).is_iterator() {
                true => self.call("len", &[value])?,
                false => self.term(value, 0)?,
            }
            self.out.write_str(";")?;
        }
        self.new_line()?;
        self.operand(self.f.result(region), 0)?;
        self.indent -= 1;
        Ok(())
    }

    /// The regions of a node, and its closing parenthesis.
    fn regions(&mut self, regions: &[Region]) -> fmt::Result {
        self.bodies(regions)?;
        self.out.write_str(")")
    }

    fn bodies(&mut self, regions: &[Region]) -> fmt::Result {
        let one_line = regions.iter().all(|&region| self.layout.one_line(region).is_some());
        for (position, &region) in regions.iter().enumerate() {
            self.out.write_str(if position > 0 { "," } else { "" })?;
            if one_line {
                self.out.write_str(" ")?;
                self.operand(self.f.result(region), 0)?;
            } else {
                deeper(|| self.block(region))?;
            }
        }
        Ok(())
    }

    /// A use of `value`, in parentheses if it binds less tightly than `floor`.
    fn operand(&mut self, value: Value, floor: u8) -> fmt::Result {
        if self.layout.is_spelled_out(value) && !self.names.contains_key(&value) {
            deeper(|| self.term(value, floor))
        } else {
            self.out.write_str(&self.name(value))
        }
    }

    fn term(&mut self, value: Value, floor: u8) -> fmt::Result {
        let f = self.f;
        let args = f.args(value);
        match f.op(value) {
            Op::Param => unreachable!("a parameter is only ever named"),
            Op::Literal(literal) => numbers::write(self.out, *literal),
            Op::Undefined(ty) => self.any_value(ty),
            Op::Unary(op @ (UnaryOp::Neg | UnaryOp::Not)) => {
                self.out.write_str(op.text())?;
                self.operand(args[0], TIGHTEST)
            }
            Op::Unary(op) => self.call(op.text(), args),
            Op::Binary(op) => {
                let Some(level) = Infix::Strict(*op).level() else {
                    return self.call(op.text(), args);
                };
                self.out.write_str(if level < floor { "(" } else { "" })?;
                self.operand(args[0], level + u8::from(op.is_comparison()))?;
                write!(self.out, " {op} ")?;
                self.operand(args[1], level + 1)?;
                self.out.write_str(if level < floor { ")" } else { "" })
            }
            Op::Cast(to) => self.call(to.name(), args),
            Op::Select => self.call("select", args),
            Op::Assert => self.call("assert", args),
            Op::Struct => self.list("{", args, "}"),
            Op::Field(index) => {
                self.operand(args[0], TIGHTEST)?;
                write!(self.out, ".${index}")
            }
            Op::Vector(_) if args.is_empty() => self.any_value(f.ty(value)),
            Op::Vector(_) => match self.as_text(args) {
                Some(text) => write!(self.out, "\"{text}\""),
                None => self.list("[", args, "]"),
            },
            Op::Len => {
                self.out.write_str("len(")?;
                self.source(args)?;
                self.out.write_str(")")
            }
            Op::Lookup => self.call("lookup", args),
            Op::Slice => self.call("slice", args),
            Op::Range => self.call("rangeiter", args),
            Op::Strided => self.call("iter", args),
            Op::New(builder) => {
                self.builder(builder)?;
                if args.is_empty() { Ok(()) } else { self.list("(", args, ")") }
            }
            Op::Merge => {
                let &[builder, item, guard] = args else { return self.call("merge", args) };
                self.list("if(", &[guard], ", ")?;
                self.call("merge", &[builder, item])?;
                self.list(", ", &[builder], ")")
            }
            Op::Result => self.call("result", args),
            Op::Widen => self.call("i128", args),
            Op::Bitcast(to) => self.call(&format!("bitcast[{to}]"), args),
            Op::Fma => self.call("fma", args),
            Op::Require(requirement) => self.call(requirement_name(*requirement), args),
            Op::Peek => self.call(if args.len() == 1 { "peek" } else { "peek_at" }, args),
            Op::ToVec => self.call("tovec", args),
            Op::Find => self.call("optlookup", args),
            Op::Foreign(it) => self.call(&format!("cudf[{}, {}]", it.name, it.result), args),
            Op::Word => self.call("word", args),
            Op::Mix => self.call("mix", args),
            Op::Index => self.call("hash_index", args),
            Op::Order { descending: false } => self.call("order", args),
            Op::Order { descending: true } => self.call("order_descending", args),
            Op::Sorted { descending: false } => self.call("sorted", args),
            Op::Sorted { descending: true } => self.call("sorted_descending", args),
            Op::Sort(order) => {
                self.list("sort(", args, ", ")?;
                let [left, right] = [0, 1].map(|at| self.name_param('x', f.params(*order)[at]));
                write!(self.out, "|{left}, {right}|")?;
                self.regions(&[*order])
            }
            Op::If { branches, predicate } => {
                if let Some(wish) = predicate {
                    write!(self.out, "@(predicate: {wish}) ")?;
                }
                self.list("if(", args, ",")?;
                self.regions(branches)
            }
            Op::For(body) => {
                annotations::write(self.out, f.hints(value))?;
                self.for_loop(args, *body)
            }
            Op::Iterate(body) => {
                self.list("iterate(", args, ", ")?;
                let state = self.name_param('s', f.params(*body)[0]);
                write!(self.out, "|{state}|")?;
                self.regions(&[*body])
            }
        }
    }

    fn builder(&mut self, builder: &BuilderType) -> fmt::Result {
        let name = builder.to_string();
        let Some((Monoid::Custom { combine, identity, commutes }, _)) = builder.monoid() else {
            return self.out.write_str(&name);
        };
        self.out.write_str(if *commutes { "@(commutes: true) " } else { "" })?;
        self.out.write_str(name.trim_end_matches("function]"))?;
        print(combine, self.out, self.indent + 1, |inner| {
            inner.parameters()?;
            inner.bodies(&[combine.body()])
        })?;
        self.out.write_str(",")?;
        print(identity, self.out, self.indent + 1, |inner| inner.bodies(&[identity.body()]))?;
        self.out.write_str("]")
    }

    fn for_loop(&mut self, args: &[Value], body: Region) -> fmt::Result {
        let f = self.f;
        self.out.write_str("for(")?;
        self.source(&args[1..])?;
        self.list(", ", &args[..1], ", ")?;
        let params = f.params(body);
        let [builder, index, element] =
            [('b', 0), ('n', 1), ('x', 2)].map(|(letter, at)| self.name_param(letter, params[at]));
        if let elements @ [_, _, ..] = &params[2..] {
            for (field, &param) in elements.iter().enumerate() {
                self.names.insert(param, format!("{element}.${field}"));
            }
            let is_whole = |&&node: &&Value| *f.op(node) == Op::Struct && f.args(node) == elements;
            let wholes = f.nodes(body).iter().filter(is_whole);
            self.names.extend(wholes.map(|&whole| (whole, element.clone())));
        }
        write!(self.out, "|{builder}, {index}, {element}|")?;
        self.regions(&[body])
    }

    fn name_param(&mut self, letter: char, param: Value) -> String {
        let name = self.fresh_name(letter, param);
        self.names.insert(param, name.clone());
        name
    }

    fn source(&mut self, inputs: &[Value]) -> fmt::Result {
        if let [only] = inputs { self.operand(*only, 0) } else { self.call("zip", inputs) }
    }

    fn call(&mut self, name: &str, args: &[Value]) -> fmt::Result {
        self.out.write_str(name)?;
        self.list("(", args, ")")
    }

    fn list(&mut self, open: &str, values: &[Value], close: &str) -> fmt::Result {
        self.out.write_str(open)?;
        for (position, &value) in values.iter().enumerate() {
            self.out.write_str(if position > 0 { ", " } else { "" })?;
            self.operand(value, 0)?;
        }
        self.out.write_str(close)
    }

    /// The elements as the inside of a string, if they are all printable i8 literals.
    fn as_text(&self, elements: &[Value]) -> Option<String> {
        let letter = |&element| {
            let literal = self.f.literal(element).filter(|it| it.scalar() == Scalar::I8)?;
            Some(char::from(literal.bits() as u8))
                .filter(|&it| matches!(it, ' '..='~') && it != '"')
        };
        elements.iter().map(letter).collect()
    }

    /// Zeros and empty vectors, which is also what the interpreter takes an undefined value to be.
    fn any_value(&mut self, ty: &Type) -> fmt::Result {
        match ty {
            Type::Scalar(scalar) => numbers::write(self.out, Literal::integer(*scalar, 0)),
            Type::Struct(fields) => {
                for (position, field) in fields.iter().enumerate() {
                    self.out.write_str(if position > 0 { ", " } else { "{" })?;
                    self.any_value(field)?;
                }
                self.out.write_str("}")
            }
            Type::I128 => self.out.write_str("i128(0)"),
            Type::Dict(entry) => {
                write!(
                    self.out,
                    "result({})",
                    BuilderType::DictMerger((**entry).clone(), Monoid::Last)
                )
            }
            _ => write!(self.out, "[]: {ty}"),
        }
    }
}
