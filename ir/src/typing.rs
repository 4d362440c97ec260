//! The type rule of each operation. The builder applies it to every new node.

use crate::{BuilderType, Function, Monoid, Op, Region, Scalar, Type, Value};

/// The type of `op` applied to `args`, or what is wrong, in words for the program's author.
pub(crate) fn type_of(f: &Function, op: &Op, args: &[Value]) -> Result<Type, String> {
    let ty = |value: &Value| f.ty(*value);
    let first_input = match op {
        Op::Len => 0,
        Op::For(_) => 1,
        _ => args.len(),
    };
    if args.iter().take(first_input).any(|&arg| f.op(arg).is_iterator()) {
        return Err(ITERATOR_AS_VALUE.into());
    }
    Ok(match (op, args) {
        (Op::Literal(literal), []) => literal.scalar().into(),
        (Op::Undefined(undefined), []) => plain(well_formed(undefined)?, "this")?.clone(),
        (Op::Unary(op), [operand]) if *ty(operand) == Type::I128 && op.accepts(Scalar::I64) => {
            Type::I128
        }
        (Op::Unary(op), [operand]) => match ty(operand).as_scalar() {
            Some(scalar) if op.accepts(scalar) => scalar.into(),
            _ => return Err(format!("`{op}` takes {}, not {}", op.expects(), ty(operand))),
        },
        (Op::Binary(op), [left, right]) => {
            let operand = alike(ty(left), ty(right), &format_args!("the operands of `{op}`"))?;
            match like_scalar(operand) {
                Some(scalar) if op.accepts(scalar) && op.is_comparison() => Type::BOOL,
                Some(scalar) if op.accepts(scalar) => operand.clone(),
                _ => return Err(format!("`{op}` takes {}, not {operand}", op.expects())),
            }
        }
        (Op::Cast(to), [operand]) => match like_scalar(ty(operand)) {
            Some(from) if can_cast(from, *to) => (*to).into(),
            _ => return Err(format!("there is no cast from {} to {to}", ty(operand))),
        },
        (Op::Widen, [operand]) => match like_scalar(ty(operand)) {
            Some(_) => Type::I128,
            None => return Err(format!("there is no cast from {} to i128", ty(operand))),
        },
        (Op::Bitcast(to), [operand]) => match ty(operand).as_scalar() {
            Some(from) if from.is_number() && to.is_number() && from.bytes() == to.bytes() => {
                (*to).into()
            }
            _ => return Err(format!("the bits of {} cannot be read as {to}", ty(operand))),
        },
        (Op::Fma, [a, b, c]) => {
            let what = "the operands of `fma`";
            match alike(alike(ty(a), ty(b), &what)?, ty(c), &what)? {
                Type::Scalar(scalar) if scalar.is_float() => ty(a).clone(),
                other => return Err(format!("`fma` takes f32 or f64, not {other}")),
            }
        }
        (Op::Require(_), [condition, value]) => {
            expect(ty(condition), &Type::BOOL, "the condition")?;
            plain(ty(value), "a checked value")?.clone()
        }
        (Op::Peek, [merger]) => match one_builder(ty(merger))? {
            BuilderType::Merger(total, _) => {
                bounded(Type::structure([ty(merger).clone(), total.clone()]))?
            }
            other => return Err(format!("only a merger can be read part way, not {other}")),
        },
        (Op::Peek, [vecmerger, index]) => match one_builder(ty(vecmerger))? {
            BuilderType::VecMerger(element, _) => {
                expect(ty(index), &Type::I64, "the index")?;
                bounded(Type::structure([ty(vecmerger).clone(), element.clone()]))?
            }
            other => return Err(format!("only a vecmerger can be read at an index, not {other}")),
        },
        (Op::ToVec, [dict]) => {
            let (key, value) = entry_of(ty(dict))?;
            Type::vector(Type::structure([key.clone(), value.clone()]))
        }
        (Op::Find, [dict, sought]) => {
            let (key, value) = entry_of(ty(dict))?;
            expect(ty(sought), key, "the key")?;
            Type::structure([Type::BOOL, value.clone()])
        }
        (Op::Sort(order), [vector]) => {
            let element = element_of(ty(vector))?;
            let found = call(f, *order, &[element.clone(), element.clone()])?;
            expect(found, &Scalar::I32.into(), "the result of the function of `sort`")?;
            ty(vector).clone()
        }
        (Op::Foreign(function), _) => {
            for passed in args.iter().map(ty).chain([well_formed(&function.result)?]) {
                if passed.any_part(&|part| matches!(part, Type::Builder(_) | Type::Dict(_))) {
                    return Err(format!("{passed} cannot be passed to or from C"));
                }
            }
            function.result.clone()
        }
        (Op::Word, [vector, offset])
            if element_of(ty(vector))?.as_scalar().is_some_and(Scalar::is_integer) =>
        {
            expect(ty(offset), &Type::I64, "an offset")?;
            Type::U64
        }
        (Op::Mix, [bits]) if *ty(bits) == Type::U64 => Type::U64,
        (Op::Index, [hashes]) if *element_of(ty(hashes))? == Type::U64 => Type::vector(Type::I64),
        (Op::Order { .. } | Op::Sorted { .. }, [keys])
            if element_of(ty(keys))?.as_scalar().is_some_and(Scalar::is_number) =>
        {
            if let Op::Order { .. } = op {
                Type::vector(Type::I64)
            } else {
                ty(keys).clone()
            }
        }
        (Op::Select, [condition, yes, no]) => {
            expect(ty(condition), &Type::BOOL, "the condition")?;
            plain(alike(ty(yes), ty(no), &"the choices of `select`")?, "a choice of `select`")?
                .clone()
        }
        (Op::Assert, [condition]) => {
            expect(ty(condition), &Type::BOOL, "the condition")?;
            Type::BOOL
        }
        (Op::Struct, fields) => bounded(Type::structure(fields.iter().map(ty).cloned()))?,
        (Op::Field(index), [whole]) => {
            let field = ty(whole).fields().get(*index as usize);
            field.ok_or_else(|| format!("{} has no field ${index}", ty(whole)))?.clone()
        }
        (Op::Vector(element), elements) => {
            for value in elements {
                expect(ty(value), element, "each element")?;
            }
            bounded(Type::vector(element.clone()))?
        }
        (Op::Len, [_, ..]) => {
            args.iter().try_for_each(|input| element_of(ty(input)).map(drop))?;
            Type::I64
        }
        (Op::Lookup, [vector, index]) => {
            expect(ty(index), &Type::I64, "an index")?;
            element_of(ty(vector))?.clone()
        }
        (Op::Slice, [vector, bounds @ ..]) if bounds.len() == 2 => view(f, vector, bounds)?,
        (Op::Strided, [vector, bounds @ ..]) if bounds.len() == 3 => view(f, vector, bounds)?,
        (Op::Range, [_, _, _]) => {
            args.iter().try_for_each(|bound| expect(ty(bound), &Type::I64, "a bound"))?;
            Type::vector(Type::I64)
        }
        (Op::New(builder @ BuilderType::VecMerger(..)), [initial]) => {
            expect(ty(initial), &builder.result(), "the initial vector")?;
            bounded(builder.clone().into())?
        }
        (Op::New(builder), []) if !matches!(builder, BuilderType::VecMerger(..)) => {
            bounded(builder.clone().into())?
        }
        (Op::Merge, [builder, item, guard @ ..]) if guard.len() <= 1 => {
            expect(ty(item), &one_builder(ty(builder))?.item(), "the merged item")?;
            guard.iter().try_for_each(|guard| expect(ty(guard), &Type::BOOL, "the guard"))?;
            ty(builder).clone()
        }
        (Op::Result, [builder]) => one_builder(ty(builder))?.result(),
        (Op::If { branches: [yes, no], .. }, [condition]) => {
            expect(ty(condition), &Type::BOOL, "the condition")?;
            alike(call(f, *yes, &[])?, call(f, *no, &[])?, &"the branches of `if`")?.clone()
        }
        (Op::For(body), [builder, inputs @ ..]) if !inputs.is_empty() => {
            let params = loop_params(f, *builder, inputs)?;
            expect(call(f, *body, &params)?, ty(builder), "the result of the loop's body")?;
            ty(builder).clone()
        }
        (Op::Iterate(body), [state]) => {
            let step = Type::structure([ty(state).clone(), Type::BOOL]);
            let found = call(f, *body, std::slice::from_ref(ty(state)))?;
            expect(found, &step, "the result of the function of `iterate`")?;
            ty(state).clone()
        }
        _ => return Err(format!("{op:?} cannot take {} arguments", args.len())),
    })
}

