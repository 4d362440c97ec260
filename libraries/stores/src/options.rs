//! Named options, as SQL, Python and the command line give them. One that nothing takes is an error.

use spelter_table::{Error, Result, Value, nearest_name};

use crate::problem::{listed, quoted};

pub struct Options {
    given: Vec<(String, Value)>,
    known: Vec<&'static str>,
}

fn wrong(names: &[&str], expected: &str) -> Error {
    Error::query(format!("the option `{}` takes {expected}", names[0]))
}

/// Each getter takes an option's name, and then its other spellings.
impl Options {
    pub fn new(given: &[(String, Value)]) -> Options {
        let lowered = |(name, value): &(String, Value)| {
            let (name, field) = name.split_at(name.find('.').unwrap_or(name.len()));
            (name.to_lowercase() + field, value.clone())
        };
        let given = given.iter().map(lowered).collect();
        Options { given, known: Vec::new() }
    }

    /// A list is given as the same option several times.
    fn all(&mut self, names: &[&'static str]) -> Vec<Value> {
        self.known.push(names[0]);
        let taken = self.given.extract_if(.., |(name, _)| names.contains(&name.as_str()));
        taken.map(|(_, value)| value).filter(|value| !value.is_null()).collect()
    }

    /// Accepts what other readers have to be told, and this one finds out or has no use for.
    pub fn ignore(&mut self, names: &[&str]) {
        self.given.retain(|(name, _)| !names.contains(&name.as_str()));
    }

    fn one(&mut self, names: &[&'static str]) -> Result<Option<Value>> {
        let mut values = self.all(names);
        if values.len() > 1 { Err(wrong(names, "one value")) } else { Ok(values.pop()) }
    }

    pub fn texts(&mut self, names: &[&'static str]) -> Result<Vec<String>> {
        let text = |value: Value| value.as_text().map(str::to_owned);
        self.all(names).into_iter().map(|it| text(it).ok_or_else(|| wrong(names, "text"))).collect()
    }

    /// A struct is given as an option `name.field` for each field. A list's items have no names.
    pub fn fields(&mut self, names: &[&'static str]) -> Result<Vec<(Option<String>, String)>> {
        let mut fields: Vec<_> = self.texts(names)?.into_iter().map(|it| (None, it)).collect();
        let field = |given: &str| {
            Some(given.split_once('.').filter(|it| names.contains(&it.0))?.1.to_owned())
        };
        for (name, value) in self.given.extract_if(.., |(name, _)| field(name).is_some()) {
            fields.push((
                field(&name),
                value.as_text().ok_or_else(|| wrong(names, "text"))?.to_owned(),
            ));
        }
        Ok(fields)
    }

    /// The names of a struct's fields. It does not take them.
    pub fn names_in(&self, name: &str) -> Vec<String> {
        let pairs = self.given.iter().filter_map(|(given, _)| given.split_once('.'));
        pairs.filter(|pair| pair.0 == name).map(|pair| pair.1.to_owned()).collect()
    }

    pub fn text(&mut self, names: &[&'static str]) -> Result<Option<String>> {
        self.parsed(names, "text", |text| Some(text.to_owned()))
    }

    pub fn parsed<T>(
        &mut self,
        names: &[&'static str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parse = |value: Value| match value {
            Value::Bool(truth) => parse(&truth.to_string()),
            Value::Integer(integer) => parse(&integer.to_string()),
            other => parse(other.as_text()?),
        };
        self.one(names)?.map(|value| parse(value).ok_or_else(|| wrong(names, expected))).transpose()
    }

    pub fn flag(&mut self, names: &[&'static str]) -> Result<Option<bool>> {
        self.parsed(names, "true or false", |text| match text.to_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn count(&mut self, names: &[&'static str]) -> Result<Option<usize>> {
        self.parsed(names, "a whole number, 0 or more", |text| text.parse().ok())
    }

    /// The inner `None` is an empty text, which stands for no such character.
    pub fn symbol(&mut self, names: &[&'static str]) -> Result<Option<Option<u8>>> {
        self.parsed(names, "one ASCII character", |text| match text.as_bytes() {
            [] => Some(None),
            b"\\t" => Some(Some(b'\t')),
            &[symbol] => (!matches!(symbol, 0 | b'\n' | b'\r')).then_some(Some(symbol)),
            _ => None,
        })
    }

    pub fn finish(self, purpose: impl std::fmt::Display) -> Result<()> {
        let Some((name, _)) = self.given.first() else { return Ok(()) };
        let hint = match nearest_name(name, self.known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("it has {}", listed(self.known.iter())),
        };
        Err(Error::query(format!("{purpose} has no option {}; {hint}", quoted(name))))
    }
}
