//! How to check a litmus test.

use std::sync::Arc;

use enumset::EnumSet;

use crate::encode::Shortcut;
use crate::events::{Event, Kind};
use crate::limits::Deadline;
use crate::sat::Circuit;
use crate::verdict::Property;

/// Which threads the scheduler is bound to keep running.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Progress {
    /// All.
    #[default]
    Fair,
    /// The lowest-numbered one that is neither finished nor blocked.
    Hsa,
    /// Each that has taken a step.
    Obe,
    /// Each that has taken a step, and all lower-numbered ones.
    Lobe,
    /// Those of `Hsa` and those of `Obe`.
    HsaObe,
}

/// How to check a litmus test.
#[derive(Clone)]
pub struct Options {
    /// The properties to decide; if empty, all that apply.
    pub properties: Vec<Property>,
    /// The most iterations to follow of a loop that is neither a spin nor counted.
    pub unroll: usize,
    /// The scheduler's guarantee, for `termination`.
    pub progress: Progress,
    /// Whether to list every final state.
    pub list_states: bool,
    /// When to give up.
    pub deadline: Deadline,
    /// The techniques in use.
    pub shortcuts: EnumSet<Shortcut>,
    /// Whether to use the techniques on tests that are too small to gain by them.
    pub force_shortcuts: bool,
    /// Makes each formula, with its solver.
    pub new_circuit: Arc<dyn Fn(Deadline) -> Circuit + Send + Sync>,
}

impl Options {
    /// The default of [`Self::unroll`].
    pub const UNROLL: usize = 4;

    /// Options that decide one property.
    pub fn only(property: Property) -> Self {
        Self { properties: vec![property], ..Self::default() }
    }

    /// The techniques that pay at a test's size. A few writes to one cell make it as hard as many events do.
    pub(super) fn shortcuts_for(&self, events: &[Event]) -> EnumSet<Shortcut> {
        let written = || events.iter().filter(|event| event.kind == Kind::Write).map(Event::cell);
        let is_contended = || written().any(|cell| written().filter(|&other| other == cell).count() > 5);
        let size = if events.len() < 24 && is_contended() { 24 } else { events.len() };
        let pays_from = |shortcut| match shortcut {
            Shortcut::Domains | Shortcut::Interleaving => 0,
            Shortcut::Focus | Shortcut::Pruning | Shortcut::Symmetry | Shortcut::Rewriting => 24,
            Shortcut::Counting | Shortcut::Waiting => 24,
            Shortcut::Laziness => 48,
        };
        self.shortcuts
            .iter()
            .filter(|&shortcut| self.force_shortcuts || size >= pays_from(shortcut))
            .collect()
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            properties: Vec::new(),
            unroll: Self::UNROLL,
            progress: Progress::default(),
            list_states: false,
            deadline: Deadline::default(),
            shortcuts: EnumSet::all(),
            force_shortcuts: false,
            new_circuit: Arc::new(Circuit::new),
        }
    }
}
