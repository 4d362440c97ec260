//! Remembers what `spelter._fuse.stand_ins` has said of an object. It keeps no class alive.

use std::cell::RefCell;

use pyo3::prelude::*;
use pyo3::types::{PyType, PyWeakrefReference};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::fuse::helpers;
use crate::gil::UnderGil;

type Object<'py> = Bound<'py, PyAny>;

/// What programs make as they run would otherwise be kept for ever.
const MAX_REMEMBERED: usize = 4096;

/// Answers by the address of what they are about. With each is that object or a weak reference.
type Answers = FxHashMap<usize, (Py<PyAny>, Py<PyAny>)>;
pub struct Memo(UnderGil<RefCell<Answers>>);

impl Memo {
    pub const fn new() -> Memo {
        Memo(UnderGil::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher))))
    }

    #[inline]
    pub fn get<'py>(&self, key: &Object<'py>) -> Option<Object<'py>> {
        let (py, answers) = (key.py(), self.0.get(key.py()).borrow());
        let (kept, answer) = answers.get(&key.as_ptr().addr())?;
        let is_alive =
            || kept.bind(py).cast::<PyWeakrefReference>().is_ok_and(|it| it.upgrade().is_some());
        (kept.is(key) || is_alive()).then(|| answer.bind(py).clone())
    }

    pub fn insert<'py>(&self, key: &Object<'py>, kept: Object<'py>, answer: &Object<'py>) {
        let answers = self.0.get(key.py());
        let is_full = answers.borrow().len() >= MAX_REMEMBERED;
        drop(is_full.then(|| answers.take()));
        let entry = (kept.unbind(), answer.clone().unbind());
        let replaced = answers.borrow_mut().insert(key.as_ptr().addr(), entry);
        drop(replaced);
    }

    /// What the Python function `question` gives for `key`.
    #[inline]
    pub fn ask<'py>(&self, question: &str, key: &Object<'py>) -> PyResult<Object<'py>> {
        if let Some(answer) = self.get(key) {
            return Ok(answer);
        }
        let answer = helpers(key.py())?.call_method1(question, (key,))?;
        let kept = match key.is_instance_of::<PyType>() {
            true => PyWeakrefReference::new(key)?.into_any(),
            false => key.clone(),
        };
        self.insert(key, kept, &answer);
        Ok(answer)
    }

    pub fn clear(&self, py: Python<'_>) {
        drop(self.0.get(py).take());
    }
}
