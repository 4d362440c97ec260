//! Calls `void name(A1*, .., An*, T* out)`, a C function that takes values in Weld's layouts.
//!
//! Scalars and vectors of scalars are stored straight onto the stack. The runtime converts the rest.

use spelter_ir::{
    Access, CompileError, FaultKind, Foreign, Function, Op, Requirement, Scalar, Type, Value,
};
use spelter_runtime::Status;
use spelter_runtime::foreign::{self, CLayout, Held, find_symbol};

use super::{Lower, Words, frame};
use crate::emit::{Place, Val};
use crate::layout::word_types;

/// How C holds a value of a type that has no builder.
pub fn c_layout(ty: &Type) -> CLayout {
    match ty {
        Type::Scalar(scalar) => CLayout::scalar(scalar.bytes() as u64),
        Type::I128 => CLayout::int128(),
        Type::Vector(element) => CLayout::vector(c_layout(element)),
        Type::Dict(entry) => CLayout::opaque_vector(c_layout(entry)),
        Type::Struct(fields) => CLayout::structure(fields.iter().map(c_layout)),
        Type::Builder(_) => unreachable!("the verifier lets no builder leave a program"),
    }
}

/// Fails at the first call of a C function that is neither in the process nor in a loaded library.
pub fn check_symbols(f: &Function) -> Result<(), CompileError> {
    let mut outcome = Ok(());
    f.walk(f.body(), &mut |value| match f.op(value) {
        Op::Foreign(function)
            if outcome.is_ok()
                && callee(f, value).is_none()
                && find_symbol(&function.name).is_none() =>
        {
            let name = &function.name;
            let why = format!(
                "there is no C function `{name}` in any library that was loaded for `cudf`"
            );
            outcome = Err(CompileError::new(f.span(value), why));
        }
        _ => {}
    });
    outcome
}

/// The parameter that holds the address of the function, if the host gives that.
fn callee(f: &Function, call: Value) -> Option<Value> {
    f.args(call).first().copied().filter(|&first| f.access(first) == Access::Callable)
}

/// Whether a value's words are all that C needs of it.
fn is_direct(layout: &CLayout) -> bool {
    layout.fields().iter().all(|field| match &field.held {
        Held::Scalar(_) => true,
        Held::Vector(element) => element.is_scalar(),
        Held::Opaque(_) => false,
    })
}

fn holds_vector(ty: &Type) -> bool {
    ty.any_leaf(&|leaf| leaf.element().is_some())
}

/// Whether a node is a call that leaves something in the heap.
pub(super) fn allocates(f: &Function, value: Value) -> bool {
    let is_converted = |&arg: &Value| !is_direct(&c_layout(f.ty(arg)));
    matches!(f.op(value), Op::Foreign(_))
        && (holds_vector(f.ty(value)) || f.args(value).iter().any(is_converted))
}

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn foreign(&mut self, call: Value, function: &Foreign) -> Words<'e> {
        let (f, e) = (self.f, self.e);
        let address = match callee(f, call) {
            Some(param) => self.scalar(param),
            None => e.address(find_symbol(&function.name).expect("`check_symbols` found it")),
        };
        self.module.tables.calls_c = true;
        let mut layouts: Vec<CLayout> = match &function.declared {
            Some(types) => types.iter().map(c_layout).collect(),
            None => f.args(call).iter().chain([&call]).map(|&part| c_layout(f.ty(part))).collect(),
        };
        let layout = layouts.pop().expect("there is a result");
        let export = |(&arg, layout)| self.export(arg, layout).address();
        let mut pointers: Words = f.args(call).iter().zip(layouts).map(export).collect();
        // A function that leaves its result alone gives zeros and empty vectors.
        let out = e.scratch(layout.size() as usize);
        frame::store(out, &vec![e.word(0); layout.size().div_ceil(8) as usize]);
        pointers.push(out.address());
        e.call(address, &pointers);
        self.import(call, layout, out)
    }

    fn export(&mut self, value: Value, layout: CLayout) -> Place<'e> {
        let (e, words) = (self.e, self.words(value));
        let to = e.scratch(layout.size() as usize);
        if !is_direct(&layout) {
            let from = e.scratch(8 * words.len());
            frame::store(from, &words);
            let args = [self.pin(layout), from.address(), to.address()];
            self.call(e.address(foreign::export as *const ()), &args);
            return to;
        }
        let mut words = word_types(self.f.ty(value)).into_iter().zip(words);
        let mut store_next = |place: Place<'e>| {
            let (scalar, word): (Scalar, Val) = words.next().expect("the words match the layout");
            place.store(scalar, word);
        };
        for field in layout.fields() {
            let place = to.offset(field.offset as usize);
            // Our length comes before the address, and C's after it.
            if let Held::Vector(_) = field.held {
                store_next(place.word(1));
            }
            store_next(place);
        }
        to
    }

    fn import(&mut self, call: Value, layout: CLayout, from: Place<'e>) -> Words<'e> {
        let (e, ty) = (self.e, self.f.ty(call));
        let types = word_types(ty);
        if !holds_vector(ty) {
            let offsets = layout.fields().iter().map(|field| field.offset as usize);
            return offsets.zip(types).map(|(at, scalar)| from.offset(at).load(scalar)).collect();
        }
        let to = e.scratch(8 * types.len());
        let args = [e.param(0), self.pin(layout), to.address(), from.address()];
        let status = e.call(e.address(foreign::import as *const ()), &args);
        let malformed = |_| FaultKind::Unmet(Requirement::Deserializes);
        self.check(status.eq(foreign::MALFORMED.0 as i64), malformed, self.f.span(call), &[]);
        e.rarely(status.ne(Status::OK.0 as i64), || e.ret(status));
        frame::load(to, &types)
    }
}
