//! Joins of solutions, in which a variable that is unbound matches anything.

use spelter::ir::BinaryOp::Eq;
use spelter_table::plan::{JoinKind, Operation, Plan};
use spelter_table::term::{Column, Term};
use spelter_table::{Class, DataType, Result, Value};

use super::{Name, Relation, Rows, Variables, hidden};
use crate::terms::{Kind, Kinds};
use crate::values::formula::{all, any, choose, compare, id, when};
use crate::values::{Carrier, Datum, Part, compare as terms};

/// What becomes of a row of the left side, by whether it has a match.
pub enum Keeping {
    /// It is joined with its matches, or else stays as it is.
    Optional,
    /// It stays only if it has none.
    Unmatched,
    /// It stays, and this variable says whether it has one.
    Marked(Name),
}

/// Two sides, and what their rows must have in common.
struct Link {
    sides: [Relation; 2],
    keys: Vec<[Term; 2]>,
    tests: Vec<Term>,
}

impl Link {
    fn on(sides: [Relation; 2], strict: &[Name]) -> Link {
        let mut link = Link { sides, keys: Vec::new(), tests: Vec::new() };
        for name in strict {
            let [a, b] = link.data(name);
            match terms::join_keys(&a, &b) {
                Some(keys) => link.keys.push(keys),
                None => link.tests.push(Term::truth(false)),
            }
        }
        link
    }

    fn data(&self, name: &Name) -> [Datum; 2] {
        self.sides.each_ref().map(|side| side.variables.get(name))
    }

    /// On all that they share. `strict` is one that matches only where both sides bind it.
    fn compatible(sides: [Relation; 2], strict: Option<&Name>) -> Link {
        let (sure, mut loose) = shared(&sides[0], &sides[1], strict);
        let mut link = Link::on(sides, &sure);
        if sure.is_empty()
            && link.sides.iter().any(|side| side.known_len().is_none_or(|it| it > 16))
        {
            loose.sort_by_key(|name| link.data(name).map(|it| !it.is_certain)[1]);
            if let Some(name) = loose.first() {
                link = link.with_wildcards(name);
            }
        }
        let tests =
            loose.iter().map(|name| link.data(name)).map(|[a, b]| terms::compatible(&a, &b));
        link.tests = [tests.collect(), link.tests].concat();
        link
    }

    /// Makes a key of a variable that may be unbound, so that not all pairs need testing. A side
    /// has each row twice if the other may lack it: once for its equals, and once for those that do.
    fn with_wildcards(mut self, name: &Name) -> Link {
        const EQUAL: i32 = 0;
        const UNBOUND: [i32; 2] = [1, 2];
        let data = self.data(name);
        let Some(keys) = terms::join_keys(&data[0], &data[1]) else { return self };
        let tags = [0, 1].map(|side| {
            let is_bound = data[side].is_bound();
            let own = choose(&is_bound, id(EQUAL), id(UNBOUND[side]));
            if data[1 - side].is_certain {
                return own;
            }
            let place = Column::new("copy", DataType::I32);
            let repeat =
                Operation::Repeat { count: Term::integer(2), usual: 2, place: place.clone() };
            let rows = &mut self.sides[side].rows;
            *rows = Rows::Planned(Plan::new(repeat, [rows.clone().plan()]));
            // Two that both lack it meet once, under the left side's tag.
            let other = id(UNBOUND[1 - side]);
            let other = if side == 0 { when(&is_bound, other) } else { other };
            choose(&compare(&place.term(), Eq, &id(0)), own, other)
        });
        self.keys.push([0, 1].map(|side| {
            let filler = match keys[side].ty().class() {
                Class::Bytes => Value::text(""),
                Class::Bool => false.into(),
                Class::Float(_) => 0.0.into(),
                _ => 0.into(),
            };
            let filler = Term::literal(filler, keys[side].ty().clone());
            choose(&compare(&tags[side], Eq, &id(EQUAL)), keys[side].clone(), filler)
        }));
        self.keys.push(tags);
        self
    }

    /// The variables of two rows that match.
    fn merged(&self) -> Variables {
        let [left, right] = &self.sides;
        let mut variables = left.variables.clone();
        for (name, other) in &right.variables.0 {
            variables.set(name, merged(&left.variables.get(name), other));
        }
        variables
    }

    fn run(self, kind: JoinKind, variables: Variables) -> Result<Relation> {
        let [left, right] = self.sides;
        Relation::new(left.rows.join(kind, right.rows, &self.keys, all(self.tests))?, variables)
    }

    fn keep(mut self, keeping: Keeping) -> Result<Relation> {
        let mut variables = self.sides[0].variables.clone();
        if self.sides[1].known_len() == Some(0) || all(self.tests.clone()) == Term::truth(false) {
            let right = Relation::empty(self.sides[1].variables.names());
            return match (keeping, self.sides) {
                (Keeping::Optional, [left, _]) => {
                    left.join(Relation { rows: Relation::unit().rows, ..right })
                }
                (Keeping::Unmatched, [left, _]) => Ok(left),
                (Keeping::Marked(name), [left, _]) => left.bind(&name, truth(Term::truth(false))),
            };
        }
        let kind = match keeping {
            Keeping::Optional => {
                for (name, other) in std::mem::take(&mut self.sides[1].variables).0 {
                    variables.set(&name, variables.get(&name).or(&other.certain(false)));
                }
                JoinKind::Left
            }
            Keeping::Unmatched => JoinKind::Anti,
            Keeping::Marked(name) => {
                let mark = Column::new("exists", DataType::Bool);
                variables.set(&name, truth(mark.term()));
                JoinKind::Mark(mark)
            }
        };
        self.run(kind, variables)
    }
}

