//! Random values of a given type. Each text can stand as an operand with no more parentheses.
//!
//! Leaves out `pow` and the transcendental functions, whose last bits may differ between back ends.

use spelter::{Literal, Scalar, Type};

use super::generator::{Generator, Term};
use super::generator_data::{literal, spelled};

const COMPARISONS: &[&str] = &["==", "!=", "<", "<=", ">", ">="];

pub fn number(ty: Scalar, value: i128) -> String {
    spelled(Literal::integer(ty, value))
}

pub fn braces(fields: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}

impl Generator {
    pub fn value(&mut self, ty: &Type, depth: usize) -> String {
        if let Some(scalar) = ty.as_scalar() {
            return self.scalar(scalar, depth);
        }
        let depth = self.descend(depth);
        match (depth, ty.element()) {
            (Some(depth), _) if self.chance(20) => self.control(ty, depth),
            (_, Some(element)) => self.short_vector(element, depth.unwrap_or(0)),
            _ => match self.find(|term| term.ty == *ty) {
                Some(known) if self.chance(50) => known.text,
                _ => braces(ty.fields().iter().map(|field| self.value(field, depth.unwrap_or(0)))),
            },
        }
    }

    /// An item for a loop to merge, which is likelier than most values to differ between rows.
    pub fn row_value(&mut self, ty: &Type, depth: usize) -> String {
        let value = self.value(ty, depth);
        let Some(ty) = ty.as_scalar().filter(|_| self.chance(40)) else { return value };
        let op = if ty.is_number() { self.pick(&["+", "-"]) } else { "^" };
        format!("({value} {op} {})", self.convert(&self.latest().text, &self.latest().ty, ty))
    }

    pub fn scalar(&mut self, ty: Scalar, depth: usize) -> String {
        let Some(depth) = self.descend(depth) else { return self.leaf(ty) };
        match self.between(0..=99) {
            0..=11 => self.leaf(ty),
            12..=27 => self.control(&ty.into(), depth),
            28..=35 => {
                let from = self.scalar_type();
                let operand = self.scalar(from, depth);
                self.convert(&operand, &from.into(), ty)
            }
            36..=42 => self.lookup(ty, depth),
            43..=46 if self.may_loop() => {
                let from = self.number_type();
                let total = self.reduction(from, depth);
                self.convert(&total, &from.into(), ty)
            }
            47..=48 if ty.is_number() && depth > 0 => self.many_live_values(ty),
            _ if ty == Scalar::Bool => self.condition(depth),
            _ => self.arithmetic(ty, depth),
        }
    }

    fn leaf(&mut self, ty: Scalar) -> String {
        let found = match self.between(0..=19) {
            0..=2 => None,
            3..=4 => self.find(|_| true),
            _ => self.find(|term| term.ty.as_scalar().is_some()),
        };
        // Terms such as `x - x` and `x < x` hide the data, so a leaf seldom follows itself.
        let found = found.filter(|term| term.text != self.last_leaf || self.chance(25));
        self.last_leaf = found.as_ref().map_or(String::new(), |term| term.text.clone());
        found.map_or_else(|| self.constant(ty), |term| self.convert(&term.text, &term.ty, ty))
    }

    fn constant(&self, ty: Scalar) -> String {
        spelled(literal(&mut self.rng.borrow_mut(), ty, 15))
    }

    /// A scalar that depends on `text`, whatever its type.
    pub fn convert(&self, text: &str, from: &Type, to: Scalar) -> String {
        match *from {
            Type::Vector(_) => self.convert(&format!("len({text})"), &Type::I64, to),
            Type::Scalar(from) if from == to => text.into(),
            Type::Scalar(from) if to == Scalar::Bool && (from.is_float() || self.chance(80)) => {
                format!("({text} {} {})", self.pick(COMPARISONS), self.constant(from))
            }
            Type::Scalar(Scalar::Bool) if to.is_float() => format!("{to}(u8({text}))"),
            Type::Scalar(_) => format!("{to}({text})"),
            _ => {
                let index = self.between(0..=from.fields().len() - 1);
                self.convert(&format!("{text}.${index}"), &from.fields()[index], to)
            }
        }
    }

    /// The forms that give a value of any type.
    fn control(&mut self, ty: &Type, depth: usize) -> String {
        match self.between(0..=9) {
            0..=1 => self.after_statement(depth, |g| g.value(ty, depth)),
            2 if self.may_loop() => self.iterate(ty, depth),
            kind => {
                let test = self.condition(depth);
                let (yes, no) = (self.value(ty, depth), self.value(ty, depth));
                if kind < 8 {
                    self.branch(&test, &yes, &no)
                } else {
                    format!("select({test}, {yes}, {no})")
                }
            }
        }
    }

    pub fn after_statement(
        &mut self,
        depth: usize,
        rest: impl FnOnce(&mut Self) -> String,
    ) -> String {
        self.scoped(1, |g| {
            let lets: Vec<String> = g.statement(depth).into_iter().map(|(_, line)| line).collect();
            format!("({} {})", lets.join(" "), rest(g))
        })
    }

