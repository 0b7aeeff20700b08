//! What the names in PTX code stand for.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::syntax::Variable;
use crate::program::{BlockId, GlobalId, LocalId, Reg};
use crate::read::build::{Builder, Values};

/// The meaning of a name.
#[derive(Clone, Debug)]
pub enum Binding {
    /// A register; several for a vector or a `.b128`.
    Registers(SmallVec<[Reg; 2]>),
    /// An input of inline assembly.
    Input(Values),
    /// A shared, global or constant variable.
    Global(GlobalId),
    /// A `.local` variable.
    Local(LocalId),
    /// A `.param` variable, which is held as a local one.
    Parameter { local: LocalId, size: u64, align: u64 },
    /// A kernel's parameter that stays in parameter space; the register holds its address.
    Resident(Reg),
    /// A place in the code.
    Label(BlockId),
    /// The labels of a `.branchtargets`.
    Table(Vec<BlockId>),
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, (Binding, u64)>,
    /// Declarations such as `%r<100>`, whose registers are made on first use.
    ranges: Vec<&'a Variable<'a>>,
}

/// The scopes that are open, outermost first. There is always one.
pub struct Scopes<'a> {
    open: Vec<Scope<'a>>,
    /// `$0` and its successors in the current inline assembly.
    pub operands: Vec<Binding>,
}

impl Default for Scopes<'_> {
    fn default() -> Self {
        Self { open: vec![Scope::default()], operands: Vec::new() }
    }
}

/// New registers for one declared name.
pub fn registers(builder: &Builder, variable: &Variable) -> SmallVec<[Reg; 2]> {
    let bits = variable.element.map_or(64, |element| element.bits);
    let count = variable.count.unwrap_or(1).clamp(1, 8) * u64::from(bits.div_ceil(64));
    (0..count).map(|_| builder.reg(bits.min(64))).collect()
}

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.open.push(Scope::default());
    }

    pub fn close(&mut self) {
        self.open.truncate((self.open.len() - 1).max(1));
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("one scope is always open")
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        self.bind_array(name, binding, 1);
    }

    /// Binds a variable whose elements have this size.
    pub fn bind_array(&mut self, name: &'a str, binding: Binding, element_bytes: u64) {
        self.innermost().names.insert(name, (binding, element_bytes));
    }

    pub fn bind_range(&mut self, variable: &'a Variable<'a>) {
        self.innermost().ranges.push(variable);
    }

    /// The size of an element of a variable.
    pub fn element_bytes(&self, name: &str) -> Option<u64> {
        self.open.iter().rev().find_map(|scope| Some(scope.names.get(name)?.1))
    }

    /// Looks up a name, or one lane of a vector register such as `v.x`.
    pub fn find(&mut self, builder: &Builder, name: &'a str) -> Option<Binding> {
        if let Some(operand) =
            name.strip_prefix('$').and_then(|index| self.operands.get(index.parse::<usize>().ok()?))
        {
            return Some(operand.clone());
        }
        for scope in self.open.iter_mut().rev() {
            if let Some((binding, _)) = scope.names.get(name) {
                return Some(binding.clone());
            }
            let covers = |variable: &&&Variable| {
                let number = name.strip_prefix(variable.name).and_then(|digits| digits.parse::<u32>().ok());
                number.is_some() && number < variable.range
            };
            if let Some(variable) = scope.ranges.iter().find(covers) {
                let binding = Binding::Registers(registers(builder, variable));
                scope.names.insert(name, (binding.clone(), 1));
                return Some(binding);
            }
        }
        let (vector, lane) = name.split_once('.').filter(|(_, lane)| lane.len() == 1)?;
        let lane = "xyzw".find(lane).or("rgba".find(lane))?;
        match self.find(builder, vector)? {
            Binding::Registers(lanes) => Some(Binding::Registers(smallvec![*lanes.get(lane)?])),
            _ => None,
        }
    }
}