pub(crate) const ITERATOR_AS_VALUE: &str = "an iterator can only be the source of a loop";

/// The parameter types of the body of a loop over `inputs` into `builder`.
pub(crate) fn loop_params(
    f: &Function,
    builder: Value,
    inputs: &[Value],
) -> Result<Vec<Type>, String> {
    let builder = f.ty(builder);
    if builder.any_leaf(&|leaf| leaf.as_builder().is_none()) {
        return Err(format!("`for` needs a builder or a struct of builders, not {builder}"));
    }
    let elements = inputs.iter().map(|&input| element_of(f.ty(input)).cloned());
    [Ok(builder.clone()), Ok(Type::I64)].into_iter().chain(elements).collect()
}

/// Checks that a type is within the limits and that each part of it is allowed where it stands.
pub(crate) fn well_formed(ty: &Type) -> Result<&Type, String> {
    if !ty.within_limits() {
        return Err(too_large());
    }
    check_parts(ty)?;
    Ok(ty)
}

pub(crate) fn too_large() -> String {
    let (parts, depth) = (Type::MAX_PARTS, Type::MAX_DEPTH);
    format!("a type may have at most {parts} parts, nested at most {depth} deep")
}

fn check_parts(ty: &Type) -> Result<(), String> {
    match ty {
        Type::Scalar(_) | Type::I128 => Ok(()),
        Type::Dict(entry) => check_entry(entry),
        Type::Struct(fields) if fields.is_empty() => Err("a struct needs a field".into()),
        Type::Struct(fields) => fields.iter().try_for_each(check_parts),
        Type::Vector(element) => check_parts(plain(element, "an element of a vector")?),
        Type::Builder(builder) => {
            let element = plain(builder.element(), "an element of a builder")?;
            match **builder {
                BuilderType::Appender(_) | BuilderType::Merger(..) | BuilderType::VecMerger(..) => {
                    check_parts(element)?
                }
                _ => check_entry(element)?,
            }
            let Some((monoid, item)) = builder.monoid() else { return Ok(()) };
            let all = |test: fn(Scalar) -> bool| {
                !item.any_leaf(&|leaf| !like_scalar(leaf).is_some_and(test))
            };
            let why = match monoid {
                Monoid::Basic(_) if !all(Scalar::is_number) => {
                    "can only combine numbers or structs of numbers".to_owned()
                }
                Monoid::Custom { .. } if !all(|_| true) => {
                    "can only combine scalars or structs of scalars".to_owned()
                }
                Monoid::Custom { combine, .. } if !combine.takes(&[item, item], item) => {
                    format!("needs a function from two {item} to one")
                }
                Monoid::Custom { identity, .. } if !identity.takes(&[], item) => {
                    format!("needs an identity of type {item}")
                }
                Monoid::Last
                    if matches!(**builder, BuilderType::VecMerger(..)) && !all(|_| true) =>
                {
                    "can only hold scalars or structs of scalars".to_owned()
                }
                _ => return Ok(()),
            };
            Err(format!("{builder} {why}"))
        }
    }
}

