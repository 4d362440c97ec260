//! What a handle computes, apart from its data: the key of the cache, and the source of the IR.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter_ir::{Builder, CompileError, Function, Span, Type, verify};

use super::graph::{Body, Node};
use super::lowering::Lowering;
use crate::{Array, Data, Error, error};

/// Keys are compared in full, so equal fingerprints alone never pick a plan.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    body: Body,
    params: Vec<Type>,
    /// The parameter that each capture is.
    bindings: SmallVec<[u32; 8]>,
}

impl Structure {
    /// The structure of `root`, and an argument for each of its parameters.
    pub(super) fn of<'n, 'a>(
        root: &'n Arc<Node<'a>>,
    ) -> Result<(Structure, Vec<&'n Data<'a>>), Error> {
        let (body, inputs) = Body::record(root, &[], 0);
        let (mut args, mut bindings, mut columns) =
            (Vec::with_capacity(inputs.len()), SmallVec::new(), FxHashMap::default());
        let mut params = Vec::with_capacity(inputs.len());
        for input in inputs {
            let escaped = || {
                let why = "a handle that belongs to this closure is used outside it";
                error::Source::default()
                    .compile_error(CompileError::new(Span::Call(input.location), why))
            };
            let (data, next) = (input.data.as_ref().ok_or_else(escaped)?, args.len() as u32);
            // Two libraries that each wrapped one slice read the same vector, so their loops can fuse.
            let param = match data {
                Data::Vector(Array::Scalars(column)) => {
                    *columns.entry((column.scalar(), column.addresses())).or_insert(next)
                }
                _ => next,
            };
            if param == next {
                args.push(data);
                params.push(input.type_of(data));
            }
            bindings.push(param);
        }
        Ok((Structure { body, params, bindings }, args))
    }

    /// The number of operations.
    pub fn size(&self) -> usize {
        self.body.size
    }

    /// The function, and the text that its spans point into.
    pub fn function(&self) -> Result<(Function, error::Source), Error> {
        let mut lowering = Lowering::default();
        let mut build = || {
            let mut b = Builder::default();
            let params = self
                .params
                .iter()
                .enumerate()
                .map(|(at, ty)| b.param(&format!("in{at}"), ty.clone()))
                .collect::<Result<Vec<_>, _>>()?;
            let captures: Vec<_> =
                self.bindings.iter().map(|&param| params[param as usize]).collect();
            let result = lowering.body(&mut b, &self.body, &[], &captures)?;
            let function = b.finish(result)?;
            verify(&function).map(|()| function)
        };
        let function = build().map_err(|why| lowering.source.compile_error(why))?;
        Ok((function, lowering.source))
    }
}
