//! What checking a lowering yields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::effect::Lines;
use super::refine::Witness;

/// A verdict, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// The target refines the source.
    #[default]
    Sound,
    /// NVIDIA's ABI lists the sequence, yet the model has a counterexample.
    AbiOnly,
    /// Not decided.
    Unknown,
    /// The target can do what the source cannot.
    Unsound,
    /// The target does not assemble.
    Illegal,
}

/// Why one operation is not `sound`.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// What it amounts to.
    pub verdict: Verdict,
    /// What went wrong, in words that all its instances share.
    pub cause: String,
    /// One sentence on this instance.
    pub message: Option<String>,
    /// The FileCheck prefixes whose lines are the target.
    pub prefixes: Option<String>,
    /// Where it is; a source line of 0 is none.
    pub lines: Lines,
    /// The operands under which the effects differ.
    pub values: BTreeMap<String, u64>,
    /// The programs that break, smallest first.
    pub witnesses: Arc<[Witness]>,
    /// What to write instead.
    pub help: Option<String>,
    /// Whether a baseline accepts it.
    pub is_accepted: bool,
}

impl Finding {
    /// A finding with no evidence beyond its lines.
    pub fn new(verdict: Verdict, cause: impl Into<String>, lines: Lines) -> Self {
        Self { verdict, cause: cause.into(), lines, ..Self::default() }
    }
}

/// The result for one function, over all its targets.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// Its name in the source.
    pub name: String,
    /// The number of its atomics and fences that were paired with the target's.
    pub operations: usize,
    /// Unless what is `sound` holds for programs of any size, the most events of those that were searched.
    pub bound: Option<usize>,
    /// Whether some operation is `sound` because it is at least as strong as in the proved mapping to PTX.
    pub uses_proof: bool,
    /// What is wrong or undecided.
    pub findings: Vec<Finding>,
    /// Things worth knowing that change no verdict.
    pub notes: Vec<String>,
}

impl Checked {
    /// What `sound` for any size rests on, in PTX.
    pub const PROOF: &str = "at least as strong as the mapping that Lustig, Sahasrabuddhe and Giroux proved for PTX 6.0, \
                             which holds where seq_cst operations have one scope";

    /// The proof that its verdict rests on, if it is `sound` for any size by one.
    pub fn proof(&self) -> Option<&'static str> {
        (self.uses_proof && self.bound.is_none() && self.findings.is_empty()).then_some(Self::PROOF)
    }

    /// The worst verdict of its operations.
    pub fn verdict(&self) -> Verdict {
        self.findings.iter().map(|finding| finding.verdict).max().unwrap_or_default()
    }
}