fn truth(term: Term) -> Datum {
    Datum::plain(Kind::Boolean, term).certain(true)
}

/// The variables that both may bind: those that make keys, and the rest.
fn shared(left: &Relation, right: &Relation, strict: Option<&Name>) -> (Vec<Name>, Vec<Name>) {
    let sides = [&left.variables, &right.variables];
    let both = left.variables.names().filter(|name| sides.iter().all(|it| it.find(name).is_some()));
    both.cloned()
        .partition(|name| Some(name) == strict || sides.iter().all(|it| it.is_certain(name)))
}

/// Where both are sure to be bound, it is the one that is best to work on.
fn merged(own: &Datum, other: &Datum) -> Datum {
    let worth = |datum: &Datum| match datum.sole().map(|part| &part.carrier) {
        _ if !datum.is_certain => 0,
        Some(Carrier::Column) => 1,
        Some(Carrier::Id(_)) => 3,
        _ => 2,
    };
    match (worth(own), worth(other), own.sole()) {
        (3, 2.., Some(part)) if part.kinds & other.kinds() != Kinds::NONE => {
            own.map(|part| Part { kinds: part.kinds & other.kinds(), ..part.clone() })
        }
        (a, b, _) if a < b => other.clone(),
        _ => own.or(other),
    }
}

impl Relation {
    pub fn join(self, right: Relation) -> Result<Relation> {
        if self.known_len() == Some(0) || right.known_len() == Some(0) {
            return Ok(Relation::empty(self.variables.names().chain(right.variables.names())));
        }
        let is_unit =
            |it: &Relation| it.known_len() == Some(1) && it.variables.terms().next().is_none();
        let kept = [is_unit(&right), is_unit(&self)].iter().position(|it| *it);
        let link = Link::compatible([self, right], None);
        let variables = link.merged();
        match kept {
            Some(side) => Ok(Relation { rows: link.sides[side].rows.clone(), variables }),
            None => link.run(JoinKind::Inner, variables),
        }
    }

    /// Rows match if they are compatible, and the test of their variables is true.
    pub fn beside(
        self,
        keeping: Keeping,
        right: Relation,
        test: impl FnOnce(&Variables) -> Result<Term>,
    ) -> Result<Relation> {
        if self.would_repeat(&right) {
            return self.through(keeping, |rows| {
                let both = rows.join(right)?;
                let test = test(&both.variables)?;
                both.filter(test)
            });
        }
        let mut link = Link::compatible([self, right], None);
        link.tests.push(test(&link.merged())?);
        link.keep(keeping)
    }

    /// Whether [wildcards](Link::with_wildcards) could repeat its rows, as only an inner join's may be.
    fn would_repeat(&self, right: &Relation) -> bool {
        let (sure, loose) = shared(self, right, None);
        sure.is_empty()
            && !loose.is_empty()
            && !loose.iter().any(|it| right.variables.is_certain(it))
    }

    /// A row is dropped if it is compatible with one of the right, and both bind one of `linking`.
    pub fn minus(self, right: Relation, linking: &[Name]) -> Result<Relation> {
        let sides = [&self.variables, &right.variables];
        let linking: Vec<&Name> =
            linking.iter().filter(|name| sides.iter().all(|it| it.find(name).is_some())).collect();
        let both_bind = |name: &Name| all(sides.map(|side| side.get(name).is_bound()));
        if linking.len() > 1 && shared(&self, &right, None).0.is_empty() {
            return linking.iter().try_fold(self.clone(), |rows, name| {
                Link::compatible([rows, right.again()], Some(name)).keep(Keeping::Unmatched)
            });
        }
        let test = any(linking.iter().map(|name| both_bind(name)));
        if linking.is_empty() {
            return Ok(self);
        }
        let strict = if let [only] = linking[..] { Some(only.clone()) } else { None };
        let mut link = Link::compatible([self, right], strict.as_ref());
        link.tests.extend(strict.is_none().then_some(test));
        link.keep(Keeping::Unmatched)
    }

    /// A row's matches are those that `grow` makes of it. That has to keep hidden variables.
    pub fn through(
        self,
        keeping: Keeping,
        grow: impl FnOnce(Relation) -> Result<Relation>,
    ) -> Result<Relation> {
        let (name, (rows, number)) = (hidden("row"), self.rows.numbered(Vec::new()));
        let number = Datum::plain(Kind::Integer, number).certain(true);
        let numbered = Relation { rows, ..self }.bind(&name, number)?;
        let left = numbered.again();
        let grown =
            grow(numbered.again())?.retain(|it| *it == name || !left.variables.is_certain(it));
        let kept = Link::on([left, grown], std::slice::from_ref(&name)).keep(keeping)?;
        Ok(kept.retain(|it| *it != name))
    }
}
