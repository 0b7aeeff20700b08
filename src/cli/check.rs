//! `fenceline check`.

use fenceline::certificate::Claim;
use fenceline::check::{self, Report, Settings, Subject};
use fenceline::report::{herd, json, text};
use fenceline::source::{InputError, Source};

use super::batch::{self, Batch, Input};
use super::evidence::{Evidence, EvidenceFlags};
use super::flags::CheckFlags;
use super::ledger::{Accepted, BaselineFlags, Page};
use super::progress::Progress;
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
    baseline: BaselineFlags,
    #[command(flatten)]
    evidence: EvidenceFlags,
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
    /// One SARIF 2.1.0 document, for code scanning
    Sarif,
}

/// What one test, module or unreadable input adds to the run.
#[derive(Default)]
struct Output {
    text: String,
    complaints: String,
    status: Status,
    claims: Vec<Claim>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut settings = arguments.flags.settings()?;
    settings.litmus.list_states = arguments.states || arguments.format == Format::Herd;
    let (inputs, mut statuses) = (arguments.batch.inputs(), Vec::new());
    let progress = Progress::new(inputs.len());
    settings.kernel.progress = Some(progress.of_kernels());
    let (accepted, mut ledger) = arguments.baseline.open(arguments.format == Format::Sarif)?;
    let (evidence, mut claims) = (arguments.evidence.open()?, Vec::new());
    let emit = |(outputs, page): (Vec<Output>, Page)| {
        ledger.add(page);
        progress.advance();
        progress.aside(|| {
            outputs.into_iter().try_for_each(|output| {
                statuses.push(output.status);
                claims.extend(output.claims);
                if !output.complaints.is_empty() {
                    complain(&output.complaints);
                }
                Ok(print(&output.text)?)
            })
        })
    };
    arguments.batch.for_each(
        &inputs,
        |input| arguments.check(input, &settings, &accepted, &evidence),
        emit,
    )?;
    drop(progress);
    ledger.close()?;
    evidence.close(claims)?;
    if arguments.format == Format::Sarif {
        print(&ledger.log.text())?;
    }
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
    fn check(
        &self,
        input: &Input,
        settings: &Settings,
        accepted: &Accepted,
        evidence: &Evidence,
    ) -> (Vec<Output>, Page) {
        let checked = batch::with_source(input, |source| {
            let mut page = accepted.page(source);
            let finish = |mut report: Report| {
                let mut findings = std::mem::take(&mut report.decision.outcome.findings);
                let note =
                    accepted.sift(source, &mut findings, |finding| report.is_fault(finding), &mut page);
                report.decision.outcome.findings = findings;
                report.decision.outcome.notes.extend(note);
                page.is_incomplete |= report.is_incomplete();
                page.log.doubts(source, report.outcome());
                Output {
                    claims: evidence.of_report(source.name(), &report, settings),
                    ..self.render(source, &report)
                }
            };
            let outputs = check::check(source, settings)?.into_iter().map(finish).collect();
            Ok((outputs, page))
        });
        checked.unwrap_or_else(|error| {
            let mut page = Page::default();
            page.log.error(&error);
            (vec![self.render_error(&error)], page)
        })
    }

    fn render(&self, source: &Source, report: &Report) -> Output {
        let mut complaints = String::new();
        let text = match (self.format, &report.subject) {
            (Format::Json, _) => json::report(source.name(), report),
            (Format::Sarif, _) => String::new(),
            (Format::Herd, Subject::Test(test)) => {
                complaints = text::problems(source, report);
                herd::block(test, &report.decision)
            }
            (Format::Text | Format::Herd, _) => text::report(source, report),
        };
        let status = Status::of(report, report.is_incomplete());
        Output { text, complaints, status, claims: Vec::new() }
    }

    fn render_error(&self, error: &InputError) -> Output {
        match self.format {
            Format::Json => Output { text: json::error(error), status: Status::Error, ..Output::default() },
            _ => Output { complaints: text::error(error), status: Status::Error, ..Output::default() },
        }
    }
}
