//! herd's x86 dialects: `X86` in Intel's syntax, and `X86_64` in AT&T's.

use itertools::Itertools;

use super::builder::{Builder, arithmetic, compare, word};
use super::table::Cell;
use super::{Dialect, Pair, Read, Rule};
use crate::isa::{Order, Scope};
use crate::litmus::{Attributes, Expr, Op, Reg};
use crate::term::BinaryOp;

const PLAIN: Attributes = Attributes::WEAK;
const LOCKED: Attributes = Attributes::new(Order::SeqCst, Scope::System);

/// Each register's names, those that herd prints first: in `X86`, then in `X86_64`.
const REGISTERS: [[&str; 2]; 16] = [
    ["EAX", "rax"],
    ["EBX", "rbx"],
    ["ECX", "rcx"],
    ["EDX", "rdx"],
    ["ESI", "rsi"],
    ["EDI", "rdi"],
    ["EBP", "rbp"],
    ["ESP", "rsp"],
    ["R8D", "r8"],
    ["R9D", "r9"],
    ["R10D", "r10"],
    ["R11D", "r11"],
    ["R12D", "r12"],
    ["R13D", "r13"],
    ["R14D", "r14"],
    ["R15D", "r15"],
];

/// The one name that stands for all spellings of a register.
pub fn register_name(dialect: Dialect, name: &str) -> Option<&str> {
    let bare = name.trim_start_matches('%');
    let names = REGISTERS.iter().find(|names| names.iter().any(|known| known.eq_ignore_ascii_case(bare)));
    let symbolic = (dialect == Dialect::X86 && bare.len() < name.len()).then_some(name);
    names.map(|names| names[usize::from(dialect == Dialect::X86_64)]).or(symbolic)
}

#[derive(Clone)]
enum Operand {
    Immediate(u64),
    Register(Reg),
    Memory(Expr),
}

/// What the instructions of one test must agree on.
#[derive(Default)]
pub struct Reader {
    /// AT&T's suffix for the size of the accesses.
    size: Option<char>,
}

impl Reader {
    pub fn instruction<'a>(&mut self, builder: &mut Builder<'a>, cell: &Cell<'a>) -> Read {
        let opcode = cell.opcode.as_str().to_ascii_lowercase();
        if let Some(comparator) = opcode.strip_prefix('j').and_then(comparator) {
            let [label] = builder.operands(cell)?;
            let [a, b] = flags(builder).map(Expr::from);
            builder.jump(if opcode == "jmp" { Expr::TRUE } else { compare(a, comparator, b) }, label);
            return Ok(());
        }
        let mut operands: Vec<Operand> =
            cell.operands.iter().map(|pair| operand(builder, pair)).try_collect()?;
        let sized = ["mov", "xchg", "cmpxchg", "xadd", "cmp", "inc", "dec", "add", "sub", "and", "or", "xor"];
        let mnemonic = opcode.strip_suffix(['l', 'q']).filter(|bare| sized.contains(bare)).unwrap_or(&opcode);
        let in_memory = operands.iter().filter(|operand| matches!(operand, Operand::Memory(_))).count();
        if let Some(size) = opcode[mnemonic.len()..].chars().next().filter(|_| in_memory > 0)
            && self.size.replace(size).is_some_and(|earlier| earlier != size)
        {
            return Err(builder.error(&cell.opcode, "x86 accesses of mixed sizes are not supported"));
        }
        if builder.dialect == Dialect::X86_64 {
            operands.reverse();
        }
        let fence = |order| Op::Fence(Attributes::new(order, Scope::System));
        match (mnemonic, &operands[..]) {
            ("nop", []) => {}
            ("mfence", []) => builder.emit(fence(Order::SeqCst)),
            ("lfence", []) => builder.emit(fence(Order::Acquire)),
            ("sfence", []) => builder.emit(fence(Order::Release)),
            ("cmp", [a, b]) if in_memory < 2 => {
                let values = [read(builder, a), read(builder, b)];
                set_flags(builder, values);
            }
            (_, [Operand::Immediate(_), ..]) | (_, [Operand::Memory(_), Operand::Memory(_)]) => {
                return Err(builder.error(&cell.opcode, "these operands do not go together"));
            }
            ("mov", [Operand::Register(to), Operand::Memory(from)]) => {
                builder.emit(Op::Load(*to, word(from.clone(), PLAIN)))
            }
            ("mov", [to, from]) => {
                let value = read(builder, from);
                write(builder, to, value);
            }
            ("xchg", [other, Operand::Register(register)] | [Operand::Register(register), other]) => {
                let old = update(builder, other, true, |_| (*register).into());
                builder.emit(Op::Assign(*register, old));
            }
            ("xadd", [target, Operand::Register(register)]) => {
                let old = update(builder, target, cell.locked, |old| old.op(BinaryOp::Add, *register));
                set_flags(builder, [old.clone().op(BinaryOp::Add, *register), 0.into()]);
                builder.emit(Op::Assign(*register, old));
            }
            // One that fails writes the old value back.
            ("cmpxchg", [target, Operand::Register(new)]) => {
                let expected = builder.register(register_name(builder.dialect, "eax").unwrap_or_default());
                let stored = |old: Expr| old.clone().op(BinaryOp::Eq, expected).select(*new, old);
                let old = update(builder, target, cell.locked, stored);
                set_flags(builder, [expected.into(), old.clone()]);
                builder.emit(Op::Assign(expected, old));
            }
            ("inc", [target]) => compute(builder, cell, target, BinaryOp::Add, &Operand::Immediate(1)),
            ("dec", [target]) => compute(builder, cell, target, BinaryOp::Sub, &Operand::Immediate(1)),
            ("add" | "sub" | "and" | "or" | "xor", [target, source]) => {
                compute(builder, cell, target, arithmetic(mnemonic).expect("all five are known"), source)
            }
            _ if sized.contains(&mnemonic) => {
                return Err(builder.error(&cell.opcode, "these operands do not go with this instruction"));
            }
            _ => return Err(builder.unknown_instruction(cell)),
        }
        Ok(())
    }
}

