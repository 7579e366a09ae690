//! Derived metrics: the built-in ones, and those of the user's TOML files.

mod expression;

use std::path::PathBuf;
use std::rc::Rc;

use gputape_tape::text;
use toml::de::{DeTable, DeValue};

pub use self::expression::Expression;
use crate::Counter;

/// How many metrics one may lead to, and how deep, when each is replaced by its expression.
const MAX_EXPANSIONS: usize = 1000;
const MAX_DEPTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", text::path(.0), text::cause(.1))]
    Unreadable(PathBuf, std::io::Error),
    #[error("{file}:{line}:{column}: {}", text::escape(.what))]
    Mistake { file: String, line: usize, column: usize, what: String },
}

pub struct Metrics(Vec<Metric>);

struct Metric {
    counter: Counter,
    expression: Expression,
    file: Rc<File>,
    /// Where its expression's text starts.
    offset: usize,
}

struct File {
    name: String,
    text: String,
}

impl File {
    fn mistake(&self, offset: usize, what: impl std::fmt::Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let line = before.matches('\n').count() + 1;
        Error::Mistake { file: self.name.clone(), line, column, what: what.to_string() }
    }
}

impl Metrics {
    /// A later definition replaces an earlier one.
    pub fn load(paths: &[PathBuf]) -> Result<Metrics, Error> {
        let mut metrics = Metrics(Vec::new());
        metrics
            .read(File { name: "built-in".into(), text: include_str!("built_in.toml").into() })?;
        for path in paths {
            let name = text::path(path);
            let text = std::fs::read_to_string(path)
                .map_err(|error| Error::Unreadable(path.clone(), error))?;
            metrics.read(File { name, text: text.trim_start_matches('\u{feff}').into() })?;
        }
        Ok(metrics)
    }

    fn read(&mut self, file: File) -> Result<(), Error> {
        let file = Rc::new(file);
        let table = DeTable::parse(&file.text).map_err(|error| {
            file.mistake(error.span().map_or(0, |it| it.start), error.message())
        })?;
        for (name, value) in table.get_ref() {
            let (at, name) = (name.span().start, &**name.get_ref());
            if !matches!(Expression::parse(name), Ok(Expression::Name(parsed, _)) if parsed == name)
            {
                return Err(file.mistake(at, "a metric's name has letters, digits and `_` only"));
            }
            let fields = match value.get_ref() {
                DeValue::Table(fields) => fields
                    .iter()
                    .map(|(key, it)| (&**key.get_ref(), key.span().start, it))
                    .collect(),
                _ => vec![("expression", at, value)],
            };
            let (mut counter, mut found) = (Counter::new(name, "", ""), None);
            for (key, at, value) in fields {
                let start = value.span().start;
                let words = value.get_ref().as_str();
                let words = words.ok_or_else(|| file.mistake(start, "expected text in quotes"));
                match key {
                    "expression" => found = Some((words?, start)),
                    "unit" => counter.unit = text::escape(words?),
                    "description" => counter.description = text::escape(words?),
                    _ => {
                        return Err(
                            file.mistake(at, "expected `expression`, `unit` or `description`")
                        );
                    }
                }
            }
            let (words, start) = found
                .ok_or_else(|| file.mistake(at, format_args!("{name} has no `expression`")))?;
            let offset = start + file.text[start + 1..].find(words).unwrap_or(0) + 1;
            let expression =
                Expression::parse(words).map_err(|(at, what)| file.mistake(offset + at, what))?;
            if counter.description.is_empty() {
                counter.description = text::escape(words.trim());
            }
            counter.source = "derived".into();
            self.0.retain(|metric| metric.counter.name != name);
            self.0.push(Metric { counter, expression, file: file.clone(), offset });
        }
        Ok(())
    }

    /// The sources' counters that these names and all the metrics stand for.
    pub fn counters_for(&self, names: &[&str]) -> Result<Vec<String>, Error> {
        let mut found = Vec::<String>::new();
        for name in names.iter().copied().chain(self.0.iter().map(|it| &*it.counter.name)) {
            for (name, _) in self.expand(name)?.names() {
                if !found.iter().any(|it| it == name) {
                    found.push(name.into());
                }
            }
        }
        Ok(found)
    }

    /// An expression for a name that has no metrics in it.
    pub fn expand(&self, name: &str) -> Result<Expression, Error> {
        self.replace(&Expression::Name(name.into(), 0), &mut Vec::new(), &mut 0)
    }

    fn replace<'a>(
        &'a self,
        expression: &Expression,
        within: &mut Vec<&'a Metric>,
        count: &mut usize,
    ) -> Result<Expression, Error> {
        let (name, at) = match expression {
            Expression::Name(name, at) => (name, at),
            Expression::Number(_) => return Ok(expression.clone()),
            Expression::Binary(operator, sides) => {
                let [left, right] = sides.each_ref().map(|side| self.replace(side, within, count));
                return Ok(Expression::Binary(*operator, Box::new([left?, right?])));
            }
        };
        let Some(metric) = self.0.iter().find(|it| it.counter.name == *name) else {
            return Ok(expression.clone());
        };
        *count += 1;
        if let Some(outer) = within.last() {
            let mistake =
                |what| Err(outer.file.mistake(outer.offset + at, format_args!("{name} {what}")));
            if within.iter().any(|it| it.counter.name == *name) {
                return mistake("is defined in terms of itself");
            } else if *count > MAX_EXPANSIONS || within.len() > MAX_DEPTH {
                return mistake("leads to too many other metrics");
            }
        }
        within.push(metric);
        let replaced = self.replace(&metric.expression, within, count);
        within.pop();
        replaced
    }

    /// Checks each metric against the sources' counters, and adds it to them.
    pub fn add_to(&self, catalogue: &mut Vec<Counter>) -> Result<(), Error> {
        let mut derived = Vec::new();
        let find = |name: &str| catalogue.iter().find(|counter| counter.name == name);
        for Metric { counter, expression, file, offset } in &self.0 {
            if find(&counter.name).is_some() {
                return Err(
                    file.mistake(*offset, format_args!("{} is already a counter", counter.name))
                );
            }
            for (name, at) in expression.names() {
                if find(name).is_none() && !self.0.iter().any(|it| it.counter.name == name) {
                    let what = format_args!("there is no counter or metric called {name}");
                    return Err(file.mistake(offset + at, what));
                }
            }
            let expanded = self.expand(&counter.name)?;
            let parts: Vec<_> = expanded.names().iter().filter_map(|it| find(it.0)).collect();
            let lack =
                |it: &&Counter| Some(format!("it needs {}: {}", it.name, it.unavailable.as_ref()?));
            derived.push(Counter {
                unavailable: parts.iter().find_map(lack),
                has_run_on_hardware: parts.iter().all(|it| it.has_run_on_hardware),
                ..counter.clone()
            });
        }
        catalogue.append(&mut derived);
        Ok(())
    }
}
