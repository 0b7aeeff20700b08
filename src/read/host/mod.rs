//! Runs host code, on numbers that are known or not, to see what it launches.
//!
//! Calls of the GPU's runtime succeed. At a branch on something unknown both ways are taken, a few times for each
//! branch, and what then differs between the launches from one place counts as unknown.

mod memory;
mod runtime;

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use self::memory::{Known, Memory};
use super::unit::Unit;
use crate::isa::{NvshmemCall, Operation};
use crate::program::{Argument, Expr, Function, Kind, Launch, Module, Operand, Terminator};
use crate::term::{mask, signed};

/// GKLEE's call before it calls a kernel.
pub const SET_CONFIGURATION: &str = "__set_CUDAConfig";
/// What `gpu.launch_func` becomes: the kernel, three extents each of grid and block, shared bytes, arguments.
pub const LAUNCH_FUNCTION: &str = "gpu.launch_func";

/// The most instructions that are run, over all paths.
const MAX_STEPS: u64 = 20_000_000;
const MAX_PATHS: usize = 256;
const MAX_CALL_DEPTH: usize = 200;
/// How often one path follows both ways of one branch.
const FORKS_PER_BRANCH: u32 = 2;
/// The most launches from one place that are kept apart.
const MAX_LAUNCHES_PER_PLACE: usize = 8;
/// The most PEs that host code is tried with.
const MAX_PES: u64 = 16;
const FIRST_FUNCTION_ADDRESS: u64 = 0x100;

/// For each function and each of its declared parameters, the offsets of the parameter's scalars.
pub type Layouts = Vec<Vec<Vec<u64>>>;

/// The address of a function, by its index if it has a body.
pub fn function_address(index: Option<usize>) -> Operand {
    Operand::Const(index.map_or(1, |index| FIRST_FUNCTION_ADDRESS + index as u64), 64)
}

#[derive(Clone)]
struct Frame {
    function: usize,
    block: usize,
    /// The index of the next instruction.
    next: usize,
    registers: Vec<Known>,
    locals: Vec<u64>,
}

/// One way through the program.
#[derive(Clone, Default)]
struct Path {
    frames: Vec<Frame>,
    memory: Memory,
    /// The grid, block and shared bytes that the next launch uses, as the runtime is given them.
    configuration: Option<runtime::Configuration>,
    /// How often each branch has been met with an unknown condition.
    guesses: BTreeMap<(usize, usize), u32>,
}

struct Machine<'m> {
    module: &'m Module,
    layouts: &'m Layouts,
    indices: &'m FxHashMap<&'m str, usize>,
    globals: Vec<u64>,
    pes: Known,
    asked_for_pes: bool,
    pending: Vec<Path>,
    paths: usize,
    steps_left: u64,
    launches: Vec<Launch>,
}

/// Fills in the module's launches.
pub fn find_launches(layouts: &Layouts, unit: &mut Unit) {
    let module = &unit.module;
    let indices: FxHashMap<_, _> =
        module.functions.iter().enumerate().map(|(index, function)| (&*function.name, index)).collect();
    let callee = |kind: &Kind| {
        if let Kind::Call { callee, .. } = kind { indices.get(&**callee).copied() } else { None }
    };
    let called: FxHashSet<_> = module
        .functions
        .iter()
        .flat_map(Function::instructions)
        .filter_map(|own| callee(&own.kind))
        .collect();
    let is_entry = |&(index, function): &(usize, &Function)| match indices.get("main") {
        Some(&main) => index == main,
        None => {
            unit.host_only.contains(&function.name)
                && !called.contains(&index)
                && !function.name.contains(runtime::STUB)
        }
    };
    let entries: Vec<_> = module.functions.iter().enumerate().filter(is_entry).map(|entry| entry.0).collect();
    let run = |pes| {
        let (pending, launches, globals) = (Vec::new(), Vec::new(), Vec::new());
        let mut machine = Machine {
            module,
            layouts,
            indices: &indices,
            globals,
            pes,
            asked_for_pes: false,
            pending,
            paths: 0,
            steps_left: MAX_STEPS,
            launches,
        };
        machine.run(&entries);
        machine
    };
    let mut found = run(None);
    if found.asked_for_pes && !found.launches.is_empty() {
        let accepted = |pes| Some(run(Some(pes))).filter(|machine| !machine.launches.is_empty());
        if let Some(least) =
            (1..=MAX_PES).find_map(accepted).filter(|least| least.pes != Some(1) || accepted(2).is_none())
        {
            found = least;
        }
    }
    let (launches, gave_up) = (found.launches, found.steps_left == 0);
    if gave_up {
        unit.note(format!("The host code was run for {MAX_STEPS} steps only; later launches were not seen."));
    }
    unit.module.launches = launches;
}

