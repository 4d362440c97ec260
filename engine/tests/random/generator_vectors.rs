//! Random vectors and sources of loops, with enough known of their lengths to zip them safely.

use spelter::Type;

use super::generator::{Extent, Generator, SHORT, Term};

impl Generator {
    /// A vector in scope, cut down if a loop over it would be too long.
    pub fn known_vector(&mut self) -> Term {
        let vector = self.any_vector();
        self.at_most(vector, self.room())
    }

    pub fn at_most(&mut self, vector: Term, most: usize) -> Term {
        if vector.extent().most <= most {
            return vector;
        }
        let text = format!("slice({}, 0L, {most}L)", vector.text);
        Term::vector(text, vector.element(), self.extent(most))
    }

    /// A vector that is short enough to loop over, either known or made on the spot.
    fn vector(&mut self, depth: usize) -> Term {
        if depth == 0 || !self.may_loop() || self.chance(70) {
            return self.known_vector();
        }
        let vector = self.new_vector(depth - 1);
        self.at_most(vector, self.room())
    }

    /// A vector of `element` that is fit to be held by another vector or a struct.
    pub fn short_vector(&mut self, element: &Type, depth: usize) -> String {
        let known = self.find(|term| term.ty.element() == Some(element));
        let vector = match known {
            Some(known) if self.chance(30) => self.slice(known, depth),
            Some(known) if self.chance(50) => known,
            _ if depth > 0 && self.may_loop() && self.chance(70) => {
                let source = self.source(depth - 1);
                self.map(&source, element, depth - 1)
            }
            _ => self.listed(element, depth.saturating_sub(1)),
        };
        self.at_most(vector, SHORT).text
    }

    pub fn new_vector(&mut self, depth: usize) -> Term {
        match self.between(0..=27) {
            20.. if self.may_loop() => self.collection(depth),
            0..=4 => {
                let source = self.source(depth);
                self.filter(&source, depth)
            }
            5..=6 => self.flatten(depth),
            7 => {
                let vector = self.known_vector();
                self.slice(vector, depth)
            }
            8 => self.chosen_or_iterated(depth),
            9 if self.chance(30) => self.listed(&self.any_type(1), depth.min(1)),
            _ => {
                let source = self.source(depth);
                self.map(&source, &self.any_type(1), depth)
            }
        }
    }

    fn listed(&mut self, element: &Type, depth: usize) -> Term {
        let items: Vec<String> =
            (0..self.between(0..=3)).map(|_| self.value(element, depth)).collect();
        let text = format!("([{}]: vec[{element}])", items.join(", "));
        Term::vector(text, element.clone(), self.extent(items.len()))
    }

    fn slice(&mut self, vector: Term, depth: usize) -> Term {
        let (name, mut start) = (&vector.text, self.index(depth));
        if !self.dares() {
            start = format!("min(abs({start} % 4L), len({name}))");
        }
        let count = match self.between(0..=3) {
            0 => format!("len({name}) - 4L"),
            1 => format!("{}L", self.pick(&[-1, 3, 17, 100])),
            _ => format!("{} + 5L", self.index(depth)),
        };
        let text = format!("slice({name}, {start}, {count})");
        Term::vector(text, vector.element(), self.extent(vector.extent().most))
    }

    /// `|x| body`, for each element of `source`.
    pub fn lambda(&mut self, source: &Term, body: impl FnOnce(&mut Self) -> String) -> String {
        let element = self.name("x");
        self.scoped(source.extent().most, |g| {
            g.declare(Term::new(element.clone(), source.element()));
            format!("|{element}| {}", body(g))
        })
    }

    /// `for(source, builder, |b, n, x| body)`, where `body` is given `b`.
    pub fn for_loop(
        &mut self,
        source: &Term,
        builder: &str,
        body: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let [inner, index, element] = ["b", "n", "x"].map(|prefix| self.name(prefix));
        let body = self.scoped(source.extent().most, |g| {
            g.declare(Term { text: index.clone(), ty: Type::I64, extent: source.extent });
            g.declare(Term::new(element.clone(), source.element()));
            body(g, &inner)
        });
        let hints =
            ["threads: 2", "grain: 5", "lanes: 1", "lanes: 8", "interleave: 2", "predicate: false"];
        let hints =
            if self.chance(12) { format!("@({}) ", self.pick(&hints)) } else { String::new() };
        format!("{hints}for({}, {builder}, |{inner}, {index}, {element}| {body})", source.text)
    }

