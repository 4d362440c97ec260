//! The grammar of programs, by recursive descent. Runs of `let`s and of operators are loops.
//!
//! Records which variable each name means where. Knows nothing of types or of what macros do.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::annotations::{self, Annotations};
use super::lexer::{Lexer, Token};
use super::pattern::{Combine, Head, Pattern};
use super::standard::is_weld_macro;
use super::syntax::{Binder, Custom, Definition, Form, Program, Slot, Syntax, Term, Terms, Typed};
use super::type_parser::{self, Aliases};
use super::words::{Builtin, Infix, Reserved, new_name, reserved};
use super::{MAX_NESTING, Parsed, numbers, wrong_count};
use crate::schedule::Hints;
use crate::{CompileError, Op, UnaryOp, deeper};

pub fn parse(lexer: Lexer) -> Parsed<Program> {
    let mut parser = Parser {
        lexer,
        syntax: Syntax::default(),
        aliases: Aliases::default(),
        shadowed: Vec::new(),
        slots: 0,
        depth: 0,
    };
    let mut macros = FxHashMap::default();
    loop {
        if parser.lexer.eat("type")? {
            parser.alias()?;
        } else if parser.lexer.eat("macro")? {
            parser.macro_definition(&mut macros)?;
        } else {
            break;
        }
    }
    let main = parser.definition(0)?;
    if parser.lexer.token != Token::End {
        return Err(parser.lexer.unexpected("an operator or the end of the program"));
    }
    Ok(Program { syntax: parser.syntax, macros, main })
}

