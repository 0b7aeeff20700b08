//! `fenceline check`.

use fenceline::check::{self, Report, Settings, Subject};
use fenceline::report::{herd, json, text};
use fenceline::source::{InputError, Source};

use super::batch::{self, Batch, Input};
use super::flags::CheckFlags;
use super::{Status, complain, print};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    batch: Batch,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// List every final state of a litmus test, as `--format herd` does
    #[arg(long)]
    states: bool,
    #[command(flatten)]
    flags: CheckFlags,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For people
    #[default]
    Text,
    /// One line for each input
    Json,
    /// herd7's block for each test, with every final state
    Herd,
}

/// What one test, module or unreadable input adds to the run.
#[derive(Default)]
struct Output {
    text: String,
    complaints: String,
    status: Status,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut settings = arguments.flags.settings()?;
    settings.litmus.list_states = arguments.states || arguments.format == Format::Herd;
    let mut statuses = Vec::new();
    let emit = |outputs: Vec<Output>| {
        outputs.into_iter().try_for_each(|output| {
            statuses.push(output.status);
            if !output.complaints.is_empty() {
                complain(&output.complaints);
            }
            Ok(print(&output.text)?)
        })
    };
    arguments.batch.for_each(&arguments.batch.inputs(), |input| arguments.check(input, &settings), emit)?;
    if arguments.format == Format::Text && statuses.len() > 1 {
        let [faulty, unknown, unreadable] = [Status::Finding, Status::Unknown, Status::Error]
            .map(|status| statuses.iter().filter(|&&own| own == status).count());
        print(&format!(
            "\n{} inputs: {faulty} with findings, {unknown} unknown, {unreadable} unreadable\n",
            statuses.len()
        ))?;
    }
    Ok(statuses.into_iter().max().unwrap_or_default())
}

impl Arguments {
    fn check(&self, input: &Input, settings: &Settings) -> Vec<Output> {
        let outputs = input.clone().and_then(|path| batch::open(&path)).and_then(|source| {
            Ok(check::check(&source, settings)?.iter().map(|report| self.render(&source, report)).collect())
        });
        outputs.unwrap_or_else(|error| vec![self.render_error(&error)])
    }

    fn render(&self, source: &Source, report: &Report) -> Output {
        let outcome = report.outcome();
        let mut complaints = String::new();
        let text = match (self.format, &report.subject) {
            (Format::Json, _) => json::report(source.name(), report),
            (Format::Herd, Subject::Test(test)) => {
                complaints = text::problems(source, report);
                herd::block(test, &report.decision)
            }
            (Format::Text | Format::Herd, _) => text::report(source, report),
        };
        let status = match outcome.findings.iter().any(|finding| report.is_fault(finding)) {
            true => Status::Finding,
            false if report.is_incomplete() => Status::Unknown,
            false => Status::Clean,
        };
        Output { text, complaints, status }
    }

    fn render_error(&self, error: &InputError) -> Output {
        match self.format {
            Format::Json => Output { text: json::error(error), status: Status::Error, ..Output::default() },
            _ => Output { complaints: text::error(error), status: Status::Error, ..Output::default() },
        }
    }
}
