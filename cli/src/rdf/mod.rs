//! RDF files: `spelter sparql` and `spelter run SCRIPT.syrql`.

mod answers;

use std::io;
use std::path::Path;
use std::time::Instant;

use spelter::Settings;
use spelter_rdf::{
    Answer, Graph, Loader, Options, Pair, Reading, file_iri, format_named, format_of, run_script,
};
use spelter_stores::parts::as_text;
use spelter_table::Table;

use crate::error::Error;
use crate::options::{RunOptions, SparqlOptions};
use crate::sql::{Results, measure, split};
use crate::terminal::Screen;
use crate::{interrupt, read, setup};

pub fn command(options: &SparqlOptions) -> Result<(), Error> {
    let path = Path::new(&options.query);
    let is_file = options.query != "-" && (path.is_file() || !options.query.contains('{'));
    let text = match options.query.as_str() {
        _ if is_file => read::text(path)?,
        "-" => io::read_to_string(as_text(io::stdin(), None))
            .map_err(|it| Error::file(Path::new("stdin"), it))?,
        text => text.to_owned(),
    };
    let own = file_iri(if is_file { path } else { Path::new("query") })?;
    let given = Options { base: options.base.clone().or(Some(own)), ..Options::default() };
    let placed = |error| if is_file { Error::in_script(path, error) } else { error };
    stoppably(setup::engine(&options.common)?, |screen, settings| {
        // A slip in the query should not have to wait for the data.
        spelter_rdf::check_syntax(&*text, &given).map_err(|error| placed(error.into()))?;
        let graph = load(options, settings)?;
        answer(&graph, &text, &given, options, screen, settings).map_err(placed)
    })
}

fn answer(
    graph: &Graph,
    text: &str,
    given: &Options,
    options: &SparqlOptions,
    screen: &Screen,
    settings: &Settings,
) -> Result<(), Error> {
    let (start, timing) = (Instant::now(), options.timing);
    let answer = graph.query(text, given, settings)?;
    if timing.explain && !timing.stats {
        screen.tell(answer.table(settings)?.explain()?.trim_end());
    }
    answers::deliver(&answer, options, screen, settings)?;
    let again = || graph.query(text, given, settings)?.table(settings);
    measure(again, timing, start, screen, settings)
}

fn load(options: &SparqlOptions, settings: &Settings) -> Result<Graph, Error> {
    let format = options.data_format.as_deref().map(format_named).transpose()?;
    let how = Reading { format, base: None, graph: None, is_lenient: options.lenient };
    let mut loader = Loader::new(settings);
    options.data.iter().try_for_each(|path| loader.file(path, &how))?;
    for named in &options.named {
        let (name, path) = match named.rsplit_once('=').filter(|_| !Path::new(named).exists()) {
            Some((name, path)) => (name.trim_matches(['<', '>']).to_owned(), path),
            None => (file_iri(Path::new(named))?, named.as_str()),
        };
        loader.file(Path::new(path), &Reading { graph: Some(name), ..how.clone() })?;
    }
    let graph = loader.finish()?;
    Ok(if options.merge { graph.merged(settings)? } else { graph })
}

pub fn script(options: &RunOptions) -> Result<(), Error> {
    options.refuse_weld_inputs("a script reads its own files, and takes NAME=FILE for $NAME")?;
    let (text, results) =
        (read::text(&options.program)?, Results::new(&options.results, options.json)?);
    let given = Options { base: Some(file_iri(&options.program)?), ..Options::default() };
    let is_plain = options.results.format.is_none() && !options.json;
    stoppably(setup::engine(&options.common)?, |screen, settings| {
        let inputs = options.bindings.iter().map(|binding| input(binding, settings));
        let (inputs, start) = (inputs.collect::<Result<_, _>>()?, Instant::now());
        let deliver = |pair: &Pair| {
            if options.timing.explain && !options.timing.stats {
                screen.tell(pair.explain()?.trim_end());
            }
            match (&options.output, pair.answer(settings)?) {
                (Some(path), _) if format_of(path).is_ok() => Ok(pair.write(path, settings)?),
                (Some(path), answer) => results.save(&answer.table(settings)?, path, settings),
                (None, Answer::Graph(graph)) if is_plain => {
                    answers::print_graph(&graph, screen, settings)
                }
                (None, answer) => results.print(&answer.table(settings)?, screen, settings),
            }
        };
        let (mut last, mut failure) = (None, None);
        let outcome = run_script(&text, inputs, &given, settings, &mut |pair| {
            let pair = last.insert(pair);
            failure = options.output.is_none().then(|| deliver(pair).err()).flatten();
            failure.as_ref().map_or(Ok(()), |_| Err(spelter_table::Error::data("stopped")))
        });
        outcome.map_err(|it| Error::in_script(&options.program, failure.unwrap_or(it.into())))?;
        if options.output.is_some() {
            let none = || Error::Argument("no statement has a result for -o".to_owned());
            deliver(last.as_ref().ok_or_else(none)?)?;
        }
        last.map_or(Ok(()), |pair| {
            let again = || pair.answer(settings)?.table(settings);
            measure(again, options.timing, start, screen, settings)
        })
    })
}

/// A graph if the file is named as RDF, and else a table.
fn input(binding: &str, settings: &Settings) -> Result<(String, Pair), Error> {
    let (name, file) = split(binding)?;
    let pair = if format_of(Path::new(file)).is_ok() {
        Graph::read(file, settings)?.into()
    } else {
        let source = spelter_stores::open_with(None, &[file.to_owned()], &[], settings)?;
        Pair::of_table(&Table::from_source(source), &[])?
    };
    Ok((name.to_owned(), pair))
}

fn stoppably(
    mut settings: Settings,
    work: impl FnOnce(&Screen, &Settings) -> Result<(), Error>,
) -> Result<(), Error> {
    interrupt::catch(true)?;
    interrupt::cancellable(|cancel| {
        settings.cancel = cancel;
        Screen::during(|screen| work(screen, &settings))
    })
}
