//! JSON in and out, and the readable form.

use crate::folder::Folder;

#[test]
fn values_round_trip_exactly() {
    let folder = Folder::new();
    let cases = [
        ("bool", "true"),
        ("u64", "18446744073709551615"),
        ("vec[i64]", "[-9223372036854775808,9007199254740993]"),
        ("vec[f64]", r#"[0.1,-0.0,5e-324,2.2250738585072014e-308,"NaN","inf","-inf"]"#),
        ("vec[f32]", "[0.10000000149011612,16777216.0]"),
        ("vec[u8]", "[]"),
        ("{i8, {bool, vec[u16]}}", "[-128,[false,[1,65535]]]"),
        ("vec[{i32, vec[vec[f64]]}]", "[[1,[]],[2,[[],[0.5,1.5]]]]"),
    ];
    for (ty, value) in cases {
        folder.echo(ty, value).prints(value);
    }
}

#[test]
fn random_floats_keep_their_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    let floats = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
    let floats: Vec<f64> = floats.filter(|float| float.is_finite()).take(5000).collect();
    let folder = Folder::with("a.json", format!("[{floats:?}]"));
    let printed = folder.run("|x: vec[f64]| x", &["--args", "a.json", "--json"]).stdout;
    let printed = printed.trim().trim_matches(['[', ']']).split(',');
    assert_eq!(printed.map(|text| text.parse().unwrap()).collect::<Vec<f64>>(), floats);
}

#[test]
fn other_spellings_are_read_by_type() {
    let folder = Folder::new();
    folder.echo("vec[vec[i8]]", r#"["aé", [1], ""]"#).prints("[[97,-61,-87],[1],[]]");
    folder.echo("vec[i8]", r#""a.csv""#).prints("[97,46,99,115,118]");
    folder.echo("vec[f64]", "[1, 2e0]").prints("[1.0,2.0]");
    folder.echo("vec[i32]", "[1.0, 1e3]").prints("[1,1000]");
    folder.echo("f32", "-inf").prints(r#""-inf""#);
}

#[test]
fn a_wrong_value_names_the_parameter_and_the_place() {
    let folder = Folder::new();
    let cases = [
        ("i8", "128", "parameter `x`: `128` is out of range for i8"),
        ("bool", "1", "parameter `x`: expected true or false, found `1`"),
        ("vec[u8]", "[1, -1]", "parameter `x` at x[1]: `-1` is out of range for u8"),
        ("vec[i32]", "[1.5]", "at x[0]: expected i32, found `1.5`"),
        ("vec[f64]", "[1, null]", "at x[1]: expected f64, found `null`"),
        ("vec[f64]", "[[1]]", "at x[0]: expected f64, found `[1]`"),
        ("vec[f64]", "3", "expected an array for vec[f64]"),
        ("vec[f64]", r#""ab""#, "expected an array for vec[f64]"),
        ("vec[f64]", "[1, 2", "parameter `x` at x[2]: EOF"),
        ("vec[f64]", "[1] 2", "parameter `x`: trailing characters"),
        ("vec[f64]", "data.xlsx", "a value is JSON or a .npy, .parquet, .csv or .arrow file"),
        (
            "vec[{i8, vec[f32]}]",
            "[[1, []], [2, [0, 1e39]]]",
            "at x[1].$1[1]: `1e39` is out of range",
        ),
        ("vec[{i8, i8}]", "[[1, 2], [3]]", "at x[1]: expected {i8, i8}, found 1 value"),
        ("{i8, i8}", "[1, 2, 3, 4]", "expected {i8, i8}, found 4 values"),
    ];
    for (ty, value, message) in cases {
        folder.echo(ty, value).is_refused(message);
    }
}

#[test]
fn an_args_file_has_one_value_per_parameter() {
    let program = "|a: vec[i32], b: f64| {a, b}";
    let run = |contents: &str, more: &[&str]| {
        Folder::with("a.json", contents)
            .run(program, &[&["--args", "a.json", "--json"], more].concat())
    };
    run("\u{feff}[[1, 2],\r\n 0.5]\r\n", &[]).prints("[[1,2],0.5]");
    run("[[1, 2], 0.5]", &["b=7"]).prints("[[1,2],7.0]");
    run("[[1, 2]]", &[]).is_refused("a.json: has 1 value, but the program has 2 parameters");
    run("[[1, true], 0.5]", &[]).is_refused("a.json: parameter `a` at a[1]: expected i32");
    run("[[1, 2],\n 0.5", &[]).is_refused("line 2");
}

#[test]
fn the_readable_form_abbreviates() {
    let show = |ty: &str, value: &str| {
        Folder::new().run(&format!("|x: {ty}| x"), &[&format!("x={value}")])
    };
    show("{f32, vec[i8], vec[{i8, bool}]}", r#"[0.1, "hi", [[1, true]]]"#)
        .prints(r#"{0.1, "hi", [{1, true}]}"#);
    show("vec[i8]", "[1, 2]").prints("[1, 2]");
    show("vec[i32]", &format!("{:?}", Vec::from_iter(0..100)))
        .prints("[0, 1, 2, 3, 4, ..., 95, 96, 97, 98, 99] (100 elements)");
}