impl Machine<'_> {
    fn run(&mut self, entries: &[usize]) {
        let mut start = Path::default();
        for global in &self.module.globals {
            let address = start.memory.allocate(global.size, false);
            if let Some(bytes) = global.initial.as_ref().filter(|bytes| bytes.len() <= 4096) {
                start.memory.write(Some(address), global.size, |at| {
                    Some(bytes.get(at as usize).copied().unwrap_or(0))
                });
            }
            self.globals.push(address);
        }
        for &entry in entries.iter().rev() {
            let mut path = start.clone();
            self.enter(&mut path, entry, &[]);
            self.pending.push(path);
        }
        while let Some(mut path) = self.pending.pop() {
            while self.steps_left > 0 && self.step(&mut path).is_some() {
                self.steps_left -= 1;
            }
        }
    }

    fn enter(&self, path: &mut Path, index: usize, args: &[Known]) {
        let function = &self.module.functions[index];
        let mut registers = vec![None; function.registers.len()];
        for (param, arg) in function.params.iter().zip(args) {
            registers[param.reg.index()] = arg.map(|arg| arg & mask(function.width(param.reg.into())));
        }
        let locals =
            function.locals.iter().map(|local| path.memory.allocate(Some(local.size), false)).collect();
        path.frames.push(Frame { function: index, block: 0, next: 0, registers, locals });
    }

    /// Runs one instruction or terminator; none if the path has ended.
    fn step(&mut self, path: &mut Path) -> Option<()> {
        let frame = path.frames.last_mut()?;
        let function = &self.module.functions[frame.function];
        let block = &function.blocks[frame.block];
        let Some(instruction) = block.instructions.get(frame.next) else {
            return self.leave_block(path, &block.terminator);
        };
        frame.next += 1;
        if instruction.guard.is_some_and(|guard| frame.registers[guard.index()] == Some(0)) {
            return Some(());
        }
        let args: smallvec::SmallVec<[Known; 4]> =
            instruction.kind.operands().into_iter().map(|operand| frame.value(operand)).collect();
        let result = match &instruction.kind {
            Kind::Assign(_, expr) => self.evaluate(*expr, function, frame),
            Kind::Machine { operation: Operation::Load(access), results, .. } => {
                let bytes = u64::from(access.element_bytes().min(8));
                for (index, result) in (0..).zip(results) {
                    frame.registers[result.index()] =
                        path.memory.load(args[0].map(|at| at.wrapping_add(index * bytes)), bytes);
                }
                return Some(());
            }
            Kind::Machine { operation: Operation::Store(access), .. } => {
                let bytes = u64::from(access.element_bytes().min(8));
                for (index, &value) in (0..).zip(&args[1..]) {
                    path.memory.store(args[0].map(|at| at.wrapping_add(index * bytes)), bytes, value);
                }
                None
            }
            Kind::Machine { operation: Operation::ToGeneric(_) | Operation::FromGeneric(_), .. } => args[0],
            Kind::Machine { operation: Operation::Nvshmem(call), .. }
                if call.call == NvshmemCall::PeCount =>
            {
                self.asked_for_pes = true;
                self.pes
            }
            Kind::Machine { .. } => {
                args.iter().for_each(|&arg| path.memory.forget(arg));
                None
            }
            Kind::Call { callee, .. } => match self.indices.get(&**callee) {
                Some(&index)
                    if !self.module.functions[index].is_kernel && path.frames.len() < MAX_CALL_DEPTH =>
                {
                    self.enter(path, index, &args);
                    return Some(());
                }
                _ => self.call(path, callee, &args)?,
            },
            Kind::Pure { .. } | Kind::Assume(_) => None,
        };
        self.deliver(path, &[result])
    }

    /// Gives its results to the instruction that the innermost frame ran last.
    fn deliver(&self, path: &mut Path, values: &[Known]) -> Option<()> {
        let frame = path.frames.last_mut()?;
        let function = &self.module.functions[frame.function];
        for (index, &reg) in
            function.blocks[frame.block].instructions[frame.next - 1].kind.results().iter().enumerate()
        {
            frame.registers[reg.index()] =
                values.get(index).copied().flatten().map(|value| value & mask(function.width(reg.into())));
        }
        Some(())
    }

    fn evaluate(&self, expr: Expr, function: &Function, frame: &Frame) -> Known {
        match expr {
            Expr::Copy(a) | Expr::Resize(a) => frame.value(a),
            Expr::SignExtend(a) => Some(signed(frame.value(a)?, function.width(a)) as u64),
            Expr::Binary(op, a, b) | Expr::NoSignedWrap(op, a, b) => {
                Some(op.apply(frame.value(a)?, frame.value(b)?, function.width(a)))
            }
            Expr::Select(condition, a, b) => frame.value(if frame.value(condition)? == 1 { a } else { b }),
            Expr::Global(id) => Some(self.globals[id.0 as usize]),
            Expr::Local(id) => Some(frame.locals[id.0 as usize]),
            Expr::Special(_) | Expr::Arbitrary => None,
        }
    }

    fn leave_block(&mut self, path: &mut Path, terminator: &Terminator) -> Option<()> {
        let frame = path.frames.last()?;
        let target = match *terminator {
            Terminator::Jump(next) => next,
            Terminator::Branch(condition, then, otherwise) => match frame.value(condition) {
                Some(0) => otherwise,
                Some(_) => then,
                None => {
                    let met = *path
                        .guesses
                        .entry((frame.function, frame.block))
                        .and_modify(|met| *met += 1)
                        .or_insert(0);
                    if met < FORKS_PER_BRANCH && self.paths < MAX_PATHS {
                        self.paths += 1;
                        let mut other = path.clone();
                        other.frames.last_mut()?.go_to(otherwise.index());
                        self.pending.push(other);
                    }
                    // Later visits take turns, so that a loop with an unknown bound ends.
                    if met < FORKS_PER_BRANCH || met % 2 == 1 { then } else { otherwise }
                }
            },
            Terminator::Return(ref values) => {
                let values: Vec<_> = values.iter().map(|&value| frame.value(value)).collect();
                path.frames.pop();
                return self.deliver(path, &values);
            }
            Terminator::Stop(_) => return None,
        };
        path.frames.last_mut().map(|frame| frame.go_to(target.index()))
    }

    /// Adds a launch. If it rests on a guess, or its place has launched too often, it is joined with the others.
    fn record(&mut self, launch: Launch, rests_on_guess: bool) {
        let same_place = |other: &Launch| other.line == launch.line && other.kernel == launch.kernel;
        let earlier: Vec<_> = self.launches.iter().positions(same_place).collect();
        match earlier.last() {
            _ if self.launches.contains(&launch) => {}
            Some(&last) if rests_on_guess || earlier.len() >= MAX_LAUNCHES_PER_PLACE => {
                join(&mut self.launches[last], &launch)
            }
            _ => self.launches.push(launch),
        }
    }
}

impl Frame {
    fn value(&self, operand: Operand) -> Known {
        operand.reg().map_or(operand.constant(), |reg| self.registers[reg.index()])
    }

    fn go_to(&mut self, block: usize) {
        (self.block, self.next) = (block, 0);
    }
}

/// Forgets what two launches do not have in common.
fn join(launch: &mut Launch, other: &Launch) {
    fn keep_common<T: PartialEq>(own: &mut Option<T>, other: &Option<T>) {
        own.take_if(|own| Some(&*own) != other.as_ref());
    }
    keep_common(&mut launch.grid, &other.grid);
    keep_common(&mut launch.block, &other.block);
    keep_common(&mut launch.shared_bytes, &other.shared_bytes);
    for pair in launch.arguments.iter_mut().zip(&other.arguments) {
        match pair {
            (
                Argument::Buffer { allocation, offset, size, zeroed },
                Argument::Buffer { allocation: same, offset: at, size: as_large, zeroed: as_clean },
            ) if (*allocation, *offset) == (*same, *at) => {
                keep_common(size, as_large);
                *zeroed &= as_clean;
            }
            (own, other) if own != other => *own = Argument::Unknown,
            _ => {}
        }
    }
}