fn check_entry(entry: &Type) -> Result<(), String> {
    match plain(entry, "an entry of a dictionary")?.fields() {
        [key, _] if key.any_part(&|part| matches!(part, Type::Dict(_))) => {
            Err(format!("a key cannot hold a dictionary, but is {key}"))
        }
        [_, _] => check_parts(entry),
        _ => Err(format!("an entry is a key and a value, not {entry}")),
    }
}

/// An `i128` takes the operators and casts that an `i64` does.
fn like_scalar(ty: &Type) -> Option<Scalar> {
    if *ty == Type::I128 { Some(Scalar::I64) } else { ty.as_scalar() }
}

fn entry_of(ty: &Type) -> Result<(&Type, &Type), String> {
    ty.entry().ok_or_else(|| format!("expected a dictionary, found {ty}"))
}

pub(crate) fn plain<'a>(ty: &'a Type, what: &str) -> Result<&'a Type, String> {
    if ty.holds_builder() {
        return Err(format!("{what} cannot hold a builder, but is {ty}"));
    }
    Ok(ty)
}

fn bounded(ty: Type) -> Result<Type, String> {
    well_formed(&ty)?;
    Ok(ty)
}

fn can_cast(from: Scalar, to: Scalar) -> bool {
    !(from.is_float() && to == Scalar::Bool || from == Scalar::Bool && to.is_float())
}

fn expect(found: &Type, expected: &Type, what: &str) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{what} must be {expected}, not {found}")) }
}

fn alike<'a>(a: &'a Type, b: &Type, what: &dyn std::fmt::Display) -> Result<&'a Type, String> {
    if a == b { Ok(a) } else { Err(format!("{what} must have one type, but are {a} and {b}")) }
}

fn element_of(ty: &Type) -> Result<&Type, String> {
    ty.element().ok_or_else(|| format!("expected a vector, found {ty}"))
}

fn one_builder(ty: &Type) -> Result<&BuilderType, String> {
    ty.as_builder().ok_or_else(|| match ty.holds_builder() {
        true => format!("expected one builder, found {ty}; take its fields one by one"),
        false => format!("expected a builder, found {ty}"),
    })
}

fn view(f: &Function, vector: &Value, bounds: &[Value]) -> Result<Type, String> {
    element_of(f.ty(*vector))?;
    bounds.iter().try_for_each(|&bound| expect(f.ty(bound), &Type::I64, "a bound"))?;
    Ok(f.ty(*vector).clone())
}

/// The result type of `region`, which must take `params`.
fn call<'a>(f: &'a Function, region: Region, params: &[Type]) -> Result<&'a Type, String> {
    if !f.params(region).iter().map(|&param| f.ty(param)).eq(params) {
        return Err("the parameters of a function do not match what it is given".into());
    }
    if f.op(f.result(region)).is_iterator() {
        return Err(ITERATOR_AS_VALUE.into());
    }
    Ok(f.ty(f.result(region)))
}