struct Parser<'s> {
    lexer: Lexer<'s>,
    syntax: Syntax<'s>,
    aliases: Aliases<'s>,
    /// Each name in scope, with what it will mean again afterwards.
    shadowed: Vec<(&'s str, Option<Slot>)>,
    /// How many variables the current definition has so far.
    slots: Slot,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn alias(&mut self) -> Parsed<()> {
        let name = self.undefined_name("type", |parser, name| parser.aliases.contains_key(name))?;
        self.lexer.expect("=")?;
        let pattern = self.pattern()?;
        self.aliases.insert(name, pattern);
        self.lexer.expect(";")
    }

    fn macro_definition(&mut self, macros: &mut FxHashMap<&'s str, Definition>) -> Parsed<()> {
        let name = self
            .undefined_name("macro", |_, name| macros.contains_key(name) || is_weld_macro(name))?;
        self.lexer.expect("(")?;
        while self.lexer.list_goes_on(self.slots == 0, ")")? {
            let param = new_name(&mut self.lexer)?;
            self.bind(param);
        }
        self.lexer.expect("=")?;
        macros.insert(name, self.definition(self.slots as usize)?);
        self.lexer.expect(";")
    }

    fn undefined_name(
        &mut self,
        kind: &str,
        taken: impl Fn(&Self, &str) -> bool,
    ) -> Parsed<&'s str> {
        match self.lexer.token {
            Token::Word(name) if taken(self, name) => {
                Err(self.lexer.error(format!("there is already a {kind} named `{name}`")))
            }
            _ => new_name(&mut self.lexer),
        }
    }

    fn definition(&mut self, params: usize) -> Parsed<Definition> {
        let body = self.expression()?;
        self.unbind_to(0);
        Ok(Definition { params, slots: std::mem::take(&mut self.slots) as usize, body })
    }

    fn expression(&mut self) -> Parsed<Term> {
        self.nested(|parser| {
            let (start, scope) = (parser.lexer.start(), parser.shadowed.len());
            let form = match parser.lexer.token {
                Token::Word("let") => parser.lets()?,
                Token::Symbol("|" | "||") => parser.lambda()?,
                _ => return parser.chain(0),
            };
            parser.unbind_to(scope);
            Ok(parser.add(form, start))
        })
    }

    fn lets(&mut self) -> Parsed<Form<'s>> {
        let mut bindings = Vec::new();
        while self.lexer.eat("let")? {
            let mut binder = self.binder()?;
            self.lexer.expect("=")?;
            let value = match self.lexer.token {
                Token::Symbol("|" | "||") => self.expression()?,
                _ => self.nested(|parser| parser.chain(0))?,
            };
            self.lexer.expect(";")?;
            binder.slot = self.bind(binder.name);
            bindings.push((binder, value));
        }
        Ok(Form::Let(bindings, self.expression()?))
    }

    fn lambda(&mut self) -> Parsed<Form<'s>> {
        let mut params = Vec::new();
        if !self.lexer.eat("||")? {
            self.lexer.expect("|")?;
            while self.lexer.list_goes_on(params.is_empty(), "|")? {
                let binder = self.binder()?;
                params.push(Binder { slot: self.bind(binder.name), ..binder });
            }
        }
        Ok(Form::Lambda(params, self.expression()?))
    }

    /// A name and perhaps its type. It has no slot until it comes into scope.
    fn binder(&mut self) -> Parsed<Binder<'s>> {
        let start = self.lexer.start();
        let name = new_name(&mut self.lexer)?;
        let pattern = if self.lexer.eat(":")? { Some(self.pattern()?) } else { None };
        Ok(Binder { name, slot: Slot::MAX, pattern, span: self.lexer.since(start) })
    }

    /// Operands joined by operators that bind tighter than `floor`.
    fn chain(&mut self, floor: u8) -> Parsed<Term> {
        let start = self.lexer.start();
        let first = self.ascribed()?;
        let mut rest = Vec::new();
        let mut last_level = None;
        while let Token::Symbol(symbol) = self.lexer.token
            && let Some(infix) = Infix::of(symbol)
            && let Some(level) = infix.level().filter(|&level| level > floor)
        {
            let compares = matches!(infix, Infix::Strict(op) if op.is_comparison());
            if last_level.replace(level) == Some(level) && compares {
                return Err(self.lexer.error("comparisons do not chain; join them with `&&`"));
            }
            self.lexer.advance()?;
            let operand = self.chain(level)?;
            rest.push((infix, operand, self.lexer.since(start)));
        }
        Ok(if rest.is_empty() { first } else { self.add(Form::Chain(first, rest), start) })
    }

    fn ascribed(&mut self) -> Parsed<Term> {
        let start = self.lexer.start();
        let term = self.prefixed()?;
        if !self.lexer.eat(":")? {
            return Ok(term);
        }
        let pattern = self.pattern()?;
        Ok(self.add(Form::Ascribe(term, pattern), start))
    }

    fn prefixed(&mut self) -> Parsed<Term> {
        let annotations = annotations::read(&mut self.lexer)?;
        let start = self.lexer.start();
        let op = match self.lexer.token {
            Token::Symbol("-") => UnaryOp::Neg,
            Token::Symbol("!") => UnaryOp::Not,
            _ => return self.postfixed(annotations),
        };
        self.lexer.advance()?;
        if let (UnaryOp::Neg, Token::Number(text)) = (op, self.lexer.token) {
            let number = self.number(text, true)?;
            return Ok(self.add(number, start));
        }
        let operand = self.nested(Self::prefixed)?;
        Ok(self.add(Form::Builtin(Builtin::Node(Op::Unary(op)), smallvec![operand]), start))
    }

    fn postfixed(&mut self, annotations: Annotations) -> Parsed<Term> {
        let start = self.lexer.start();
        let mut term = self.leaf()?;
        match self.syntax.form_mut(term) {
            Form::Builtin(Builtin::If { predicate }, _) => {
                *predicate = predicate.or(annotations.hints.predicate);
            }
            Form::Builder(_, Some(custom), _) => custom.commutes |= annotations.commutes,
            _ => {}
        }
        loop {
            let form = if self.lexer.eat(".")? {
                Form::Builtin(Builtin::Node(Op::Field(self.field()?)), smallvec![term])
            } else if self.lexer.at("(") {
                Form::Call(term, self.list("(", ")")?)
            } else {
                return Ok(self.with_hints(term, annotations.hints, start));
            };
            term = self.add(form, start);
        }
    }

    /// Hints before anything that cannot be a loop are ignored.
    fn with_hints(&mut self, term: Term, hints: Hints, start: u32) -> Term {
        let may_loop = matches!(
            self.syntax.form(term),
            Form::Call(..)
                | Form::Builtin(Builtin::For | Builtin::Node(Op::Result | Op::Field(_)), _)
        );
        if may_loop && hints != Hints::default() {
            return self.add(Form::Annotated(term, hints), start);
        }
        term
    }

    fn field(&mut self) -> Parsed<u32> {
        if let Token::Word(word) = self.lexer.token
            && let Some(Ok(index)) = word.strip_prefix('$').map(str::parse)
        {
            self.lexer.advance()?;
            return Ok(index);
        }
        Err(self.lexer.unexpected("a field such as `$0`"))
    }

    fn leaf(&mut self) -> Parsed<Term> {
        let start = self.lexer.start();
        let form = match self.lexer.token {
            Token::Number(text) => self.number(text, false)?,
            Token::Text(text) => self.take(Form::Text(text))?,
            Token::Symbol("(") => {
                self.lexer.advance()?;
                let inner = self.expression()?;
                self.lexer.expect(")")?;
                return Ok(inner);
            }
            Token::Symbol("[") => Form::Builtin(Builtin::Vector, self.list("[", "]")?),
            Token::Symbol("{") => Form::Builtin(Builtin::Node(Op::Struct), self.list("{", "}")?),
            Token::Word("let") => return Err(self.lexer.error("a `let` here needs parentheses")),
            Token::Word(word @ ("cudf" | "deserialize")) => self.typed(word)?,
            Token::Word(word @ "bitcast") if self.lexer.then_at("[") => self.typed(word)?,
            Token::Word(word) => match reserved(word) {
                None | Some(Reserved::Routine) => self.take(Form::Name(word))?,
                Some(Reserved::Bool(value)) => self.take(Form::Literal(value.into()))?,
                Some(Reserved::Function(builtin, arity)) => self.builtin(word, builtin, arity)?,
                Some(Reserved::Scalar(to)) => {
                    self.builtin(word, Builtin::Node(Op::Cast(to)), &[1])?
                }
                Some(Reserved::Builder) => self.builder()?,
                Some(Reserved::Keyword) => return Err(self.lexer.unexpected("an expression")),
            },
            Token::Symbol("|" | "||") => {
                let expected = "an expression (a function cannot be an operand)";
                return Err(self.lexer.unexpected(expected));
            }
            _ => return Err(self.lexer.unexpected("an expression")),
        };
        Ok(self.add(form, start))
    }

    fn number(&mut self, text: &str, negative: bool) -> Parsed<Form<'s>> {
        let literal = numbers::read(text, negative).map_err(|why| self.lexer.error(why))?;
        self.take(Form::Literal(literal))
    }

    fn builtin(&mut self, word: &str, builtin: Builtin, arity: &[usize]) -> Parsed<Form<'s>> {
        let start = self.lexer.start();
        self.lexer.advance()?;
        let args = self.list("(", ")")?;
        if arity.contains(&args.len()) || arity.is_empty() && !args.is_empty() {
            return Ok(Form::Builtin(builtin, args));
        }
        Err(CompileError::new(self.lexer.since(start), wrong_count(word, arity, args.len())))
    }

    fn typed(&mut self, word: &str) -> Parsed<Form<'s>> {
        let start = self.lexer.start();
        self.lexer.advance()?;
        self.lexer.expect("[")?;
        let typed = match (word, self.lexer.token) {
            ("bitcast", _) => Typed::Bitcast,
            ("deserialize", _) => Typed::Deserialize,
            (_, Token::Word(name)) => {
                self.lexer.advance()?;
                self.lexer.expect(",")?;
                Typed::Foreign(name)
            }
            _ => return Err(self.lexer.unexpected("the name of a C function")),
        };
        let pattern = self.pattern()?;
        self.lexer.expect("]")?;
        let args = self.list("(", ")")?;
        if args.len() != 1 && !matches!(typed, Typed::Foreign(_)) {
            let why = wrong_count(word, &[1], args.len());
            return Err(CompileError::new(self.lexer.since(start), why));
        }
        Ok(Form::Typed(typed, pattern, args))
    }

    fn builder(&mut self) -> Parsed<Form<'s>> {
        let pattern = type_parser::builder(&mut self.lexer, &self.aliases)?;
        let has_function = pattern.head.combine() == Some(Combine::Function);
        let custom = if has_function { Some(self.custom()?) } else { None };
        if !self.lexer.eat("(")? {
            if matches!(pattern.head, Head::VecMerger(_)) {
                return Err(self
                    .lexer
                    .unexpected("the vecmerger's initial vector, in parentheses"));
            }
            return Ok(Form::Builder(pattern, custom, None));
        }
        let argument = self.expression()?;
        self.lexer.expect(")")?;
        Ok(Form::Builder(pattern, custom, Some(argument)))
    }

    /// `function, identity]`
    fn custom(&mut self) -> Parsed<Custom> {
        let combine = self.expression()?;
        if !self.lexer.eat(",")? {
            return Err(self.lexer.unexpected("`,` and the identity of this function"));
        }
        let identity = self.expression()?;
        self.lexer.expect("]")?;
        Ok(Custom { combine, identity, commutes: false })
    }

    fn list(&mut self, open: &str, close: &str) -> Parsed<Terms> {
        self.lexer.expect(open)?;
        let mut terms = Terms::new();
        while self.lexer.list_goes_on(terms.is_empty(), close)? {
            terms.push(self.expression()?);
        }
        Ok(terms)
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        type_parser::pattern(&mut self.lexer, &self.aliases)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Term>) -> Parsed<Term> {
        if self.depth == MAX_NESTING {
            return Err(self
                .lexer
                .error(format!("expressions may nest at most {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let term = deeper(|| parse(self));
        self.depth -= 1;
        term
    }

    /// Takes the one token that `form` stands for.
    fn take(&mut self, form: Form<'s>) -> Parsed<Form<'s>> {
        self.lexer.advance().map(|()| form)
    }

    fn add(&mut self, form: Form<'s>, start: u32) -> Term {
        self.syntax.add(form, self.lexer.since(start))
    }

    fn bind(&mut self, name: &'s str) -> Slot {
        let slot = self.slots;
        self.slots += 1;
        self.shadowed.push((name, self.syntax.rebind(name, self.lexer.taken(), Some(slot))));
        slot
    }

    fn unbind_to(&mut self, scope: usize) {
        for (name, slot) in self.shadowed.drain(scope..).rev() {
            self.syntax.rebind(name, self.lexer.taken(), slot);
        }
    }
}
