//! Which variables a pattern or an expression has, and so what may be moved across it.

use spargebra::algebra::{AggregateExpression, Expression, GraphPattern, OrderExpression};
use spargebra::term::{NamedNodePattern, TermPattern};
use spelter::ir::deeper;

use super::name_of;
use crate::relation::{Name, Variables};

/// Calls `enter` on it and on each expression within it, but for those in a pattern.
pub fn visit<'a>(expression: &'a Expression, enter: &mut impl FnMut(&'a Expression)) {
    use Expression::*;
    let mut waiting = vec![expression];
    while let Some(expression) = waiting.pop() {
        enter(expression);
        match expression {
            NamedNode(_) | Literal(_) | Variable(_) | Bound(_) | Exists(_) => {}
            UnaryPlus(a) | UnaryMinus(a) | Not(a) => waiting.push(a),
            Or(a, b)
            | And(a, b)
            | Equal(a, b)
            | SameTerm(a, b)
            | Greater(a, b)
            | GreaterOrEqual(a, b)
            | Less(a, b)
            | LessOrEqual(a, b)
            | Add(a, b)
            | Subtract(a, b)
            | Multiply(a, b)
            | Divide(a, b) => waiting.extend([&**b, a]),
            In(a, list) => waiting.extend(list.iter().chain([&**a])),
            If(a, b, c) => waiting.extend([&**c, b, a]),
            Coalesce(list) | FunctionCall(_, list) => waiting.extend(list),
        }
    }
}

/// The operands of a chain such as `a && b && c`, in order.
pub fn operands<'a, T>(chain: &'a T, split: impl Fn(&'a T) -> Option<[&'a T; 2]>) -> Vec<&'a T> {
    let (mut waiting, mut operands) = (vec![chain], Vec::new());
    while let Some(next) = waiting.pop() {
        match split(next) {
            Some([a, b]) => waiting.extend([b, a]),
            None => operands.push(next),
        }
    }
    operands
}

pub fn conjuncts(expression: &Expression) -> Vec<&Expression> {
    operands(expression, |it| if let Expression::And(a, b) = it { Some([a, b]) } else { None })
}

/// The variables that its solutions may bind.
pub fn in_scope(pattern: &GraphPattern) -> Vec<Name> {
    let mut names = Vec::new();
    pattern.on_in_scope_variable(|it| names.push(name_of(it)));
    names.sort_unstable();
    names.dedup();
    names
}

pub fn read_by(expression: &Expression, names: &mut Vec<Name>) {
    visit(expression, &mut |part| match part {
        Expression::Variable(it) | Expression::Bound(it) => names.push(name_of(it)),
        Expression::Exists(pattern) => mentioned(pattern, names),
        _ => {}
    });
}

/// All that appear anywhere in it, some more than once.
pub fn mentioned(pattern: &GraphPattern, names: &mut Vec<Name>) {
    use GraphPattern::*;
    let (inputs, expressions): (Vec<&GraphPattern>, Vec<&Expression>) = match pattern {
        Bgp { .. } | Path { .. } | Values { .. } | Service { .. } => {
            return names.extend(in_scope(pattern));
        }
        Join { left, right } | Union { left, right } | Minus { left, right } => {
            (vec![left, right], vec![])
        }
        LeftJoin { left, right, expression } => (vec![left, right], expression.iter().collect()),
        Filter { inner, expr } => (vec![inner], vec![expr]),
        Extend { inner, variable, expression } => {
            names.push(name_of(variable));
            (vec![inner], vec![expression])
        }
        Graph { inner, name } => {
            names.extend(if let NamedNodePattern::Variable(it) = name {
                Some(name_of(it))
            } else {
                None
            });
            (vec![inner], vec![])
        }
        OrderBy { inner, expression } => {
            (vec![inner], expression.iter().map(|it| key_of(it).0).collect())
        }
        Group { inner, aggregates, .. } => {
            (vec![inner], aggregates.iter().filter_map(|it| argument(&it.1)).collect())
        }
        Project { inner, .. } | Distinct { inner } | Reduced { inner } | Slice { inner, .. } => {
            (vec![inner], vec![])
        }
    };
    deeper(|| {
        inputs.into_iter().for_each(|it| mentioned(it, names));
        expressions.into_iter().for_each(|it| read_by(it, names));
    })
}

