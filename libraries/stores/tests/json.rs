//! JSON objects as rows, however they are laid out.

use spelter_table::Value;

use crate::{Folder, assert_mentions, rows};

fn read(text: impl AsRef<[u8]>) -> String {
    Folder::with("t.json", text).read("t.json", &[])
}

#[test]
fn every_layout_gives_the_same_table() {
    let layouts = [
        "{\"a\":1,\"b\":\"é\"}\n{\"a\":2.5,\"b\":null}\n",
        "\u{feff}{\"a\":1,\"b\":\"\\u00e9\"}\r\n\r\n{\"a\":25e-1}",
        "{\"a\":\"1\",\"b\":\"é\"} {\"b\":null,\"a\":2.5}",
        " [\n {\n  \"a\": 1,\n  \"b\": \"é\"\n },\n {\"a\": 2.5}\n]\n",
    ];
    for text in layouts {
        assert_eq!(read(text), "a DOUBLE: 1.0|2.5; b VARCHAR: é|NULL", "{text:?}");
    }
}

#[test]
fn strings_stay_strings_unless_they_are_dates() {
    let text = r#"{"n":"12","t":"true","d":"31/01/2024","e":"","m":1,"x":{"k":[1]}}
        {"n":"13","t":"false","d":"","e":"","m":"one","late":true}"#;
    let expected = "n VARCHAR: 12|13; t VARCHAR: true|false; d DATE: 2024-01-31|NULL; e VARCHAR: |; \
        m VARCHAR: 1|one; x VARCHAR: {\"k\":[1]}|NULL; late BOOLEAN: NULL|true";
    assert_eq!(read(text), expected);
}

#[test]
fn the_numbers_that_python_adds_are_read() {
    let text = r#"{"x": NaN, "s": "\"NaN", "l": [NaN]} {"x": -Infinity} {"x": 1}"#;
    assert_eq!(
        read(text),
        "x DOUBLE: nan|-inf|1.0; s VARCHAR: \"NaN|NULL|NULL; l VARCHAR: [NaN]|NULL|NULL"
    );
}

#[test]
fn what_cannot_be_read_is_placed() {
    let deep = format!("{{\"a\":{}}}", "[".repeat(100_000));
    let cases = [
        ("", "t.json: has no object with a key"),
        ("{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", "t.json: line 2: invalid JSON: expected `,` or `}`"),
        ("{\"a\":1}\n{\"a\":", "line 2: invalid JSON: EOF"),
        ("[{\"a\":1},\n{\n\"a\": 1,}]", "line 3: invalid JSON: trailing comma"),
        ("[{\"a\":1},{\"a\":2}", "its array is never closed"),
        ("{\"a\":1}\n[1]\n", "line 2: expected a JSON object, found `[1]`"),
        ("{\"a\":1,\"a\":2}", "line 1: the key `a` comes twice"),
        ("{\"a\":\"\\ud800\"}", "column `a`: a \\u escape is no character"),
        (&deep, "line 1: invalid JSON"),
    ];
    for (text, message) in cases {
        assert_mentions(&read(text), message);
    }
}

#[test]
fn braces_in_strings_cross_the_cuts() {
    let note = |id: i128| "},{\"id\":\\".repeat(id as usize % 300);
    let object = |id| format!("{{\n\"id\":{id},\"in\":{{}},\n\"note\":{:?}}}", note(id));
    let folder = Folder::with(
        "t.json",
        format!("[{}]", (0..4000).map(object).collect::<Vec<_>>().join(",")),
    );
    let row = |id| vec![Value::Integer(id), Value::text("{}"), Value::text(&note(id))];
    assert!(
        rows(&folder.open("t.json", &[]).unwrap()).unwrap()
            == (0..4000).map(row).collect::<Vec<_>>()
    );
}
