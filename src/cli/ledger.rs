//! What a run keeps across its inputs: the baseline of accepted findings, and the SARIF log.

use std::path::{Component, Path, PathBuf};

use fenceline::report::baseline::{Baseline, Signature, Tally};
use fenceline::report::sarif::{Log, Standing};
use fenceline::source::Source;
use fenceline::verdict::Finding;
use itertools::Itertools;

#[derive(clap::Args)]
pub struct BaselineFlags {
    /// A file of accepted findings, which then do not fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept this run's findings: write them to the baseline, in place of those of the same inputs
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
}

/// The baseline as the run found it. Inputs are sifted against it in parallel.
pub struct Accepted<'a> {
    flags: &'a BaselineFlags,
    baseline: Baseline,
    logs: bool,
}

/// What one input adds to the ledger.
#[derive(Default)]
pub struct Page {
    /// The input's name in the baseline, if the run has one.
    file: Option<String>,
    faults: Tally,
    answers: Tally,
    /// Whether something is unknown, so that an accepted finding may be there although it was not found.
    pub is_incomplete: bool,
    pub log: Log,
}

/// The pages so far.
pub struct Ledger<'a> {
    flags: &'a BaselineFlags,
    baseline: Baseline,
    pub log: Log,
}

/// A path as seen from a folder, with forward slashes, so that a baseline serves wherever it is run from.
fn relative(path: &Path, folder: &Path) -> Option<String> {
    let (path, folder) = (path.canonicalize().ok()?, folder.canonicalize().ok()?);
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    Some(up.chain(path.components().skip(shared)).map(|part| part.as_os_str().to_string_lossy()).join("/"))
}

impl BaselineFlags {
    /// Reads the baseline. `logs` says whether findings also go to the SARIF log.
    pub fn open(&self, logs: bool) -> anyhow::Result<(Accepted<'_>, Ledger<'_>)> {
        let baseline = match &self.baseline {
            Some(path) if path.exists() => Baseline::parse(&Source::open(path)?)?,
            Some(path) if !self.update_baseline => {
                anyhow::bail!("there is no baseline {}; --update-baseline makes one", path.display())
            }
            _ => Baseline::default(),
        };
        Ok((
            Accepted { flags: self, baseline: baseline.clone(), logs },
            Ledger { flags: self, baseline, log: Log::default() },
        ))
    }
}

impl Accepted<'_> {
    /// A blank page for an input.
    pub fn page(&self, source: &Source) -> Page {
        let file = self.flags.baseline.as_ref().map(|baseline| {
            let folder = baseline.parent().filter(|folder| !folder.as_os_str().is_empty());
            relative(Path::new(source.name()), folder.unwrap_or(Path::new(".")))
                .unwrap_or(source.name().to_owned())
        });
        Page { file, ..Page::default() }
    }

    /// Enters findings on their input's page, and takes the accepted ones out. Returns a note if there are any.
    pub fn sift(
        &self,
        source: &Source,
        findings: &mut Vec<Finding>,
        is_fault: impl Fn(&Finding) -> bool,
        page: &mut Page,
    ) -> Option<String> {
        if !self.logs && page.file.is_none() {
            return None;
        }
        let (known, before) = (page.file.as_ref().and_then(|file| self.baseline.0.get(file)), findings.len());
        findings.retain(|finding| {
            let signature = Signature::of(source, finding);
            let allowance = known.map_or(0, |known| known.count(&signature));
            let occurrence =
                if is_fault(finding) { &mut page.faults } else { &mut page.answers }.add(signature);
            let standing = match is_fault(finding) {
                true if self.flags.update_baseline || occurrence <= allowance => Standing::Accepted,
                true => Standing::Fault,
                false => Standing::Answer,
            };
            page.log.finding(source, finding, standing, occurrence);
            standing != Standing::Accepted
        });
        let accepted = before - findings.len();
        (accepted > 0).then(|| format!("the baseline accepts {accepted} of the findings"))
    }
}

impl Ledger<'_> {
    pub fn add(&mut self, page: Page) {
        self.log.append(page.log);
        let Some(tally) = page.file.map(|file| self.baseline.0.entry(file).or_default()) else { return };
        if page.is_incomplete { tally.include(page.faults) } else { *tally = page.faults }
    }

    /// Writes the baseline, if that was asked for.
    pub fn close(&self) -> anyhow::Result<()> {
        let Some(path) = self.flags.baseline.as_ref().filter(|_| self.flags.update_baseline) else {
            return Ok(());
        };
        super::write_file(path, &self.baseline.text())
    }
}
