//! No mangled program panics: it is refused at a place in its text, or it prints and parses back.

use spelter_ir::{Span, text};

use crate::{parse, report};

const PROGRAMS: &[&str] = &[
    "type p = { i64 , f32 } ; macro sq ( x ) = x * x ; | v : vec [ p ] | sum ( map ( v , | q | sq ( q . $0 ) ) )",
    "| v : vec [ i32 ] | let r = for ( zip ( v , iter ( v , 0L , 4L , 1L ) ) , { appender , merger [ ? , min ] ( 1 ) } ,
        | b , i , x | @ ( predicate : true ) if ( x . $0 < 0 && i > 1L , { merge ( b . $0 , x ) , b . $1 } , b ) ) ;
        { result ( r . $0 ) , result ( r . $1 ) }",
    "| n : i64 | iterate ( { [ ] , n } , | s | { { flatten ( [ s . $0 , \"é\" ] ) , s . $1 - 1L } , s . $1 > 0L } )",
    "macro m ( f , a ) = f ( f ( a ) ) ; | x : f64 | select ( ! true , m ( | y : ? | - sqrt ( y ) , x ) , 1e3 ) : f64",
    "| v : vec [ u8 ] | result ( for ( rangeiter ( 0L , len ( v ) , 2L ) , vecmerger [ ? , + ] ( slice ( v , 0L , 1L ) ) ,
        | b , i , k | merge ( b , { k , u8 ( compare ( v , filter ( v , | x | assert ( x == lookup ( v , i ) ) ) ) ) } ) ) )",
    "| v : vec [ i64 ] | let f = | a , b | a << b ; let d = result ( for ( zip ( v , v ) , dictmerger [ ? , ? , f , 0L ] ,
        | b , i , x | merge ( b , x ) ) ) ; sort ( tovec ( deserialize [ dict [ i64 , i64 ] ] ( serialize ( d ) ) ) . $1 , compare )",
    "| v : vec [ f32 ] | let k = range ( v ) % 8 ; let p = scatter ( zip ( v , k ) , partition ( k ) ) ;
        scan ( @ ( lanes : 4 ) fold_sum ( p . $0 , p . $1 ) , i128 ( 1 ) , | s , x | { s , map ( simditer ( v ) , | y | y * broadcast ( x ) ) } )",
];

#[test]
fn mangled_programs_never_panic() {
    let programs: Vec<Vec<&str>> = PROGRAMS.iter().map(|it| it.split(' ').collect()).collect();
    let odd =
        ["\"", "#", "\n", "\r", "\t", "\0", "é", "\u{feff}", "0x", "$99999999999", "1e", "||"];
    let pieces = [&programs.concat()[..], &odd].concat();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for round in 0..100_000 {
        let mut tokens = programs[round % programs.len()].clone();
        for _ in 0..rng.usize(1..4) {
            let (at, other) = (rng.usize(..tokens.len()), rng.usize(..tokens.len()));
            let piece = pieces[rng.usize(..pieces.len())];
            match rng.u8(..6) {
                0 => tokens.insert(at, piece),
                1 => tokens.swap(at, other),
                2 => tokens.truncate(at + 1),
                3 => drop(tokens.drain(at.min(other) + 1..=at.max(other))),
                _ => tokens[at] = if rng.bool() { piece } else { tokens[other] },
            }
        }
        let source = tokens.join(if rng.u8(..8) == 0 { "" } else { " " });
        match text::parse(&source) {
            Ok(f) => {
                assert_eq!(parse(&f.to_string()).result_type(), f.result_type(), "{source}");
                accepted += 1;
            }
            Err(error) => {
                assert!(matches!(error.span, Span::Text { .. }), "{source}");
                assert!(report(&source, &error).contains("test.weld:"), "{source}");
            }
        }
    }
    assert!(accepted > 1_000, "only {accepted} programs got past the parser");
}
