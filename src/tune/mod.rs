//! Says which synchronisation a program needs, and mends one that lacks some.
//!
//! Nothing is argued here: each claim is the verdict of a full check of an edited program.

mod kernel;
mod litmus;
mod repair;
mod site;
mod weaken;

use serde::Serialize;

use crate::check::{self, Report, Settings, Subject};
use crate::decide::Decision;
use crate::isa::Scope;
use crate::source::{InputError, Source};
use crate::verdict::{Finding, Property, Verdict};
use site::{Change, Site};

pub use site::{Aspect, Position, What};

/// An edit, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Proposal {
    /// Where to make it.
    #[serde(flatten)]
    pub position: Position,
    /// What to do.
    pub edit: String,
}

/// What goes wrong in an edited program.
#[derive(Clone, Debug)]
pub struct Harm {
    /// The first finding.
    pub finding: Finding,
    /// If that is an outcome of a litmus test, the final state.
    pub state: Option<Vec<u64>>,
}

/// Whether one aspect of an instruction is needed.
#[derive(Clone, Debug)]
pub enum Need {
    /// It is: this edit, the mildest there is, does this harm.
    Needed(String, Box<Harm>),
    /// It is not: this edit, the boldest that was proved safe, keeps all that holds.
    Spare(String),
    /// This edit could not be decided, for this reason.
    Unknown(String, String),
}

/// The verdict on one aspect of one instruction, with the rest of the program as it is.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// The instruction; for a barrier of a litmus test, all those that meet.
    pub positions: Vec<Position>,
    /// What it is.
    pub what: What,
    /// What about it is judged.
    pub aspect: Aspect,
    /// The verdict.
    pub need: Need,
}

/// Edits that make something hold that does not.
#[derive(Clone, Debug, Serialize)]
pub struct Repair {
    /// What they achieve.
    pub achieves: Vec<String>,
    /// The edits, none of which can be spared or weakened.
    pub edits: Vec<Proposal>,
}

/// The result of tuning one test or module.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The verdicts on it as it is.
    pub report: Report,
    /// What holds, and what every weakening must therefore keep. Empty if none was looked for.
    pub keeps: Vec<String>,
    /// What is needed, in order of lines.
    pub judgements: Vec<Judgement>,
    /// One set of weakenings that are safe together.
    pub together: Vec<Proposal>,
    /// The edits that mend it.
    pub repair: Option<Repair>,
    /// What does not hold, and no edits were found for.
    pub unmended: Vec<String>,
}

/// Something that should be true of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goal {
    Holds(Property),
    /// The condition of a litmus test with this index forbids its outcome.
    Forbids(usize),
}

impl Goal {
    fn verdict(self, decision: &Decision) -> Verdict {
        let found = match self {
            Self::Holds(property) => decision.outcome.results.get(&property),
            Self::Forbids(index) => decision.conditions.get(index).map(|answer| &answer.verdict),
        };
        // A property that is not listed no longer applies, as `barrier` once the last barrier has gone.
        found.cloned().unwrap_or(Verdict::Holds)
    }
}

/// One edit of a program.
#[derive(Clone, Debug, PartialEq)]
enum Edit<A> {
    /// A change to the site with this index.
    Change(usize, Change),
    Add(A),
}

/// A litmus test or a module that can be edited.
trait Editable: Sync {
    /// Something to put into it.
    type Addition: Clone + PartialEq + Send + Sync;

    fn sites(&self) -> &[Site];

    /// The scopes that are worth telling apart, widest first.
    fn scopes(&self) -> &[Scope];

    /// Checks an edited copy.
    fn decide(&self, edits: &[Edit<Self::Addition>]) -> Decision;

    /// What the condition with this index is to forbid, in words.
    fn condition(&self, _index: usize) -> String {
        String::new()
    }

    /// Groups of additions that may help against some findings, the cheapest first.
    fn remedies(&self, findings: &[Finding]) -> Vec<Vec<Self::Addition>>;

    /// Whether an addition would run on each trip of a loop.
    fn is_in_loop(&self, _addition: &Self::Addition) -> bool {
        false
    }

    /// Additions after which `is_mended` holds, for when no remedy is enough.
    fn last_resort(
        &self,
        _findings: &[Finding],
        _is_mended: &dyn Fn(&Decision) -> bool,
    ) -> Vec<Self::Addition> {
        Vec::new()
    }

    /// What may do in place of an addition at less cost, the cheapest first.
    fn cheaper(&self, _addition: &Self::Addition) -> Vec<Self::Addition> {
        Vec::new()
    }

    fn describe(&self, addition: &Self::Addition) -> Vec<Proposal>;

