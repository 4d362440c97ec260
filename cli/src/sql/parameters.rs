//! `NAME=VALUE` as the parameters of SQL. A value never becomes part of the query's text.

use serde_json::value::RawValue;
use spelter_sql::{Parameter, Parameters};
use spelter_table::{DataType, Value, functions};

use crate::error::{Error, quoted};

pub fn split(binding: &str) -> Result<(&str, &str), Error> {
    let wrong = || Error::Argument(format!("expected NAME=VALUE, found {}", quoted(binding)));
    binding.split_once('=').ok_or_else(wrong)
}

pub fn parse(bindings: &[String]) -> Result<Parameters, Error> {
    let (mut parameters, mut numbered) = (Parameters::default(), Vec::new());
    for binding in bindings {
        let (name, text) = split(binding)?;
        match name.parse::<usize>() {
            Ok(number) => numbered.push((number, value(text))),
            Err(_) if parameters.named.iter().any(|it| it.0.eq_ignore_ascii_case(name)) => {
                return Err(Error::Argument(format!("parameter {} is given twice", quoted(name))));
            }
            Err(_) => parameters.named.push((name.to_owned(), value(text))),
        }
    }
    numbered.sort_by_key(|(number, _)| *number);
    if !numbered.iter().map(|(number, _)| *number).eq(1..=numbered.len()) {
        return Err(Error::Argument(
            "numbered parameters are 1, 2 and so on, once each".to_owned(),
        ));
    }
    parameters.positional = numbered.into_iter().map(|(_, value)| value).collect();
    Ok(parameters)
}

/// JSON, or else the text itself.
fn value(text: &str) -> Parameter {
    match serde_json::from_str::<Vec<&RawValue>>(text) {
        Ok(items) => Parameter::List(items.iter().map(|item| scalar(item.get())).collect()),
        Err(_) => scalar(text),
    }
}

fn scalar(text: &str) -> Parameter {
    // It is typed from its own digits, so that a decimal stays exact.
    let number = || {
        serde_json::from_str::<serde_json::Number>(text).ok().filter(|_| text.trim() == text)?;
        let size = functions::number(text.trim_start_matches('-')).ok()?;
        let term =
            if text.starts_with('-') { functions::call("-", vec![size]).ok()? } else { size };
        Some(Parameter::Value(term.as_literal()?.clone(), term.ty().clone()))
    };
    match text {
        "null" => Parameter::Value(Value::Null, DataType::Null),
        "true" | "false" => (text == "true").into(),
        _ => number().unwrap_or_else(|| {
            serde_json::from_str::<String>(text).as_deref().unwrap_or(text).into()
        }),
    }
}
