//! Gives every parameter its value: from `NAME=VALUE` first, then from `--args` or `--table`.
//!
//! Asks each file once for all that it must supply, and reads files side by side.

use std::path::Path;

use rayon::prelude::*;
use spelter::{Data, Type};

use crate::error::{Error, listed, quoted};
use crate::format::Format;
use crate::options::RunOptions;
use crate::read::{self, DecimalMark, Request};

pub type Parameter<'a> = (&'a str, &'a Type);

enum Source<'a> {
    Value(Data<'static>),
    File(&'a Path, Request<'a>),
}

pub fn arguments(
    parameters: &[Parameter],
    options: &RunOptions,
    threads: usize,
) -> Result<Vec<Data<'static>>, Error> {
    read_all(parameters, sources(parameters, options)?, options.common.decimal, threads)
}

/// What `NAME=text` gives.
pub fn argument(
    parameter: Parameter,
    text: &str,
    decimal: Option<DecimalMark>,
) -> Result<Data<'static>, Error> {
    Ok(read_all(&[parameter], vec![parse_value(parameter, text)?], decimal, 1)?.remove(0))
}

fn read_all(
    parameters: &[Parameter],
    sources: Vec<Source>,
    decimal: Option<DecimalMark>,
    threads: usize,
) -> Result<Vec<Data<'static>>, Error> {
    let arguments = fetch(sources, decimal, threads)?;
    for (&(name, ty), argument) in parameters.iter().zip(&arguments) {
        let checked = read::keys::check(ty, argument);
        checked.map_err(|why| Error::Argument(format!("parameter `{name}`: {why}")))?;
    }
    Ok(arguments)
}

fn fetch(
    sources: Vec<Source>,
    decimal: Option<DecimalMark>,
    threads: usize,
) -> Result<Vec<Data<'static>>, Error> {
    let mut files: Vec<(&Path, Vec<Request>)> = Vec::new();
    let mut arguments = Vec::new();
    // For each argument that a file supplies: its position, its file's, and its request's.
    let mut awaited = Vec::new();
    for (position, source) in sources.into_iter().enumerate() {
        match source {
            Source::Value(value) => arguments.push(value),
            Source::File(path, request) => {
                let file = position_or_push(&mut files, (path, Vec::new()), |a, b| a.0 == b.0);
                let request = position_or_push(&mut files[file].1, request, Request::eq);
                awaited.push((position, file, request));
            }
        }
    }
    if awaited.is_empty() {
        return Ok(arguments);
    }

    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(awaited.len())).build();
    let pool = pool.map_err(|error| Error::Argument(format!("cannot start threads: {error}")))?;
    let read = |(path, requests): &(&Path, Vec<Request>)| {
        read::file(path, requests, decimal).map_err(|problem| Error::file(path, problem))
    };
    let values = pool.install(|| read::in_order(files.par_iter().map(read)))?;
    for (position, file, request) in awaited {
        arguments.insert(position, values[file][request].clone());
    }
    Ok(arguments)
}

fn position_or_push<T>(list: &mut Vec<T>, item: T, same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| same(other, &item)).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn sources<'a>(
    parameters: &[Parameter<'a>],
    options: &'a RunOptions,
) -> Result<Vec<Source<'a>>, Error> {
    let named = named_values(parameters, &options.bindings)?;
    let listed = options.args.as_deref().map(|path| {
        read::json::arguments(&read::text(path)?, parameters)
            .map_err(|problem| Error::file(path, problem))
    });
    let mut listed = listed.transpose()?.into_iter().flatten();
    let source = |(&(name, ty), named): (&Parameter<'a>, Option<&'a str>)| match (
        named,
        listed.next(),
        &options.table,
    ) {
        (Some(text), ..) => parse_value((name, ty), text),
        (_, Some(value), _) => Ok(Source::Value(value)),
        (.., Some(table)) => Ok(Source::File(table, Request { column: Some(name), ty })),
        _ => Err(Error::Argument(format!(
            "parameter `{name}` ({ty}) has no value; give {name}=VALUE, --table or --args"
        ))),
    };
    parameters.iter().zip(named).map(source).collect()
}

/// The `VALUE` of each parameter that has a `NAME=VALUE`.
fn named_values<'a>(
    parameters: &[Parameter],
    bindings: &'a [String],
) -> Result<Vec<Option<&'a str>>, Error> {
    let mut values = vec![None; parameters.len()];
    for binding in bindings {
        let Some((name, value)) = binding.split_once('=') else {
            return Err(Error::Argument(format!("expected NAME=VALUE, found {}", quoted(binding))));
        };
        let Some(position) = parameters.iter().position(|parameter| parameter.0 == name) else {
            let known = listed(parameters.iter().map(|parameter| parameter.0));
            let message = format!("the program has no parameter `{name}`; it has {known}");
            return Err(Error::Argument(message));
        };
        if values[position].replace(value).is_some() {
            return Err(Error::Argument(format!("parameter `{name}` is given twice")));
        }
    }
    Ok(values)
}

fn parse_value<'a>((name, ty): Parameter<'a>, text: &'a str) -> Result<Source<'a>, Error> {
    if let Some((path, column)) = file_and_column(text) {
        return Ok(Source::File(path, Request { column, ty }));
    }
    read::json::value(text, (name, ty)).map(Source::Value).map_err(|problem| {
        let hint = if text.starts_with(JSON_OPENERS) || !text.contains(char::is_alphabetic) {
            String::new()
        } else {
            format!("; a value is JSON or a {} file", Format::EXTENSIONS)
        };
        Error::Argument(format!("{problem}{hint}"))
    })
}

const JSON_OPENERS: [char; 3] = ['[', '"', '{'];

/// Splits after the first extension that is known, as both paths and columns may hold colons.
fn file_and_column(text: &str) -> Option<(&Path, Option<&str>)> {
    if text.trim_start().starts_with(JSON_OPENERS) {
        return None;
    }
    text.match_indices(':')
        .map(|(colon, _)| (Path::new(&text[..colon]), Some(&text[colon + 1..])))
        .chain([(Path::new(text), None)])
        .find(|(path, _)| Format::of_input(path).is_some())
}
