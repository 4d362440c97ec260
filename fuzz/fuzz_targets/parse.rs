//! Any text is refused with a report, or is a program that prints and reads back.

#![no_main]

use spelter::ir::text;

libfuzzer_sys::fuzz_target!(|source: &str| {
    match text::parse(source) {
        Ok(function) => {
            let printed = function.to_string();
            let again = text::parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
            assert_eq!(again.result_type(), function.result_type());
        }
        Err(error) => {
            let report = text::report("input", source, &error.message, error.span, error.related);
            assert!(report.starts_with("error"));
        }
    }
});
