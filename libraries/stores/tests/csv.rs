//! CSV as people save it: the same table as the clean file, or a message that names the cause.

use spelter_table::Value;

use crate::{Folder, Options, assert_mentions, rows};

fn read(text: impl AsRef<[u8]>, options: Options) -> String {
    Folder::with("t.csv", text).read("t.csv", options)
}

/// The type and values of a column with these cells, which are split at `|`.
fn column(cells: &str, options: Options) -> String {
    let rows: String = cells.split('|').map(|cell| format!("r\t{cell}\n")).collect();
    let shown = read(format!("k\tx\n{rows}"), options);
    shown.split_once("; x ").map_or(shown.clone(), |(_, column)| column.to_owned())
}

#[test]
fn every_dialect_gives_the_clean_table() {
    let clean = "id,note,fare\n1,a,-1.5\n2000,b,1234.25\n";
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
        &clean.replace(',', ", "),
        &clean.replace(',', ";").replace('.', ","),
        &format!("sep=,\n{clean}"),
        &format!("# by me\n# a, b, c, d\n{clean}"),
        &clean.replace("2000", "id,note,fare\n2000"),
        &format!("Fares,,\n,,\n{clean}"),
        &format!("Report,Fares\nDate,2024-05-01\n{clean}"),
        &format!("Fares\nExported on,1 May,by me\n\n{clean}"),
        "id,note,fare\n1,a,(1.5),\n2000,b,+1234.25,\n",
        "\"id\", \"note\",\"fare\"\n\"1\", \"a\",\"1.5-\"\n\"2,000\", \"b\",\"1,234.25\"\n",
        "Fares, May\nid;note;fare\n1;a;\u{2212}1,5\n2.000;b;1.234,25\n",
        "id;note;fare\n1;a;-15e-1\n2 000;b;1\u{a0}234,25\n",
    ];
    let expected = "id BIGINT: 1|2000; note VARCHAR: a|b; fare DOUBLE: -1.5|1234.25";
    for text in dialects {
        assert_eq!(read(text, &[]), expected, "{text:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read(utf16, &[]), expected);
    assert_eq!(read(b"a,b\n\xe9,1\n", &[("encoding", "latin1")]), "a VARCHAR: é; b BIGINT: 1");
}

#[test]
fn a_header_is_told_from_data() {
    let cases = [
        ("1,2\n3,4\n", "column0 BIGINT: 1|3; column1 BIGINT: 2|4"),
        ("ann,\nbob,2\n", "column0 VARCHAR: ann|bob; column1 BIGINT: NULL|2"),
        (",0,1\n0,5,6\n", "column0 BIGINT: 0; 0 BIGINT: 5; 1 BIGINT: 6"),
        ("0,1\n0.5,1.5\n", "0 DOUBLE: 0.5; 1 DOUBLE: 1.5"),
        ("0,1\n2,3\n", "column0 BIGINT: 0|2"),
        ("k,2024-01-01,2024-01-02\nx,1,2\n", "k VARCHAR: x; 2024-01-01 BIGINT: 1"),
        ("sep=;\na,x;b\n1,5;2\n", "a,x DOUBLE: 1.5; b BIGINT: 2"),
        ("k\ta,b\n\"x\"\ty\n", "k VARCHAR: x; a,b VARCHAR: y"),
        ("Full name\nAnn\nLee, Bo\n", "Full name VARCHAR: Ann|Lee, Bo"),
        ("#,name\n1,ann\n", "# BIGINT: 1; name VARCHAR: ann"),
        ("a,b\na,b\n", "a VARCHAR: a; b VARCHAR: b"),
        ("a,b\nx,y\n", "a VARCHAR: x; b VARCHAR: y"),
        ("a,b\n", "a VARCHAR: ; b VARCHAR: "),
        (",a,A\n0,x,y\n", "column0 BIGINT: 0; a VARCHAR: x; A_1 VARCHAR: y"),
        ("Exports\nland,2020,2021\nno,5,6\n", "land VARCHAR: no; 2020 BIGINT: 5; 2021 BIGINT: 6"),
        ("name,v\n\nann,abc\nbob,5\n", "name VARCHAR: ann|bob; v VARCHAR: abc|5"),
        ("name;tags\nann;a,b,c\nbob;d,e,f\n", "name VARCHAR: ann|bob; tags VARCHAR: a,b,c|d,e,f"),
        ("x\n1,5\n\n2\n", "x DOUBLE: 1.5|NULL|2.0"),
        ("tags\na|b\nc|d\ne\n", "tags VARCHAR: a|b|c|d|e"),
        ("x\nab\n5\n", "x VARCHAR: ab|5"),
        ("Net fares\n\nx\n1\n", "x BIGINT: 1"),
        ("a,b\nx,y\n1,2\n3,4\n", "line 2: it looks like units"),
    ];
    for (text, expected) in cases {
        assert_mentions(&read(text, &[]), expected);
    }
    let options = [("skip", "1"), ("header", "false"), ("names", "p"), ("skip_footer", "1")];
    assert_eq!(read("a,b\nx,y\nEnd\n\n", &options), "p VARCHAR: x; column1 VARCHAR: y");
    assert_eq!(read("a,b\nkg,m\n1,2\n", &[("header_rows", "2")]), "a BIGINT: 1; b BIGINT: 2");
}

#[test]
fn a_type_loses_nothing_of_any_cell() {
    let cases = [
        ("TRUE|false|NULL", "BOOLEAN: true|false|NULL"),
        ("1|n/a| 2 |\"\"", "BIGINT: 1|NULL|2|NULL"),
        ("NA|\"\"||x", "VARCHAR: NA||NULL|x"),
        ("10001|01234", "VARCHAR: 10001|01234"),
        ("+4712345678|+1", "VARCHAR: +4712345678|+1"),
        ("Monday, January 15, 2024|2nd Feb 2024", "DATE: 2024-01-15|2024-02-02"),
        ("Mon, 15 Jan 2024 10:00:00 GMT", "TIMESTAMP(UTC): 2024-01-15 10:00:00+00"),
        (
            "0.1234567890123456789012|-123456.7890123456789",
            "DOUBLE: 0.12345678901234568|-123456.78901234567",
        ),
        (
            "999999999999999999|-99999999999999999.25",
            "DECIMAL(38,2): 999999999999999999.00|-99999999999999999.25",
        ),
        ("1.234|2.345|1.234.567", "VARCHAR: 1.234|2.345|1.234.567"),
        ("1.234|2.345|0,5|3.456", "DOUBLE: 1234.0|2345.0|0.5|3456.0"),
        ("1,234|2,345|0,123", "DOUBLE: 1.234|2.345|0.123"),
        ("1|x2", "VARCHAR: 1|x2"),
        ("(1)|(2)", "VARCHAR: (1)|(2)"),
        ("1|12e345", "VARCHAR: 1|12e345"),
        ("1.5|2,5", "VARCHAR: 1.5|2,5"),
        ("192.168.100.200", "VARCHAR: 192.168.100.200"),
        ("1.2.10|1.3.11", "VARCHAR: 1.2.10|1.3.11"),
        ("-9223372036854775808|1", "BIGINT: -9223372036854775808|1"),
        ("18446744073709551617|1", "HUGEINT: 18446744073709551617|1"),
        ("9007199254740993|0.5", "DECIMAL(38,1): 9007199254740993.0|0.5"),
        ("0.1|-inf|NaN|1e-3|.5|-0.0", "DOUBLE: 0.1|-inf|nan|0.001|0.5|-0.0"),
        ("1.234|2.345", "DOUBLE: 1.234|2.345"),
        ("1,234|1,234,567", "BIGINT: 1234|1234567"),
        ("0,5|1,234", "DOUBLE: 0.5|1.234"),
        ("31/01/2024|1/2/24", "DATE: 2024-01-31|2024-02-01"),
        ("1/31/2024|01/02/2024", "DATE: 2024-01-31|2024-01-02"),
        (
            "01.02.2024|2024/3/4|5 Jun 2024|July 6, 2024",
            "DATE: 2024-02-01|2024-03-04|2024-06-05|2024-07-06",
        ),
        ("31/01/2024|1/31/2024", "VARCHAR: 31/01/2024|1/31/2024"),
        ("2024-02-30", "VARCHAR: 2024-02-30"),
        ("2024-01-02|1/31/2024 12:05 AM", "TIMESTAMP: 2024-01-02 00:00:00|2024-01-31 00:05:00"),
        ("2024-01-02T03:04:05+01:00", "TIMESTAMP(UTC): 2024-01-02 02:04:05+00"),
        ("2024-01-02 03:04:05.123456789", "TIMESTAMP_NS: 2024-01-02 03:04:05.123456789"),
        ("2024-01-02 03:04Z|2024-01-02 03:04", "VARCHAR: 2024-01-02 03:04Z|2024-01-02 03:04"),
        ("1:05 pm|23:59:59.5", "TIME: 13:05:00|23:59:59.5"),
        ("5\" disk|\"a\"\"b\"", "VARCHAR: 5\" disk|a\"b"),
        ("\"a\\\"b\"|\"c\\\\\"", "VARCHAR: a\"b|c\\"),
        ("\"Hi\" she said|x", "VARCHAR: \"Hi\" she said|x"),
    ];
    for (cells, expected) in cases {
        assert_eq!(column(cells, &[]), expected);
    }
}

#[test]
fn what_has_two_meanings_needs_an_option() {
    assert_mentions(&column("01/02/2024", &[]), "column `x`: `01/02/2024` is ambiguous");
    assert_eq!(column("01/02/2024", &[("day_first", "true")]), "DATE: 2024-02-01");
    assert_eq!(column("01/02/2024", &[("dateformat", "%m/%d/%Y")]), "DATE: 2024-01-02");
    assert_mentions(&read("a,b\n01/02/2024,13/02/2024\n", &[]), "a DATE: 2024-02-01");
    assert_mentions(
        &column("1,234", &[]),
        "may mark decimals or thousands; give decimal_separator",
    );
    assert_eq!(column("1,234", &[("decimal_separator", ",")]), "DOUBLE: 1.234");
    assert_eq!(column("1,234", &[("decimal_separator", ".")]), "BIGINT: 1234");
    assert_eq!(read("a;b\n1.234;0,5\n", &[]), "a BIGINT: 1234; b DOUBLE: 0.5");
}

#[test]
fn a_declared_type_is_exact_or_refused() {
    let typed = |cells, ty| column(cells, &[("types.X", ty)]);
    assert_eq!(
        typed("007|1.0|2e1|-", "TINYINT"),
        "t.csv: line 5, column `x`: `-` does not fit TINYINT"
    );
    assert_eq!(typed("007|1.0|2e1", "TINYINT"), "TINYINT: 7|1|20");
    assert_eq!(typed("1.5|2|0.250", "DECIMAL(4,2)"), "DECIMAL(4,2): 1.50|2.00|0.25");
    assert_eq!(typed("1|2", "VARCHAR"), "VARCHAR: 1|2");
    assert_eq!(column("1|-999", &[("nullstr", "-999")]), "BIGINT: 1|NULL");
    for (cell, ty) in [
        ("128", "TINYINT"),
        ("1.5", "INT"),
        ("0.125", "DECIMAL(4,2)"),
        ("2024-01-02 03:04", "DATE"),
    ] {
        assert_mentions(&typed(cell, ty), &format!("`{cell}` does not fit"));
    }
    assert_mentions(&column("1", &[("types.y", "INT")]), "has no column `y`");
    assert_mentions(&column("1", &[("heder", "true")]), "did you mean `header`?");
}

#[test]
fn what_cannot_be_read_is_placed() {
    let cases: [(&[u8], _); 11] = [
        (b"", "t.csv: has no header and no rows"),
        (
            b"a,b\r\n1,2\r\n\r\n3,4,5\r\n",
            "t.csv: line 4 has 3 fields, but the header on line 1 has 2",
        ),
        (b"a,b\n1\n2\n", "line 2 has 1 field"),
        (b"a,b\n1,2,3\n4,5,6\n", "line 2 has 3 fields"),
        (b"a,b\n1,\"x\n\"\n2,\"y\n3,z\n", "line 4: a quote is never closed"),
        (b"a,b\n1,\"x\"y\n", "line 2: a quoted field goes on after its closing quote"),
        (b"a,b\n1,x\n2,\xe9\n", "line 3: the text is not UTF-8; give its encoding"),
        (b"a;gr\xf6\n1;2\n", "line 1: the text is not UTF-8"),
        (b"a;b\nx;1\ny;2\nSumme;3\n", "line 4 is a total"),
        (
            b"a,b\n1,2\n,\nSource: ONS,\nNo warranty\n",
            "line 4 looks like a note below the table; give skip_footer=2",
        ),
        (b"a,b\nx,1\ny,2\nTotal,3\n", "line 4 is a total of the rows above it"),
    ];
    for (text, message) in cases {
        assert_mentions(&read(text, &[]), message);
    }
    assert_eq!(read("a,b\n1\n", &[("null_padding", "true")]), "a BIGINT: 1; b VARCHAR: NULL");
}

#[test]
fn lines_are_left_out_on_request() {
    let commented = "# \"\r\na,b\r\n1,\"x\n# y\"\r\n#,\"\r\n2,#z\r\n# end";
    assert_eq!(read(commented, &[("comment", "#")]), "a BIGINT: 1|2; b VARCHAR: x\n# y|#z");
    let options = [("ignore_errors", "true"), ("types.a", "INT")];
    assert_eq!(read("a,b\n1,2\n3,4,5\nx,6\n", &options), "a INTEGER: 1|NULL; b BIGINT: 2|6");
    let options = [("normalize_names", "true"), ("thousands", ",")];
    assert_eq!(
        read("Net Fare ($),b\n\"1,234\",2\n", &options),
        "net_fare BIGINT: 1234; b BIGINT: 2"
    );
}

#[test]
fn quoted_lines_that_look_like_rows_cross_the_cuts() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut text, mut expected) = ("id,size,note\r\n".to_owned(), Vec::new());
    for id in 0..3000 {
        let lines = if id == 700 { 300_000 } else { random.usize(..100) };
        let note = format!("{id},5\" disk,\"fake\"\r\n").repeat(lines) + "end";
        text += &format!("{id},5\" disk, \"{}\"\r\n", note.replace('"', "\"\""));
        expected.push(vec![Value::Integer(id), Value::text("5\" disk"), Value::text(&note)]);
    }
    let folder = Folder::with("t.csv", &text);
    assert!(rows(&folder.open("t.csv", &[]).unwrap()).unwrap() == expected);
    let line = text.matches('\n').count() + 1;
    assert_mentions(&read(text + "1,2\n", &[]), &format!("line {line} has 2 fields"));
}

#[test]
fn a_value_beyond_the_sample_is_never_changed() {
    let filler = format!("1,{}\n", "x".repeat(997)).repeat(17_300);
    let folder =
        Folder::with("t.csv", format!("n,pad\n{filler}2.5,y\n{filler}{}", &filler[..500_000]));
    let misfit = "line 17302, column `n`: `2.5` does not fit BIGINT, which was inferred";
    assert_mentions(&folder.read("t.csv", &[]), misfit);
    let all = rows(&folder.open("t.csv", &[("sample_size", "-1")]).unwrap()).unwrap();
    assert_eq!((all.len(), &all[17_300][0]), (35_101, &Value::Float(2.5)));
}

#[test]
fn names_with_commas_are_not_taken_for_a_table_below_a_title() {
    let text = "Full name\nLee, Bo\nWu, Li\n";
    assert_mentions(&read(text, &[]), "line 2: it may be a header below a title");
    let with = |separator| read(text, &[("delim", separator)]);
    assert_eq!(with(""), "Full name VARCHAR: Lee, Bo|Wu, Li");
    assert_eq!(with(","), "Lee VARCHAR: Wu; Bo VARCHAR: Li");
}
