//! CSV as people save it: the same result as the clean file, or a message with the line.

use crate::folder::{Folder, Outcome};

const PROGRAM: &str = "|id: vec[i32], net_fare: vec[f64]| {id, net_fare}";

fn table(text: impl AsRef<[u8]>) -> Outcome {
    Folder::with("t.csv", text).run(PROGRAM, &["--table", "t.csv", "--json"])
}

fn column(ty: &str, text: impl AsRef<[u8]>) -> Outcome {
    Folder::with("t.csv", text).echo(ty, "t.csv:x")
}

#[test]
fn every_dialect_gives_the_clean_result() {
    let clean = "id,note,net_fare\n1,a,-1.5\n2000,b,1234.25\n";
    let dialects = [
        clean,
        clean.trim_end(),
        &format!("\u{feff}{clean}"),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace('\n', "\n\n"),
        &clean.replace('\n', "\n,,\n  \n"),
        &clean.replace('\n', ",\n"),
        &clean.replace(',', "\t"),
        &clean.replace(',', " | "),
        &clean.replace(',', ";"),
        &clean.replace(',', ";").replace('.', ","),
        &format!("sep=,\n{clean}"),
        &format!("ID\nExported on,1 May,by me\n\n{clean}"),
        " ID ,Note,Net Fare\n1.0,a,\u{2212}15e-1\n2e3,b,+1234.25\n",
        "id,note,net_fare\n1,a,-1.5,\n2000,b,1234.25,\n",
        "\"id\", \"net_fare\"\n\"1\", \"-1.5\"\n\"2,000\", \"1234.25\"\n",
        "id,note,net_fare\n1,\"a,\n\"\"b\"\"\",-1.5\n\"2,000\",id,\"1,234.25\"\n",
        "id,net_fare\n1,\"-1,5\"\n2000,\"1234,25\"\n",
        "id;net_fare\n1;-1,5\n2.000;1.234,25\n",
        "id;net_fare\n1;-1,5\n2 000;1\u{a0}234,25\n",
    ];
    let expected = "[[1,2000],[-1.5,1234.25]]";
    dialects.into_iter().for_each(|text| table(text).prints(expected));
    let utf16 =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    table(utf16).prints(expected);
    table(b"id,caf\xe9,net_fare\n1,\xe9,-1.5\n2000,b,1234.25\n").prints(expected);
}

#[test]
fn what_cannot_be_read_is_placed() {
    let cases = [
        ("", "t.csv: has no header"),
        ("Trips\nid;fare\n1;2,5\n", "t.csv: has no column `net_fare`; it has `id`, `fare`"),
        ("Trips\na;b\n1,5;2,5\n", "has no column `id`; it has `a`, `b`"),
        ("ID,Id,net_fare\n1,2,3\n", "column `id` could be any of `ID`, `Id`"),
        (
            "id,net_fare\r\n1,2\r\n\r\n3,\r\n",
            "line 4 (row 2), column `net_fare`: the field is empty",
        ),
        ("id,n,net_fare\n1,\"\n\",2\nNA,,2\n", "line 4 (row 2), column `id`: `NA` is a null"),
        ("id,net_fare\r1,2\r1.5,2\r", "line 3 (row 2), column `id`: expected i32, found `1.5`"),
        ("id,net_fare\n3000000000,2\n", "`3000000000` is out of range for i32"),
        ("id,net_fare\n1,2\n3,4,5\n", "line 3 has 3 fields, but the header on line 1 has 2"),
        ("id,net_fare,n\n1,2,a\n3,4,5,\n", "line 3 has 4 fields"),
        ("id,net_fare,n\n1,2,a\n3,4", "line 3 has 2 fields"),
        ("id,net_fare,n\n1,2,\"a\n3,4,b\n", "line 2: a quote is never closed"),
        ("id;net_fare\n1;2,5\n3;4.5\n", "line 3 (row 2), column `net_fare`: `4.5` does not fit"),
        ("n,id,net_fare\na,1,2\nb,2,3\nTotal:,3,5\n\n", "line 4 is a total of the rows above it"),
    ];
    for (text, message) in cases {
        table(text).is_refused(message);
    }
}