    fn map(&mut self, source: &Term, element: &Type, depth: usize) -> Term {
        let depth = self.between(depth.min(1)..=depth);
        let text = if self.chance(60) {
            format!(
                "map({}, {})",
                source.text,
                self.lambda(source, |g| g.row_value(element, depth))
            )
        } else {
            let body =
                |g: &mut Self, b: &str| format!("merge({b}, {})", g.row_value(element, depth));
            format!("result({})", self.for_loop(source, "appender", body))
        };
        Term::vector(text, element.clone(), source.extent())
    }

    fn filter(&mut self, source: &Term, depth: usize) -> Term {
        let test = self.lambda(source, |g| g.row_test(depth));
        let extent = self.extent(source.extent().most);
        Term::vector(format!("filter({}, {test})", source.text), source.element(), extent)
    }

    fn flatten(&mut self, depth: usize) -> Term {
        let is_nested = |term: &Term| term.ty.element().and_then(Type::element).is_some();
        let outer_most = self.room().div_ceil(SHORT);
        let rows = match self.find(is_nested) {
            Some(rows) if self.chance(70) => self.at_most(rows, outer_most),
            _ => {
                let source = self.vector(depth);
                let source = self.at_most(source, outer_most);
                self.map(&source, &Type::vector(self.any_type(1)), depth)
            }
        };
        let (element, extent) = (rows.element(), self.extent(rows.extent().most * SHORT));
        Term { text: format!("flatten({})", rows.text), ty: element, extent: Some(extent) }
    }

    /// A vector that passes through a branch, or through the state of an `iterate`.
    fn chosen_or_iterated(&mut self, depth: usize) -> Term {
        let vector = self.known_vector();
        let vector = self.at_most(vector, self.room().div_ceil(6));
        let derive = |g: &mut Self, from: &Term| match g.between(0..=3) {
            0 => g.filter(from, depth).text,
            1 => g.slice(from.clone(), depth).text,
            _ => g.map(from, &from.element(), depth.saturating_sub(1)).text,
        };
        let text = if self.chance(50) {
            let (test, yes) = (self.condition(1), derive(self, &vector));
            let no = if self.chance(50) { derive(self, &vector) } else { vector.text.clone() };
            self.branch(&test, &yes, &no)
        } else {
            let next = |g: &mut Self, state: &str| {
                let state =
                    Term::vector(state.into(), vector.element(), g.extent(vector.extent().most));
                g.declare(state.clone());
                derive(g, &state)
            };
            self.rounds(&vector.text, depth, next).0
        };
        Term::vector(text, vector.element(), self.extent(vector.extent().most))
    }

    /// Columns that one test filters in separate loops, so that they can be zipped again.
    pub fn twin_filters(&mut self, depth: usize) -> Vec<(String, String)> {
        let key = self.known_vector();
        let test = self.lambda(&key, |g| g.row_test(depth));
        let (keys, extent) = (&key.text, self.extent(key.extent().most));
        let mut columns =
            vec![Term::vector(format!("filter({keys}, {test})"), key.element(), extent)];
        for _ in 0..self.between(1..=2) {
            let column = self.as_long_as(&key);
            let (values, [b, n, x]) = (&column.text, ["b", "n", "x"].map(|it| self.name(it)));
            let keep = format!("({test})({x}.$0)");
            let text = if self.chance(50) {
                format!("map(filter(zip({keys}, {values}), |{x}| {keep}), |{x}| {x}.$1)")
            } else {
                let body = format!("|{b}, {n}, {x}| if({keep}, merge({b}, {x}.$1), {b})");
                format!("result(for(zip({keys}, {values}), appender, {body}))")
            };
            columns.push(Term::vector(text, column.element(), extent));
        }
        let mut lets: Vec<_> = columns.into_iter().map(|column| self.define(column)).collect();
        if self.chance(70) {
            let names = lets.iter().map(|(name, _)| self.find(|term| term.text == *name).unwrap());
            let together = zip(&names.collect::<Vec<_>>(), extent);
            let combined = self.map(&together, &self.any_type(1), depth);
            lets.push(self.define(combined));
        }
        lets
    }

    fn as_long_as(&self, vector: &Term) -> Term {
        let class = vector.extent().class;
        let fits = |term: &Term| term.ty.element().is_some() && term.extent().class == class;
        self.find(|term| fits(term) && term.text != vector.text).unwrap_or_else(|| vector.clone())
    }