    pub fn branch(&self, test: &str, yes: &str, no: &str) -> String {
        let wish = self.pick(&["", "", "", "", "@(predicate: true) ", "@(predicate: false) "]);
        format!("{wish}if({test}, {yes}, {no})")
    }

    /// A test for a filter or a merge. Many conditions are constant; most of these split the rows.
    pub fn row_test(&mut self, depth: usize) -> String {
        let Term { text, ty, .. } = self.latest();
        let split = match ty.as_scalar() {
            Some(Scalar::Bool) => text.clone(),
            Some(ty) if self.chance(50) => {
                let bound = number(ty, self.pick(&[1, 2, 3]));
                format!("({text} {} {bound})", self.pick(&COMPARISONS[1..]))
            }
            _ => format!(
                "({} % {}L != 0L)",
                self.convert(text, ty, Scalar::I64),
                self.between(2..=7)
            ),
        };
        match self.between(0..=9) {
            0..=4 => split,
            5..=7 => {
                format!("({split} {} {})", self.pick(&["||", "||", "^", "&&"]), self.condition(1))
            }
            _ => self.condition(depth.min(2)),
        }
    }

    pub fn condition(&mut self, depth: usize) -> String {
        let ty = self.number_type();
        let Some(depth) = self.descend(depth) else { return self.leaf(Scalar::Bool) };
        match self.between(0..=19) {
            0..=3 => {
                let op = self.pick(&["&&", "&&", "||", "||", "&", "|", "^", "==", "!="]);
                format!("({} {op} {})", self.condition(depth), self.scalar(Scalar::Bool, depth))
            }
            4 => format!("(!{})", self.scalar(Scalar::Bool, depth)),
            5 if self.dares() => format!("assert({})", self.condition(depth)),
            5 => {
                let (test, name) = (self.condition(depth), self.name("c"));
                format!("(let {name} = {test}; {name} && assert({name}))")
            }
            6 if self.may_loop() => {
                let ty = self.any_type(1);
                let op = self.pick(if ty.to_string().contains("bool") {
                    &COMPARISONS[..2]
                } else {
                    COMPARISONS
                });
                format!("({} {op} {})", self.value(&ty, depth), self.value(&ty, depth))
            }
            7..=9 => {
                let (dividend, modulus) = (self.index(depth), self.between(2..=5));
                format!("({dividend} % {modulus}L {} 0L)", self.pick(&["==", "!="]))
            }
            kind => {
                let right = if kind < 15 { self.constant(ty) } else { self.scalar(ty, depth) };
                format!("({} {} {right})", self.scalar(ty, depth), self.pick(COMPARISONS))
            }
        }
    }

    pub fn index(&mut self, depth: usize) -> String {
        self.scalar(Scalar::I64, depth.min(1))
    }

    fn arithmetic(&mut self, ty: Scalar, depth: usize) -> String {
        let left = self.scalar(ty, depth);
        let op = match self.between(0..=23) {
            20.. if ty.is_float() => return self.rounding(ty, &left, depth),
            20.. => return self.bits(ty, &left, depth),
            0 => return format!("(-{left})"),
            1 => return format!("abs({left})"),
            2 if ty.is_float() => {
                return format!("sqrt({}({left}))", self.pick(&["abs", "abs", ""]));
            }
            3..=4 => {
                return format!(
                    "{}({left}, {})",
                    self.pick(&["min", "max"]),
                    self.scalar(ty, depth)
                );
            }
            5..=7 if ty.is_integer() => return self.division(ty, &left, depth),
            5..=7 => self.pick(&["/", "/", "%"]),
            8..=10 if ty.is_integer() => self.pick(&["&", "|", "^"]),
            _ => self.pick(&["+", "+", "-", "*"]),
        };
        format!("({left} {op} {})", self.scalar(ty, depth))
    }

    fn rounding(&mut self, ty: Scalar, left: &str, depth: usize) -> String {
        match self.between(0..=4) {
            0 => format!("fma({left}, {}, {})", self.scalar(ty, depth), self.leaf(ty)),
            // The sign of a NaN is not fixed, so it must not reach a number.
            1 => format!("copysign({left}, {ty}({}))", self.scalar(Scalar::I8, depth)),
            2 => format!("{ty}(u8(isnan({left})))"),
            _ => format!("{}({left})", self.pick(&["floor", "ceil", "trunc", "round"])),
        }
    }

    /// Shifts, checked arithmetic and 128 bits.
    fn bits(&mut self, ty: Scalar, left: &str, depth: usize) -> String {
        let (right, shift) = (self.scalar(ty, depth), self.pick(&["<<", ">>"]));
        let checked = self.pick(&["checked_add", "checked_sub", "checked_mul"]);
        match self.between(0..=6) {
            0 => format!("({left} {shift} {right})"),
            1 => format!("({left} {shift} {})", number(ty, self.between(0..=70) as i128)),
            2 if self.dares() => format!("{checked}({left}, {right})"),
            2 => format!("{ty}({checked}(i64(i32({left})), i64(i16({right}))))"),
            3 => format!("{ty}(mulhigh(bitcast[u64](i64({left})), u64({right})))"),
            _ => {
                let wide = format!("i128({left}) * i128({})", self.constant(Scalar::I64));
                let op = self.pick(&["+", "-", "*", "/", "%", "^", "<<", ">>"]);
                let count = self.pick(&[0, 0, 30, 64, 100]);
                format!("{ty}(({wide} {op} (i128({right}) | i128(1))) >> i128({count}))")
            }
        }
    }

