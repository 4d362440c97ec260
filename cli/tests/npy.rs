//! Reading `.npy` files.

use crate::files::npy;
use crate::folder::{Folder, Outcome};

fn echo(ty: &str, file: Vec<u8>) -> Outcome {
    Folder::with("x.npy", file).echo(ty, "x.npy")
}

fn bytes<T, const N: usize>(
    values: impl IntoIterator<Item = T>,
    each: fn(T) -> [u8; N],
) -> Vec<u8> {
    values.into_iter().flat_map(each).collect()
}

#[test]
fn either_byte_order_is_read() {
    let (little, big) =
        (bytes([1.5, -2.0], f64::to_le_bytes), bytes([1.5, -2.0], f64::to_be_bytes));
    echo("vec[f64]", npy("<f8", false, "(2,)", &little)).prints("[1.5,-2.0]");
    echo("vec[f64]", npy(">f8", false, "(2,)", &big)).prints("[1.5,-2.0]");
    echo("vec[bool]", npy("|b1", false, "(3,)", &[1, 0, 2])).prints("[true,false,true]");
}

#[test]
fn dimensions_become_nested_vectors() {
    let data = bytes(1..=6, i16::to_le_bytes);
    echo("i16", npy("<i2", false, "()", &data[..2])).prints("1");
    echo("vec[i16]", npy("<i2", false, "(0,)", &[])).prints("[]");
    echo("vec[vec[i16]]", npy("<i2", false, "(2, 3)", &data)).prints("[[1,2,3],[4,5,6]]");
    echo("vec[vec[i16]]", npy("<i2", true, "(2, 3)", &data)).prints("[[1,3,5],[2,4,6]]");
    echo("vec[vec[i16]]", npy("<i2", true, "(2, 0)", &[])).prints("[[],[]]");
    echo("vec[vec[vec[u8]]]", npy("|u1", true, "(2, 2, 2)", &[0, 1, 2, 3, 4, 5, 6, 7]))
        .prints("[[[0,4],[2,6]],[[1,5],[3,7]]]");
}

#[test]
fn other_number_types_bind_only_when_exact() {
    let mut values = vec![7; 200_000];
    echo("vec[f32]", npy("<i8", false, "(2,)", &bytes([3, -4], i64::to_le_bytes)))
        .prints("[3.0,-4.0]");
    values[150_000] = 300;
    echo("vec[u8]", npy("<i8", false, "(200000,)", &bytes(values, i64::to_le_bytes)))
        .is_refused("x.npy: holds i64, and 300 at index 150000 is not exactly u8");
}

#[test]
fn times_are_their_integers() {
    let times = |values: [i64; 2]| npy("<M8[ns]", false, "(2,)", &bytes(values, i64::to_le_bytes));
    echo("vec[i64]", times([5, -6])).prints("[5,-6]");
    echo("vec[i64]", times([5, i64::MIN])).is_refused("x.npy: index 1 is null (NaT)");
}

#[test]
fn a_file_that_does_not_fit_is_named() {
    let file = |dtype, shape| npy(dtype, false, shape, &[0; 16]);
    echo("vec[f64]", file("<f8", "(1, 2)"))
        .is_refused("x.npy: holds '<f8' of shape [1, 2], but the parameter is vec[f64]");
    echo("f64", file("<f8", "(2,)")).is_refused("but the parameter is f64");
    echo("vec[f64]", file("<c16", "(1,)")).is_refused("x.npy: holds '<c16'");
    echo("vec[bool]", file("<f8", "(2,)")).is_refused("but the parameter is vec[bool]");
    echo("vec[f64]", file("<f8", "(3,)")).is_refused("x.npy: it is cut short");
    echo("vec[f64]", file("<f8", "(1,)")).is_refused("x.npy: holds more data than its shape");
    echo("vec[f64]", b"1,2,3".to_vec()).is_refused("x.npy: cannot be read as .npy");
}

#[test]
fn impossible_sizes_are_errors_and_not_aborts() {
    let empty_rows = |rows: u64| npy("<f8", false, &format!("({rows}, 0)"), &[]);
    echo("vec[vec[f64]]", empty_rows(1 << 57)).is_refused("x.npy: is damaged, or too large");
    let overflow = echo("vec[vec[f64]]", empty_rows(1 << 62));
    assert_eq!(overflow.stderr, "error: x.npy: is damaged: capacity overflow\n");
}
