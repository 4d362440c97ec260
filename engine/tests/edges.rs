//! Inputs that begin and end at unmapped pages, so that a read past either end is a signal.

use std::ptr::null_mut;

use spelter::ir::{Scalar, interpret};
use spelter::{Column, Data, Isa, Program};

use crate::ways::{parse, settings};

/// Some bytes of a page whose neighbours cannot be read.
struct Fenced(&'static [u8]);

impl AsRef<[u8]> for Fenced {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

fn fenced_page() -> &'static [u8] {
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: this asks for fresh pages, wherever there is room.
    let pages = unsafe { libc::mmap(null_mut(), 3 * page, libc::PROT_NONE, flags, -1, 0) };
    let middle = pages.wrapping_byte_add(page);
    // SAFETY: the page is one of those.
    assert_eq!(unsafe { libc::mprotect(middle, page, libc::PROT_READ | libc::PROT_WRITE) }, 0);
    // SAFETY: it is zeroed, and is never unmapped.
    let bytes = unsafe { std::slice::from_raw_parts_mut(middle.cast::<u8>(), page) };
    bytes.iter_mut().step_by(3).for_each(|byte| *byte = 1);
    bytes
}

#[test]
fn nothing_is_read_beyond_an_input() {
    let (page, rows) = (fenced_page(), "rangeiter(-3L, n + 40L, 1L)");
    for scalar in [Scalar::Bool, Scalar::I16, Scalar::F32, Scalar::I64] {
        let source = format!(
            "|v: vec[{scalar}]| let n = len(v); {{
                map(v, |x| x),
                map(iter(v, n - 1L, -1L, -1L), |x| x),
                map(iter(v, 0L, n, 3L), |x| x),
                map(rangeiter(0L, n / 3L, 1L), |i| {{lookup(v, 3L * i), lookup(v, 3L * i + 2L)}}),
                map(rangeiter(0L, n / 2L, 1L), |i| lookup(v, n - 1L - 2L * i)),
                result(for(v, appender, |b, i, x| if(i + 1L < n, merge(b, lookup(v, i + 1L)), b))),
                result(for(v, appender, |b, i, x| if(i < 0L, merge(b, lookup(v, n)), b))),
                result(for({rows}, appender, |b, i, k| if(k >= 0L && k < n, merge(b, lookup(v, k)), b))),
                map({rows}, |k| if(k >= 0L && k <= n, len(filter(slice(v, k, 20L), |x| x != {scalar}(0))), 0L))
            }}"
        );
        let function = parse(&source);
        for isa in Isa::supported() {
            let program = Program::compile("program", &source, &settings(isa, 1)).unwrap();
            for bytes in
                [0, 1, 3, 15, 16, 17, 63, 64, 65, 128, 190, 192].map(|rows| rows * scalar.bytes())
            {
                for bytes in [&page[..bytes], &page[page.len() - bytes..]] {
                    let data =
                        Data::from(Column::shared(scalar, std::sync::Arc::new(Fenced(bytes))));
                    let expected = interpret(&function, &[data.to_datum()]).unwrap();
                    assert!(
                        program.run(&[data]).unwrap().to_datum() == expected,
                        "{isa}, {scalar}"
                    );
                }
            }
        }
    }
}