/// The comparison that the condition code of a jump stands for.
fn comparator(code: &str) -> Option<&'static str> {
    Some(match code {
        "mp" | "e" | "z" => "==",
        "ne" | "nz" => "!=",
        "l" | "lt" | "s" => "<",
        "le" => "<=",
        "g" | "gt" => ">",
        "ge" | "ns" => ">=",
        _ => return None,
    })
}

/// The flags, kept as the two values that were last compared.
fn flags(builder: &mut Builder) -> [Reg; 2] {
    ["left flag", "right flag"].map(|name| builder.register(name))
}

fn set_flags(builder: &mut Builder, values: [Expr; 2]) {
    for (flag, value) in flags(builder).into_iter().zip(values) {
        builder.emit(Op::Assign(flag, value));
    }
}

fn operand<'a>(builder: &mut Builder<'a>, pair: &Pair<'a>) -> Read<Operand> {
    if pair.as_rule() == Rule::number {
        return builder.number(pair).map(Operand::Immediate);
    }
    let names = pair.clone().into_inner().flatten().filter(|part| part.as_rule() != Rule::sum);
    let Ok(name) = names.exactly_one() else { return Err(builder.error(pair, "expected a single name")) };
    let register = register_name(builder.dialect, name.as_str()).map(|name| builder.register(name));
    Ok(match (register, pair.as_rule() == Rule::indirect) {
        (Some(register), true) => Operand::Memory(register.into()),
        (Some(register), false) => Operand::Register(register),
        (None, true) if !name.as_str().starts_with('%') => {
            Operand::Memory(builder.address_of(name.as_str()).into())
        }
        (None, _) => {
            return Err(builder.error(pair, "expected a 32- or 64-bit register, or an address in brackets"));
        }
    })
}

fn read(builder: &mut Builder, operand: &Operand) -> Expr {
    match operand {
        Operand::Immediate(value) => (*value).into(),
        Operand::Register(register) => (*register).into(),
        Operand::Memory(address) => {
            let value = builder.temporary();
            builder.emit(Op::Load(value, word(address.clone(), PLAIN)));
            value.into()
        }
    }
}

fn write(builder: &mut Builder, operand: &Operand, value: Expr) {
    match operand {
        Operand::Immediate(_) => {}
        Operand::Register(register) => builder.emit(Op::Assign(*register, value)),
        Operand::Memory(address) => builder.emit(Op::Store(word(address.clone(), PLAIN), value)),
    }
}

/// Replaces an operand by a function of its value, and returns the old value.
fn update(builder: &mut Builder, target: &Operand, locked: bool, new: impl FnOnce(Expr) -> Expr) -> Expr {
    let old = builder.temporary();
    match target {
        Operand::Memory(address) if locked => builder.modify(Some(old), word(address.clone(), LOCKED), new),
        _ => {
            let value = read(builder, target);
            builder.emit(Op::Assign(old, value));
            write(builder, target, new(old.into()));
        }
    }
    old.into()
}

fn compute(builder: &mut Builder, cell: &Cell, target: &Operand, op: BinaryOp, source: &Operand) {
    let (value, operand) = (read(builder, source), builder.temporary());
    builder.emit(Op::Assign(operand, value));
    let old = update(builder, target, cell.locked, |old| old.op(op, operand));
    set_flags(builder, [old.op(op, operand), 0.into()]);
}
