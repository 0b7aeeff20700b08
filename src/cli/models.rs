//! `fenceline models`.

use anyhow::Context;
use fenceline::{cat, mapping};

use super::{Status, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// The one to print
    name: Option<String>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Some(name) = &arguments.name else {
        let entry = |name: &str, title: &str| format!("  {name:<22} {title}\n");
        let models: String = cat::BUNDLED.iter().map(|model| entry(model.name, model.title())).collect();
        let tables: String = mapping::BUNDLED.iter().map(|it| entry(it.name, &it.table().title)).collect();
        print(&format!("Models:\n{models}\nMapping tables:\n{tables}"))?;
        return Ok(Status::Clean);
    };
    let text = cat::bundled(name).map(|model| model.text).or(mapping::bundled(name).map(|table| table.text));
    print(
        text.with_context(|| {
            format!("nothing bundled is called `{name}`; `fenceline models` lists what is")
        })?,
    )?;
    Ok(Status::Clean)
}
