//! `LIKE` against a matcher that tries every way, on strings that lie back to back.

use spelter_table::storage::Vector;
use spelter_table::{DataType, Value};

use super::{call, computed, text};

fn matches(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| matches(&text[skipped..], rest)),
        [first, rest @ ..] => {
            text.first().is_some_and(|it| *first == '_' || it == first) && matches(&text[1..], rest)
        }
    }
}

#[test]
fn random_patterns_agree_with_backtracking() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut word = |letters: &str, most: usize| -> Vec<char> {
        let letters: Vec<char> = letters.chars().collect();
        (0..random.usize(..=most)).map(|_| letters[random.usize(..letters.len())]).collect()
    };
    let rows: Vec<_> = (0..2500).map(|row| (row % 97 > 0).then(|| word("aaabbé本", 9))).collect();
    let value = |row: &Option<Vec<char>>| {
        row.as_ref().map_or(Value::Null, |row| Value::text(&String::from_iter(row)))
    };
    let column = Vector::from_values(DataType::String, &rows.iter().map(value).collect::<Vec<_>>());
    for round in 0..20 {
        let around = if round % 2 == 0 { &['%'][..] } else { &[] };
        let patterns: Vec<_> =
            (0..20).map(|_| [around, &word("aaabbé%%_", 7), around].concat()).collect();
        let results = computed(column.clone(), |x| {
            patterns.iter().map(|it| call("like", [x, &text(&String::from_iter(it))])).collect()
        });
        for (pattern, values) in patterns.iter().zip(results) {
            for (row, value) in rows.iter().zip(values) {
                let expected =
                    row.as_ref().map_or(Value::Null, |row| Value::Bool(matches(row, pattern)));
                assert_eq!(value, expected, "{row:?} LIKE {pattern:?}");
            }
        }
    }
}