/// It also says whether the key descends.
pub fn key_of(key: &OrderExpression) -> (&Expression, bool) {
    let (OrderExpression::Asc(expression) | OrderExpression::Desc(expression)) = key;
    (expression, matches!(key, OrderExpression::Desc(_)))
}

pub fn argument(aggregate: &AggregateExpression) -> Option<&Expression> {
    if let AggregateExpression::FunctionCall { expr, .. } = aggregate { Some(expr) } else { None }
}

/// Whether each of its solutions binds a variable, as far as its form shows.
pub fn binds(pattern: &GraphPattern, name: &str) -> bool {
    use GraphPattern::*;
    deeper(|| match pattern {
        Bgp { .. } | Path { .. } => in_scope(pattern).iter().any(|it| &**it == name),
        Join { left, right } => binds(left, name) || binds(right, name),
        Union { left, right } => binds(left, name) && binds(right, name),
        LeftJoin { left: inner, .. }
        | Minus { left: inner, .. }
        | Filter { inner, .. }
        | Extend { inner, .. }
        | Graph { inner, .. } => binds(inner, name),
        _ => false,
    })
}

/// Whether joining some rows with its first operand, ahead of the rest, gives the same.
pub fn may_start_from(rows: &Variables, pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    let mut later = Vec::new();
    let first = match pattern {
        Bgp { .. } | Path { .. } | Values { .. } | Join { .. } | Union { .. } | Graph { .. } => {
            return true;
        }
        Filter { inner, expr } => {
            read_by(expr, &mut later);
            inner
        }
        Extend { inner, expression, .. } => {
            read_by(expression, &mut later);
            // Each of the pattern's own rows has one new value, whatever it is joined with.
            if !is_plain_expression(expression) {
                return false;
            }
            inner
        }
        LeftJoin { left, right, expression } => {
            expression.iter().for_each(|it| read_by(it, &mut later));
            mentioned(right, &mut later);
            left
        }
        Minus { left, right } => {
            mentioned(right, &mut later);
            left
        }
        _ => return false,
    };
    later.iter().all(|name| rows.find(name).is_none() || binds(first, name))
}

/// Whether it needs no columns of its own, as `EXISTS` and `RAND` do.
pub fn is_plain_expression(expression: &Expression) -> bool {
    let mut is_plain = true;
    visit(expression, &mut |part| is_plain &= !super::expressions::needs_column(part));
    is_plain
}

/// Whether it only joins and unites triples, so that no variable from outside changes its meaning.
pub fn is_plain(pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    deeper(|| match pattern {
        Bgp { .. } | Values { .. } | Path { .. } => true,
        Join { left, right } | Union { left, right } => is_plain(left) && is_plain(right),
        Graph { inner, .. } => is_plain(inner),
        _ => false,
    })
}

/// Whether it has a path between two variables, which could be vast unless one is bound first.
pub fn has_loose_path(pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    let is_loose =
        |end: &TermPattern| matches!(end, TermPattern::Variable(_) | TermPattern::BlankNode(_));
    deeper(|| match pattern {
        Path { subject, object, .. } => is_loose(subject) && is_loose(object),
        Join { left, right } | Union { left, right } => {
            has_loose_path(left) || has_loose_path(right)
        }
        Filter { inner, .. }
        | Extend { inner, .. }
        | Graph { inner, .. }
        | LeftJoin { left: inner, .. } => has_loose_path(inner),
        _ => false,
    })
}