    /// What a loop may run over: a vector, an iterator or a zip, typed as a vector.
    pub fn source(&mut self, depth: usize) -> Term {
        match self.between(0..=19) {
            0..=4 => self.aligned_zip(depth),
            5 => self.trimmed_zip(),
            6..=7 => self.strided(depth),
            8..=9 => self.range(depth),
            _ => self.vector(depth),
        }
    }

    fn aligned_zip(&mut self, depth: usize) -> Term {
        let mut inputs = vec![self.known_vector()];
        let extent = inputs[0].extent();
        for _ in 0..self.between(1..=3) {
            let other =
                if self.dares() { self.known_vector() } else { self.as_long_as(&inputs[0]) };
            let name = &other.text;
            inputs.push(match self.between(0..=9) {
                0 => {
                    Term::vector(format!("rangeiter(3L, len({name}) + 3L, 1L)"), Type::I64, extent)
                }
                1 => Term { text: format!("iter({name}, len({name}) - 1L, -1L, -1L)"), ..other },
                2..=3 if depth > 0 => self.map(&other, &self.any_type(0), depth - 1),
                _ => other,
            });
        }
        inputs.rotate_left(self.between(0..=1));
        zip(&inputs, extent)
    }

    /// Two vectors of any lengths, over as many rows as both have, each from its own start.
    fn trimmed_zip(&mut self) -> Term {
        let pair = [self.known_vector(), self.known_vector()];
        let count = format!("(min(len({}), len({})) - 2L)", pair[0].text, pair[1].text);
        let extent = self.extent(pair[0].extent().most.min(pair[1].extent().most));
        let inputs = pair.map(|vector| {
            let start = self.between(0..=2);
            Term {
                text: format!("iter({}, {start}L, {count} + {start}L, 1L)", vector.text),
                ..vector
            }
        });
        zip(&inputs, extent)
    }

    fn strided(&mut self, depth: usize) -> Term {
        let vector = self.known_vector();
        let (name, stride, skip) = (&vector.text, self.stride(depth), self.between(0..=3));
        let text = match self.between(0..=9) {
            _ if self.dares() => {
                format!("iter({name}, {}, {}, {stride})", self.index(0), self.index(0))
            }
            0 => return Term { text: format!("iter({name})"), ..vector },
            1..=3 => format!("iter({name}, len({name}) - 1L - {skip}L, -1L, -{stride})"),
            _ => format!("iter({name}, {skip}L, len({name}) - {}L, {stride})", self.between(0..=1)),
        };
        Term::vector(text, vector.element(), self.extent(vector.extent().most))
    }

    fn range(&mut self, depth: usize) -> Term {
        if self.chance(30) {
            let vector = self.known_vector();
            let text = format!("rangeiter(0L, len({}), 1L)", vector.text);
            return Term::vector(text, Type::I64, vector.extent());
        }
        let most = self.pick(&[3, 7, 20, 40, 140]).min(self.room());
        let low = match self.between(0..=9) {
            0 => format!("{}L", self.pick(&[i64::MIN + most as i64, i64::MAX - most as i64])),
            1..=4 => format!("{} % 9L", self.index(0)),
            _ => "0L".into(),
        };
        let high = match self.chance(30) {
            true => format!("{low} + {most}L"),
            false => format!("{low} + ({} * 5L + 11L) % {most}L", self.index(depth)),
        };
        let stride = self.stride(depth);
        let text = match self.chance(25) {
            true => format!("rangeiter({high}, {low}, -{stride})"),
            false => format!("rangeiter({low}, {high}, {stride})"),
        };
        Term::vector(text, Type::I64, self.extent(most))
    }

    /// Positive, unless the case dares.
    fn stride(&mut self, depth: usize) -> String {
        match self.between(0..=9) {
            0..=1 => format!("(({} & 3L) + {}L)", self.index(depth), u8::from(!self.dares())),
            _ => self.pick(&["1L", "1L", "1L", "2L", "3L", "7L"]).into(),
        }
    }
}

fn zip(inputs: &[Term], extent: Extent) -> Term {
    let texts: Vec<&str> = inputs.iter().map(|input| input.text.as_str()).collect();
    let row = Type::structure(inputs.iter().map(Term::element));
    Term::vector(format!("zip({})", texts.join(", ")), row, extent)
}
