//! Python's operators on arrays. NumPy gets those that are refused, so another type's rules apply.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spelter_array::numpy::{self as np, Casting};

use crate::error::OrRaise;
use crate::hand_over::{attempt_arithmetic, to_operator};
use crate::handle::{Handle, deliver};
use crate::layout::Order;
use crate::operand::Input;
use crate::ufunc::Rule;

type Object<'py> = Bound<'py, PyAny>;

/// Its plain and in-place functions' names in Python's `operator` module, and what it computes.
pub struct Operator(&'static str, pub &'static str, Rule);

pub static ADD: Operator = Operator("add", "iadd", Rule::Ufunc(&np::ADD));
pub static SUB: Operator = Operator("sub", "isub", Rule::Ufunc(&np::SUBTRACT));
pub static MUL: Operator = Operator("mul", "imul", Rule::Ufunc(&np::MULTIPLY));
pub static TRUEDIV: Operator = Operator("truediv", "itruediv", Rule::Ufunc(&np::DIVIDE));
pub static FLOORDIV: Operator = Operator("floordiv", "ifloordiv", Rule::Ufunc(&np::FLOOR_DIVIDE));
pub static MOD: Operator = Operator("mod", "imod", Rule::Ufunc(&np::REMAINDER));
pub static MATMUL: Operator = Operator("matmul", "imatmul", Rule::Matmul);
pub static AND: Operator = Operator("and_", "iand", Rule::Ufunc(&np::BITWISE_AND));
pub static OR: Operator = Operator("or_", "ior", Rule::Ufunc(&np::BITWISE_OR));
pub static XOR: Operator = Operator("xor", "ixor", Rule::Ufunc(&np::BITWISE_XOR));
pub static LSHIFT: Operator = Operator("lshift", "ilshift", Rule::Ufunc(&np::LEFT_SHIFT));
pub static RSHIFT: Operator = Operator("rshift", "irshift", Rule::Ufunc(&np::RIGHT_SHIFT));
pub static POW: Operator = Operator("pow", "ipow", Rule::Power);
pub static ALL: &[&Operator] = &[
    &ADD, &SUB, &MUL, &TRUEDIV, &FLOORDIV, &MOD, &MATMUL, &AND, &OR, &XOR, &LSHIFT, &RSHIFT, &POW,
];

impl Operator {
    #[inline]
    pub fn of<'py>(&self, a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
        binary(self.0, self.2, a, b)
    }
}

/// `name` is that of the function in Python's `operator` module.
pub fn unary<'py>(name: &str, rule: Rule, a: &Object<'py>) -> PyResult<Object<'py>> {
    let compiled = || rule.simply(a.py(), &[Input::of(a)?]);
    attempt_arithmetic(a.py(), name, compiled)?.or_else(|reason| to_operator(name, &[a], reason))
}

pub fn binary<'py>(
    name: &str,
    rule: Rule,
    a: &Object<'py>,
    b: &Object<'py>,
) -> PyResult<Object<'py>> {
    let compiled = || match (a, b) {
        // An integer scalar repeats a sequence.
        _ if is_scalar_and_sequence(a, b) || is_scalar_and_sequence(b, a) => Ok(None),
        _ => rule.simply(a.py(), &[Input::of(a)?, Input::of(b)?]),
    };
    attempt_arithmetic(a.py(), name, compiled)?.or_else(|reason| {
        match crate::sparse::is_sparse(b) {
            true => Ok(a.py().NotImplemented().into_bound(a.py())),
            false => to_operator(name, &[a, b], reason),
        }
    })
}

#[inline]
fn is_scalar_and_sequence(a: &Object<'_>, b: &Object<'_>) -> bool {
    a.cast_exact::<Handle>().is_ok_and(|handle| handle.get().is_scalar())
        && crate::containers::is_container(b)
}

pub fn divmod<'py>(a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    let py = a.py();
    let compiled = || {
        let inputs = [Input::of(a)?, Input::of(b)?];
        let (whole, rest) = np::divmod(inputs[0].operand(), inputs[1].operand()).or_raise()?;
        let order = Rule::Power.order(&whole, &inputs)?;
        let parts = [deliver(py, whole, &order, None)?, deliver(py, rest, &order, None)?];
        Ok(Some(PyTuple::new(py, parts)?.into_any()))
    };
    attempt_arithmetic(py, "divmod", compiled)?.or_else(|why| to_operator("divmod", &[a, b], why))
}

pub fn in_place<'py>(
    &Operator(plain, name, rule): &Operator,
    target: &Bound<'py, Handle>,
    b: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, this) = (target.py(), target.get());
    if this.is_scalar() {
        return binary(plain, rule, target, b);
    }
    let compiled = || {
        let value = rule.apply(&[Input::of(target)?, Input::of(b)?])?;
        if this.is_unsized() && value.known_shape().is_none() && value.ndim() == this.ndim() {
            // Both are selections by one mask, so `x[mask] += 1` needs no length.
            this.expect_writable()?;
            this.write_lazily(np::cast(&value, this.dtype(), Casting::SameKind).or_raise()?)?;
            return Ok(Some(target.clone().into_any()));
        }
        deliver(py, value, &Order::C, Some(target)).map(Some)
    };
    attempt_arithmetic(py, name, compiled)?
        .or_else(|reason| to_operator(name, &[target, b], reason))
}
