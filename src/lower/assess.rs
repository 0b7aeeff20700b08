//! From what a comparison and the models have shown of a function to its findings and notes.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::effect::{Comparison, Use};
use super::refine::{Judge, Judgement, Witness};
use super::{Checked, Finding, Language, Verdict};
use crate::isa::{Order, Scope, Space};
use crate::mapping::{Action, Fault, Operation, Row};
use crate::program::Vendor;

const WIDENED: &str = "a narrow access is made on a wider word, and the models leave out mixed sizes";
const REDUCTION: &str = "a read-modify-write became `red`, whose read no later fence makes acquire";

impl Language {
    /// The row to judge for a use. A scope is no wider than the threads that can take part.
    pub(super) fn row(self, used: &Use) -> Row {
        let reach = match self {
            Self::Ptx(platform) if platform.has_clusters() => Scope::Cluster,
            Self::Llvm(Vendor::Nvidia) => Scope::Cluster,
            _ => Scope::Block,
        };
        let mut row = used.row.clone();
        let has_no_clusters = matches!(self, Self::Ptx(_)) && reach == Scope::Block;
        if used.space == Space::Const {
            // Nobody writes what it reads.
            row.source.scope = Scope::Thread;
        } else if is_in_shared_memory(used) || row.source.scope == Scope::Cluster && has_no_clusters {
            let kept = row.target.iter().map(|step| step.scope).min().unwrap_or(row.source.scope);
            row.source.scope = row.source.scope.min(kept.max(reach));
        }
        row
    }
}

fn is_in_shared_memory(used: &Use) -> bool {
    matches!(used.space, Space::Shared | Space::SharedCluster)
}

/// Whether the models are needed for a row.
pub fn needs_judging(row: &Row) -> bool {
    row.source.scope > Scope::Thread && row.flaw().is_none()
}

/// The judgements on the rows of one target.
pub struct Assessor<'a> {
    pub language: Language,
    pub prefixes: Option<&'a String>,
    pub judge: &'a Judge<'a>,
    pub judgements: &'a FxHashMap<Row, Judgement>,
}