#[test]
fn a_number_with_two_meanings_is_never_guessed() {
    column("vec[f64]", "x,y\n1.234,1\n").prints("[1.234]");
    column("vec[f64]", "x;y\n1.234;0.5\n").prints("[1.234]");
    column("vec[f64]", "x;y\n1,234;0,5\n").prints("[1.234]");
    column("vec[f64]", "x;y\n1.234;0,5\n").prints("[1234.0]");
    column("vec[f64]", "x;y\n1,234;1\n0,5;1\n").prints("[1.234,0.5]");
    column("vec[f64]", "x,host\n1.234,192.168.100.200\n").prints("[1.234]");
    for text in ["x;y\n1.234;1\n", "x;y\n1,234;1\n", "x\n1,234\n", "x,y\n1.234,\"1,2\"\n"] {
        column("vec[f64]", text).is_refused("line 2 (row 1), column `x`: `1");
        column("vec[i32]", text).is_refused("is ambiguous");
    }
    let folder = Folder::with("t.csv", "x;y\n1.234;1\n");
    let with = |mark| folder.run("|x: vec[f64]| x", &["x=t.csv:x", "--decimal", mark]);
    with("point").prints("[1.234]");
    with("comma").prints("[1234.0]");
}

#[test]
fn a_file_of_one_column_has_no_separator_and_no_empty_rows() {
    column("vec[f64]", "Fares\nx\n1,5\n2\n\n\n").prints("[1.5,2.0]");
    column("vec[vec[i8]]", "x\n,;\n\"\"\n").prints("[[44,59],[]]");
    column("vec[f64]", "x\n").prints("[]");
    column("vec[f64]", "x\n1\n\n2\n").is_refused("line 3 is empty");
    column("vec[f64]", "x\n1\n\"\"\n").is_refused("line 3 (row 2), column `x`: the field is empty");
    column("vec[f64]", "name\nann\nx\n").is_refused("has no column `x`; it has `name`");
}

#[test]
fn fields_are_parsed_as_the_parameter_asks() {
    column("vec[bool]", "x\nTRUE\nfalse\n1\nno\n").prints("[true,false,true,false]");
    column("vec[u64]", "x\n18446744073709551615\n").prints("[18446744073709551615]");
    column("vec[f32]", "x\nnan\n-Infinity\n.5\n").prints(r#"["NaN","-inf",0.5]"#);
    column("vec[vec[i8]]", "y,x\n1, 0\n2,\n").prints("[[32,48],[]]");
    column("vec[vec[i8]]", "y, x\n1, 0\n").prints("[[48]]");
    column("vec[f64]", "n,x\na,1\nb,2\ntotal,7\n").prints("[1.0,2.0,7.0]");
    column("f64", "x\n2.5\n").prints("2.5");
    column("f64", "x\n1\n2\n").is_refused("column `x` has 2 rows, but the parameter is one f64");
    column("vec[vec[f64]]", "x\n1\n").is_refused("but the parameter is vec[vec[f64]]");
    column("vec[vec[i8]]", b"x\n\xe9\n")
        .is_refused("line 2 (row 1), column `x`: the text is not UTF-8");
}

#[test]
fn a_long_file_is_read_past_its_sample() {
    let rows: String = (0..40_000).map(|row| format!("{row};\"a\r\nb\"\r\n")).collect();
    let expected: String = (0..40_000).map(|row| format!("{row}.0,")).collect();
    column("vec[f64]", format!("x;y\r\n{rows}0,5;c\r\n")).prints(&format!("[{expected}0.5]"));
    column("vec[f64]", format!("x;y\r\n{rows}?;c\r\n")).is_refused("line 80002 (row 40001)");
}
