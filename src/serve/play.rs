//! What the playground offers, and its answer to each edit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use crate::cat::{self, BUNDLED, Model};
use crate::check::{Settings, Subject};
use crate::decide::Search;
use crate::encode::Shortcut;
use crate::events::Layout;
use crate::explain::{self, Explanation, Request};
use crate::litmus;
use crate::report::{page, story};
use crate::source::{InputError, Source};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/litmus");

/// The texts of the bundled tests and models, by name.
#[derive(Serialize)]
pub struct Catalog {
    tests: BTreeMap<String, &'static str>,
    models: Vec<(&'static str, &'static str)>,
}

pub fn catalog() -> Catalog {
    let (mut tests, mut folders) = (BTreeMap::new(), vec![&EXAMPLES]);
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        tests.extend(folder.files().filter_map(|file| {
            Some((file.path().to_str()?.strip_suffix(".litmus")?.replace('\\', "/"), file.contents_utf8()?))
        }));
    }
    Catalog { tests, models: BUNDLED.iter().map(|model| (model.name, model.text)).collect() }
}

/// What the page shows.
#[derive(Deserialize)]
pub struct Update {
    test: String,
    model: Choice,
    /// A model to show beside the first.
    other: Option<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    /// A bundled model; if empty, the one that the test calls for.
    name: String,
    /// The text of a model to use in its place.
    text: Option<String>,
}

impl Choice {
    fn load(&self) -> Result<Option<Arc<Model>>, InputError> {
        let Self { name, text } = self;
        match (text, cat::bundled(name)) {
            // A source with no name lies in no folder, so it can include only bundled files.
            (Some(text), _) => {
                Ok(Some(Model::parse(format!("{name} (edited)").trim(), Source::new("", text), &[])?.into()))
            }
            (None, Some(bundled)) => Ok(Some(bundled.model())),
            (None, None) if name.is_empty() => Ok(None),
            (None, None) => Err(InputError::whole("", format!("no bundled model is called `{name}`"))),
        }
    }
}

/// The HTML of one column for each model.
pub fn answer(update: &Update, timeout: Duration) -> String {
    let source = Source::new("the test", &update.test);
    // Kernels are refused here, since nothing bounds their memory.
    if let Err(error) = litmus::parse_all(&source) {
        return page::error("test", &error).into_string();
    }
    let choices: Vec<&Choice> = [&update.model].into_iter().chain(&update.other).collect();
    let column = |choice: &&Choice| {
        let model = choice.load().map_err(|error| page::error("model", &error))?;
        let mut settings =
            Settings { model, timeout: Some(timeout / choices.len() as u32), ..Settings::default() }
                .started();
        settings.timeout = None;
        settings.litmus.shortcuts.remove(Shortcut::Rewriting);
        let explanations = explain::explain(&source, &settings, Request::default())
            .map_err(|error| page::error("test", &error))?;
        Ok(page::column(explanations.iter().map(|explanation| told(&source, explanation, &settings))))
    };
    choices.iter().map(column).map(|column| column.unwrap_or_else(|error| error).into_string()).collect()
}

fn told(source: &Source, explanation: &Explanation, settings: &Settings) -> maud::Markup {
    let states = match &explanation.report.subject {
        Subject::Test(test) if test.watches.iter().any(|watch| watch.listed) => {
            let layout = Layout::new(test);
            Some(page::states(
                test,
                &Search::new(&layout, &explanation.report.model, &settings.litmus).states(),
            ))
        }
        _ => None,
    };
    page::story(&story::tell(source, explanation), states.unwrap_or_default())
}
