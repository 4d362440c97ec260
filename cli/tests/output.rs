//! The file of `-o`.

use std::fs::{self, File};

use arrow_ipc::reader::FileReader;

use crate::files::npy;
use crate::folder::{Folder, Outcome};

fn write(folder: &Folder, ty: &str, value: &str, name: &str) -> Outcome {
    folder.run(&format!("|x: {ty}| x"), &[&format!("x={value}"), "-o", name])
}

#[test]
fn a_vector_comes_back_from_every_format() {
    let folder = Folder::new();
    let vectors = [
        ("vec[f64]", r#"[1.234,-0.0,5e-324,"NaN","-inf"]"#),
        ("vec[f32]", "[0.10000000149011612]"),
        ("vec[u64]", "[18446744073709551615]"),
        ("vec[bool]", "[true,false]"),
        ("vec[i8]", "[]"),
        ("i16", "-7"),
    ];
    for (ty, value) in vectors {
        for source in ["o.npy", "o.csv:result", "o.parquet:result", "o.arrow:result"] {
            write(&folder, ty, value, source.trim_end_matches(":result")).prints("");
            folder.echo(ty, source).prints(value);
        }
    }
}

#[test]
fn structs_become_columns() {
    let folder = Folder::new();
    let tables = [
        ("vec[{i32, {f64, vec[i8]}}]", r#"[[1, [0.5, "a,\"b"]], [2, [3, ""]]]"#),
        ("{vec[{i32, f64}], vec[vec[i8]]}", r#"[[[1, 0.5], [2, 3]], ["a,\"b", ""]]"#),
    ];
    let columns = "|c0: vec[i32], c1: vec[f64], c2: vec[vec[i8]]| {c0, c1, c2}";
    for (ty, value) in tables {
        for name in ["o.csv", "o.parquet", "o.arrow"] {
            write(&folder, ty, value, name).prints("");
            folder
                .run(columns, &["--table", name])
                .prints(r#"{[1, 2], [0.5, 3.0], ["a,\"b", []]}"#);
        }
        assert_eq!(folder.read("o.csv"), b"c0,c1,c2\n1,0.5,\"a,\"\"b\"\n2,3.0,\"\"\n");
    }
    write(&folder, "{i32, bool}", "[1, true]", "o.csv").prints("");
    assert_eq!(folder.read("o.csv"), b"c0,c1\n1,true\n");
}

#[test]
fn nested_vectors_become_lists_or_dimensions() {
    let folder = Folder::new();
    let (ty, value) = ("vec[vec[{bool, vec[i8]}]]", "[[],[[true,[-1]],[false,[]]]]");
    for name in ["o.parquet", "o.arrow"] {
        write(&folder, ty, value, name).prints("");
        folder.echo(ty, &format!("{name}:result")).prints(value);
    }
    write(&folder, "{vec[vec[i8]], vec[vec[i8]]}", r#"[["a"], [[-1]]]"#, "o.arrow").prints("");
    let schema =
        FileReader::try_new(File::open(folder.path("o.arrow")).unwrap(), None).unwrap().schema();
    let types: Vec<_> = schema.fields().iter().map(|field| field.data_type().to_string()).collect();
    assert_eq!(types, ["Utf8", "Binary"]);
    write(&folder, "vec[vec[u8]]", "[[1,2,3],[4,5,6]]", "o.npy").prints("");
    assert!(folder.read("o.npy").ends_with(&[1, 2, 3, 4, 5, 6]));
    folder.echo("vec[vec[u8]]", "o.npy").prints("[[1,2,3],[4,5,6]]");
}

#[test]
fn a_result_of_many_batches_is_whole() {
    let data: Vec<u8> = (0..600_000u32).flat_map(u32::to_le_bytes).collect();
    let folder = Folder::with("x.npy", npy("<u4", false, "(300000, 2)", &data));
    for name in ["o.parquet", "o.arrow"] {
        write(&folder, "vec[vec[u32]]", "x.npy", name).prints("");
        write(&folder, "vec[vec[u32]]", &format!("{name}:result"), "o.npy").prints("");
        assert!(folder.read("o.npy").ends_with(&data));
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_arguments_are_read() {
    let folder = Folder::new();
    let cases = [
        ("vec[{i8, i8}]", "o.npy", "o.npy: cannot hold a vec[{i8, i8}]"),
        ("vec[vec[f64]]", "o.csv", "CSV has no lists"),
        ("{i8, vec[i8]}", "o.parquet", "scalars beside vectors make no table"),
        ("i8", "o.xlsx", "o.xlsx: unknown format"),
        ("i8", "absent/o.csv", "absent/o.csv: cannot be created"),
    ];
    for (ty, name, message) in cases {
        write(&folder, ty, "absent.npy", name).is_refused(message);
    }
    assert_eq!(folder.file_names(), ["p.weld"]);
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let cases = [
        ("vec[vec[i32]]", "[[1], [2, 3]]", "o.npy", "unequal lengths, 1 and 2"),
        ("{vec[i8], vec[i8]}", "[[1], []]", "o.parquet", "unequal lengths, 1 and 0"),
        ("vec[vec[i8]]", r#"["a", [-1]]"#, "o.csv", "row 2: it is not UTF-8"),
    ];
    for (ty, value, name, message) in cases {
        let folder = Folder::with(name, "old");
        write(&folder, ty, value, name).is_refused(message);
        assert_eq!(folder.read(name), b"old");
        assert_eq!(folder.file_names(), [name, "p.weld"]);
    }
}

#[test]
fn the_output_may_be_an_input() {
    let folder = Folder::with("x.npy", npy("|i1", false, "(2,)", &[1, 2]));
    let arguments = ["x=x.npy", "-o", "x.npy", "--json", "--repeat", "2"];
    folder.run("|x: vec[i8]| x", &arguments).prints("[1,2]");
    folder.run("|x: vec[i8]| map(x, |a| f64(a) / 2.0)", &arguments).prints("[0.5,1.0]");
    folder.echo("vec[f64]", "x.npy").prints("[0.5,1.0]");
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_as_after_a_plain_write() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    write(&folder, "i8", "1", "o.csv").prints("");
    assert_eq!(mode("o.csv"), mode("p.weld"));
    fs::set_permissions(folder.path("o.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("o.csv", folder.path("link.csv")).unwrap();
    write(&folder, "i8", "2", "link.csv").prints("");
    assert_eq!((mode("o.csv"), folder.read("o.csv")), (0o640, b"result\n2\n".to_vec()));
}