    /// Edits in words, in order of lines. Threads that share a line and an edit share a proposal.
    fn proposals(&self, edits: &[Edit<Self::Addition>]) -> Vec<Proposal> {
        let mut proposals: Vec<Proposal> = Vec::new();
        let each = edits.iter().flat_map(|edit| match edit {
            Edit::Add(addition) => self.describe(addition),
            Edit::Change(site, change) => {
                let Site { positions, shape, .. } = &self.sites()[*site];
                positions
                    .iter()
                    .map(|it| Proposal { position: it.clone(), edit: shape.describe(*change) })
                    .collect()
            }
        });
        for Proposal { position, edit } in each {
            let is_alike = |other: &&mut Proposal| {
                (other.position.line, &other.edit) == (position.line, &edit)
                    && position.threads.iter().all(|thread| !other.position.threads.contains(thread))
            };
            match proposals.iter_mut().find(is_alike) {
                Some(other) => other.position.threads.extend(position.threads),
                None => proposals.push(Proposal { position, edit }),
            }
        }
        proposals.sort_by_key(|proposal| proposal.position.line);
        proposals
    }
}

/// Whether all of some goals hold.
fn meets(goals: &[Goal], decision: &Decision) -> bool {
    goals.iter().all(|goal| goal.verdict(decision) == Verdict::Holds)
}

/// Tunes one input: a module, or each test that it holds. Trials run on rayon's current pool.
pub fn tune(source: &Source, settings: &Settings) -> Result<Vec<Tuning>, InputError> {
    let settings = Settings { timeout: None, ..settings.started() };
    let tunings = check::check(source, &settings)?.into_iter().map(|report| {
        let empty = || Tuning {
            report: report.clone(),
            keeps: Vec::new(),
            judgements: Vec::new(),
            together: Vec::new(),
            repair: None,
            unmended: Vec::new(),
        };
        match &report.subject {
            Subject::Test(test) => {
                let test = litmus::Litmus::new(source, test, &report.model, &settings.litmus);
                empty().filled(&test, &test.decide(&[]))
            }
            Subject::Module(module) => empty()
                .filled(&kernel::Kernels::new(module, &report.model, &settings.kernel), &report.decision),
        }
    });
    Ok(tunings.collect())
}

impl Tuning {
    /// Whether something could not be decided.
    pub fn is_incomplete(&self) -> bool {
        self.report.is_incomplete() || self.judgements.iter().any(|it| matches!(it.need, Need::Unknown(..)))
    }

    fn filled(mut self, program: &impl Editable, before: &Decision) -> Self {
        let properties = before.outcome.results.keys().filter(|&&it| it != Property::Condition);
        let goals =
            (0..before.conditions.len()).map(Goal::Forbids).chain(properties.copied().map(Goal::Holds));
        let with = |verdict: Verdict| goals.clone().filter(|goal| goal.verdict(before) == verdict).collect();
        let (kept, faults): (Vec<Goal>, Vec<Goal>) = (with(Verdict::Holds), with(Verdict::Fails));

        let (mended, edits) = repair::repair(program, before, &kept, &faults);
        let names = |goals: &[Goal]| {
            let name = |&goal: &Goal| match goal {
                Goal::Holds(property) => format!("{property}: {}", Verdict::Holds.word(property)),
                Goal::Forbids(index) => program.condition(index),
            };
            goals.iter().map(name).collect::<Vec<_>>()
        };
        self.repair = (!edits.is_empty())
            .then(|| Repair { achieves: names(&mended), edits: program.proposals(&edits) });
        let unmended: Vec<Goal> = faults.iter().copied().filter(|goal| !mended.contains(goal)).collect();
        self.unmended = names(&unmended);

        // Where a race is possible or not ruled out, only an outcome that stays forbidden shows what is needed.
        // An outcome that nothing forbids is no fault.
        let is_sound = goals
            .clone()
            .all(|goal| kept.contains(&goal) || matches!(goal, Goal::Forbids(_)) && unmended.contains(&goal));
        let is_about_memory = |goal: &Goal| matches!(goal, Goal::Holds(Property::Race | Property::Assert));
        let is_asked = kept.iter().any(is_about_memory) || goals.clone().all(|goal| kept.contains(&goal));
        if kept.iter().any(|goal| matches!(goal, Goal::Forbids(_)))
            || is_sound && is_asked && !kept.is_empty()
        {
            self.keeps = names(&kept);
            let (judgements, together) = weaken::weaken(program, &kept);
            (self.judgements, self.together) = (judgements, program.proposals(&together));
        }
        self
    }
}
