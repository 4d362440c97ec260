//! `spelter sparql` and SYRql scripts: formats, files and exit codes.

use crate::folder::{Folder, Outcome};

const NAMES: &str = "SELECT ?name { :austen :name ?name }";
const COPY: &str = "CONSTRUCT WHERE { :austen :name ?name }";
const TRIPLE: &str = r#"<http://example.org/austen> <http://example.org/name> "Jane Austen" ."#;

fn library() -> Folder {
    let folder = Folder::with("l.ttl", include_str!("../../examples/library.ttl"));
    folder.write("q.rq", include_str!("../../examples/library.rq"));
    folder.write("s.syrql", include_str!("../../examples/library.syrql"));
    folder
}

fn sparql(folder: &Folder, query: &str, arguments: &[&str]) -> Outcome {
    Outcome::of(&mut folder.spelter(&[&["sparql", query, "--data", "l.ttl"], arguments].concat()))
}

#[test]
fn an_answer_is_printed_in_each_format() {
    let folder = library();
    sparql(&folder, "q.rq", &["--format", "csv"])
        .prints("name,total\r\nJane Austen,723\r\nVoltaire,129");
    sparql(&folder, NAMES, &["--format", "tsv"]).prints("?name\n\"Jane Austen\"");
    sparql(&folder, NAMES, &["--format", "json"]).prints(concat!(
        r#"{"head":{"vars":["name"]},"results":{"bindings":"#,
        r#"[{"name":{"type":"literal","value":"Jane Austen"}}]}}"#
    ));
    assert!(sparql(&folder, NAMES, &["--format", "xml"]).stdout.contains("<literal>Jane Austen<"));
    assert!(sparql(&folder, "q.rq", &[]).stdout.contains("723"));
    sparql(&folder, "ASK { :emma :pages 1 }", &[]).prints("false");
    sparql(&folder, COPY, &[]).prints(TRIPLE);
}

#[test]
fn a_saved_answer_reads_back() {
    let folder = library();
    for name in ["o.ttl", "o.nt.gz", "o.rdf", "o.trig", "o.NQ"] {
        sparql(&folder, COPY, &["-o", name]).prints("");
        let all = ["sparql", "CONSTRUCT WHERE { ?s ?p ?o }", "--data", name];
        Outcome::of(&mut folder.spelter(&all)).prints(TRIPLE);
    }
    for name in ["o.parquet", "o.csv"] {
        sparql(&folder, "q.rq", &["-o", name]).prints("");
        let sum = format!("SELECT sum(total) AS n FROM '{name}'");
        Outcome::of(&mut folder.spelter(&["sql", &sum, "--format", "csv"])).prints("n\n852");
    }
}

#[test]
fn files_become_named_graphs() {
    let folder = library();
    folder.write("n.nt", "<urn:a> <urn:b> <urn:c> .");
    let graphs = "SELECT ?g { GRAPH ?g { ?s ?p ?o } }";
    sparql(&folder, graphs, &["--named", "urn:g=n.nt", "--format", "tsv"]).prints("?g\n<urn:g>");
    sparql(&folder, "ASK FROM <n.nt> { <urn:a> ?p ?o }", &["--named", "n.nt"]).prints("true");
    sparql(&folder, "ASK { <urn:a> ?p ?o }", &["--named", "n.nt"]).prints("false");
    sparql(&folder, "ASK { <urn:a> ?p ?o }", &["--named", "n.nt", "--merge"]).prints("true");
    sparql(&folder, "ASK FROM <n.nt> {}", &[]).is_refused("never fetches");
}

#[test]
fn a_slip_is_placed_and_nothing_is_written() {
    let folder = library();
    folder.write("bad.rq", "SELECT *\nWHERE { ?s ?p }");
    folder.write("bad.nt", "<urn:a> <urn:b> <urn:c> .\n<urn:a> b <urn:c> .");
    sparql(&folder, "bad.rq", &["-o", "o.csv"]).is_refused("bad.rq:2:15");
    sparql(&folder, NAMES, &["--data", "bad.nt"]).is_refused("bad.nt: line 2, column 9");
    sparql(&folder, NAMES, &["-o", "o.ttl"]).is_refused("only CONSTRUCT and DESCRIBE");
    sparql(&folder, "none.rq", &[]).is_refused("none.rq");
    assert_eq!(folder.file_names(), ["bad.nt", "bad.rq", "l.ttl", "q.rq", "s.syrql"]);
}

#[test]
fn a_script_takes_files_and_is_named_in_errors() {
    let folder = library();
    let run =
        |arguments: &[&str]| Outcome::of(&mut folder.spelter(&[&["run"], arguments].concat()));
    run(&["s.syrql", "library=l.ttl", "--format", "csv"])
        .prints("name,about\nJane Austen,18.0\nHenry David Thoreau,9.0");
    run(&["s.syrql"]).is_refused("s.syrql:5:10");
    folder.write("t.csv", "name;born\nJane Austen;1775\n");
    let script = "read 'l.ttl' -> match { ?who :name ?name } -> join $t";
    folder.write("j.syrql", script);
    run(&["j.syrql", "t=t.csv", "-o", "o.nt"]).prints("");
    assert_eq!(folder.read("o.nt"), format!("{TRIPLE}\n").as_bytes());
}