impl Assessor<'_> {
    /// Adds what one target shows of a function.
    pub fn assess(&self, comparison: &Comparison, illegal: &[(u32, String)], checked: &mut Checked) {
        let mut findings = Vec::new();
        for (line, objection) in illegal {
            let used = comparison.uses.iter().find(|used| used.lines.target.contains(line));
            let lines =
                super::Lines { source: used.map_or(0, |used| used.lines.source), target: vec![*line] };
            findings.push(Finding::new(Verdict::Illegal, objection, lines));
        }
        for difference in &comparison.differences {
            findings.push(Finding {
                message: Some(difference.message.clone()),
                values: difference.values.clone(),
                ..Finding::new(Verdict::Unsound, &difference.cause, difference.lines.clone())
            });
        }
        findings.extend(
            comparison
                .gaps
                .iter()
                .map(|(reason, lines)| Finding::new(Verdict::Unknown, reason, lines.clone())),
        );
        checked.notes.extend(comparison.notes.iter().cloned());
        checked.bound = checked.bound.into_iter().chain(comparison.bound).min();
        let mut operations = FxHashMap::<_, usize>::default();
        let mut ordering: Vec<((u32, Operation), Finding)> = Vec::new();
        // One finding of each verdict serves all paths of an operation, and the one that writes says most.
        for used in comparison
            .uses
            .iter()
            .sorted_by_key(|used| (used.lines.source, used.row.source.action == Action::FailedCas))
        {
            let key = (used.lines.source, used.whole);
            *operations.entry(key).or_default() += 1;
            for finding in self.findings(used, checked) {
                if !ordering
                    .iter()
                    .rev()
                    .take_while(|(own, _)| own.0 == key.0)
                    .any(|(own, known)| *own == key && known.verdict == finding.verdict)
                {
                    ordering.push((key, finding));
                }
            }
        }
        checked.operations = checked.operations.max(operations.len());
        let worst =
            |line| ordering.iter().filter(|(own, _)| own.0 == line).map(|(_, finding)| finding.verdict).max();
        let matters = |finding: &&Finding| {
            finding.verdict == Verdict::Unsound || worst(finding.lines.source) < Some(Verdict::Unsound)
        };
        findings.extend(ordering.iter().map(|(_, finding)| finding).filter(matters).cloned());
        checked.findings.extend(
            findings.into_iter().map(|finding| Finding { prefixes: self.prefixes.cloned(), ..finding }),
        );
    }

    fn findings(&self, used: &Use, checked: &mut Checked) -> Vec<Finding> {
        let row = self.language.row(used);
        let unknown = |reason: &str| Finding::new(Verdict::Unknown, reason, used.lines.clone());
        let mut findings = Vec::new();
        match (row.flaw(), self.judgements.get(&row)) {
            (Some(_), _) if !row.source.action.writes() => {
                findings.push(unknown("the target writes back what the source only reads"))
            }
            (Some(flaw), _) => findings.push(unknown(flaw)),
            (_, Some(Judgement::Unknown(reason))) => findings.push(unknown(reason)),
            (_, Some(Judgement::Broken(witnesses))) => {
                let verdict = if self.judge.is_listed(&row) && matches!(self.language, Language::Ptx(_)) {
                    Verdict::AbiOnly
                } else {
                    Verdict::Unsound
                };
                let cause = match verdict {
                    Verdict::AbiOnly => "a read-modify-write relies on a fence beside it".to_owned(),
                    _ => self.language.cause(&row),
                };
                findings.push(self.broken(verdict, cause, used, &row, witnesses.clone()));
            }
            (_, judgement) => {
                if let Some(&Judgement::Bounded(bound)) = judgement {
                    checked.bound = checked.bound.into_iter().chain([bound]).min();
                }
                checked.uses_proof |=
                    matches!((judgement, self.language), (Some(Judgement::Subsumed), Language::Ptx(_)));
                self.note_excess(used, checked);
            }
        }
        let is_shared = row.source.scope > Scope::Thread;
        if is_shared && !used.restricted.is_empty() && row.flaw().is_none() {
            match self.judge.breach_across_spaces(&row, &used.restricted, used.space) {
                Ok(Some(witness)) => {
                    let cause = "`one-as` orders only one address space".to_owned();
                    findings.push(self.broken(Verdict::Unsound, cause, used, &row, [witness].into()));
                }
                Ok(None) if row.source.order == Order::Relaxed => {}
                Ok(None) => findings.push(unknown("the target is `one-as`, and the source is not")),
                Err(stop) => findings.push(unknown(&stop.to_string())),
            }
        }
        let is_clamped = row.source.scope < used.row.source.scope;
        let is_confined = is_clamped && (is_in_shared_memory(used) || used.space == Space::Const);
        let keeps_sc =
            row.target.iter().any(|step| step.order == Order::SeqCst && step.scope >= used.row.source.scope);
        let doubts = [
            (used.is_widened, WIDENED),
            (used.is_reduction && is_shared && row.source.action == Action::Rmw, REDUCTION),
            (
                is_confined && row.source.order == Order::SeqCst && !keeps_sc,
                "a seq_cst access to shared or constant memory has lost scope, which may matter to its order with others",
            ),
        ];
        findings.extend(doubts.into_iter().filter(|doubt| doubt.0).map(|doubt| unknown(doubt.1)));
        let notes = [
            (
                is_clamped && !is_confined,
                "cluster scope became .cta, which is right only if code for this target never runs in a cluster",
            ),
            (
                used.has_weak_seed,
                "a retry loop starts from a weak load, which races, although its value is only a guess",
            ),
            (
                used.flushes && matches!(self.language, Language::Ptx(_)),
                "`atom.add.f32` flushes subnormal numbers to zero",
            ),
        ];
        checked.notes.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.to_owned()));
        findings
    }

    fn broken(
        &self,
        verdict: Verdict,
        mut cause: String,
        used: &Use,
        row: &Row,
        witnesses: Arc<[Witness]>,
    ) -> Finding {
        if row.source.action == Action::FailedCas {
            cause += " where a compare-exchange fails";
        }
        let gain = match witnesses[0].fault {
            Fault::Outcome => "an outcome that the source forbids",
            Fault::Race => "a race",
        };
        let (steps, shape) = (self.language.spell(&row.target), &witnesses[0].shape);
        Finding {
            message: Some(format!(
                "{} became `{steps}`; the test `{shape}` then has {gain}",
                used.row.source
            )),
            help: self.language.advice(self.judge, used.whole),
            witnesses,
            ..Finding::new(verdict, cause, used.lines.clone())
        }
    }

    fn note_excess(&self, used: &Use, checked: &mut Checked) {
        let is_own = |step: &&Operation| !used.shares_fences || step.action != Action::Fence;
        let steps = used.row.target.iter().filter(is_own).copied().collect_vec();
        if used.row.source.action != Action::FailedCas
            && !steps.is_empty()
            && let Some(excess) = self.language.excess(self.judge, used.whole, &steps)
        {
            checked.notes.push(format!("stronger than needed ({excess})"));
        }
    }
}