    fn division(&mut self, ty: Scalar, dividend: &str, depth: usize) -> String {
        let (op, zero, one) = (self.pick(&["/", "%"]), number(ty, 0), number(ty, 1));
        let constant = literal(self.rng.get_mut(), ty, 40);
        if constant.is_true() && self.chance(40) {
            return format!("({dividend} {op} {})", spelled(constant));
        }
        let (divisor, name) = (self.scalar(ty, depth), self.name("d"));
        let bare = format!("{dividend} {op} {name}");
        let quotient = match self.between(0..=4) {
            _ if self.dares() => bare,
            0 => format!("{dividend} {op} ({name} | {one})"),
            1 => format!("{dividend} {op} select({name} == {zero}, {one}, {name})"),
            2 => format!("{ty}({name} != {zero} && {bare} > {one})"),
            3 => self.branch(&format!("{name} == {zero}"), &self.constant(ty), &bare),
            _ => self.branch(&format!("{name} > {zero}"), &bare, &name),
        };
        format!("(let {name} = {divisor}; {quotient})")
    }

    fn lookup(&mut self, ty: Scalar, depth: usize) -> String {
        let vector = self.any_vector();
        let read = |g: &Self, index: &str| {
            g.convert(&format!("lookup({}, {index})", vector.text), &vector.element(), ty)
        };
        let class = vector.extent().class;
        let fits =
            |term: &Term| term.ty == Type::I64 && term.extent.is_some_and(|it| it.class == class);
        let length = format!("len({})", vector.text);
        match self.find(fits) {
            Some(row) if self.chance(50) => read(self, &row.text),
            Some(row) if self.chance(50) => read(self, &format!("{length} - 1L - {}", row.text)),
            _ => {
                let otherwise = self.scalar(ty, depth.min(1));
                self.within(&length, depth, read, &otherwise)
            }
        }
    }

    /// What `using` makes of a random index below `length`, or `otherwise` if there is none.
    pub fn within(
        &mut self,
        length: &str,
        depth: usize,
        using: impl FnOnce(&Self, &str) -> String,
        otherwise: &str,
    ) -> String {
        let (index, name) = (self.index(depth), self.name("k"));
        let (test, position) = match self.between(0..=3) {
            _ if self.dares() => return using(self, &index),
            0 => (format!("{name} >= 0L && {name} < {length}"), name.clone()),
            1 => (format!("u64({name}) < u64({length})"), name.clone()),
            2 => (format!("{length} > 0L"), format!("abs({name} % {length})")),
            _ => (format!("{length} != 0L"), format!("max(0L, min({name}, {length} - 1L))")),
        };
        format!(
            "(let {name} = {index}; {})",
            self.branch(&test, &using(self, &position), otherwise)
        )
    }

    fn iterate(&mut self, ty: &Type, depth: usize) -> String {
        let initial = self.value(ty, depth);
        if let Some(scalar) = ty.as_scalar().filter(|ty| ty.is_integer() && self.chance(40)) {
            let (state, three) = (self.name("s"), number(scalar, 3));
            let start = format!("{initial} % {}", number(scalar, 100));
            return format!("iterate({start}, |{state}| {{{state} / {three}, {state} > {three}}})");
        }
        let (text, _) = self.rounds(&initial, depth, |g, state| {
            g.declare(Term::new(state.into(), ty.clone()));
            g.value(ty, depth)
        });
        text
    }

    /// An `iterate` that a counter ends after a number of rounds that varies by row, and the most.
    pub fn rounds(
        &mut self,
        initial: &str,
        depth: usize,
        next: impl FnOnce(&mut Self, &str) -> String,
    ) -> (String, usize) {
        let most = self.between(2..=6).min(self.room());
        let (state, limit) = (self.name("s"), self.index(depth));
        let step = self.scoped(most, |g| {
            g.declare(Term::new(format!("{state}.$0"), Type::I64));
            let next = next(g, &format!("{state}.$1"));
            let also = if g.chance(30) { format!(" && {}", g.condition(1)) } else { String::new() };
            format!("{{{{{state}.$0 + 1L, {next}}}, {state}.$0 < abs({limit} % {most}L){also}}}")
        });
        (format!("iterate({{0L, {initial}}}, |{state}| {step}).$1"), most)
    }

    /// More values than there are registers, all live until the last is computed.
    fn many_live_values(&mut self, ty: Scalar) -> String {
        self.scoped(1, |g| {
            let values = (0..g.between(6..=40)).map(|_| {
                let text = g.arithmetic(ty, 0);
                g.define(Term::new(text, ty.into()))
            });
            let (mut names, lets): (Vec<String>, Vec<String>) = values.unzip();
            names.reverse();
            format!("({} {})", lets.join(" "), names.join(g.pick(&[" + ", " - "])))
        })
    }
}
