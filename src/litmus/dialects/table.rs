//! Tests with a column for each thread.

use smallvec::SmallVec;

use super::builder::{BarrierName, Builder, arithmetic, compare};
use super::{Dialect, Pair, Read, Rule, children, lisa, ptx, vulkan, x86};
use crate::litmus::{Attributes, Expr, Op, Reg, ThreadId};
use crate::source::InputError;

/// One instruction, as written.
pub struct Cell<'a> {
    pub opcode: Pair<'a>,
    /// x86's prefix.
    pub locked: bool,
    /// LISA's annotations.
    pub tags: Option<Pair<'a>>,
    pub operands: SmallVec<[Pair<'a>; 4]>,
}

impl<'a> Cell<'a> {
    pub fn new(instruction: Pair<'a>) -> Self {
        let mut parts = instruction.into_inner().peekable();
        let locked = parts.next_if(|part| part.as_rule() == Rule::lock).is_some();
        let opcode = parts.next().expect("an instruction has an opcode");
        let tags = parts.next_if(|part| part.as_rule() == Rule::tags);
        Self { opcode, locked, tags, operands: parts.collect() }
    }

    /// The opcode up to its first dot.
    pub fn mnemonic(&self) -> &'a str {
        self.opcode.as_str().split('.').next().unwrap_or_default()
    }
}

pub fn read(builder: &mut Builder) -> Read {
    let parts = builder.parse(Rule::table_test)?;
    let first = |rule| parts.clone().find(|part| part.as_rule() == rule).expect("a table has this part");
    first(Rule::headings).into_inner().try_for_each(|heading| builder.heading(heading))?;
    let mut x86 = x86::Reader::default();
    for part in parts.clone() {
        match part.as_rule() {
            Rule::initial_state => builder.initial_state(part)?,
            Rule::scope_tree => builder.scope_tree(part)?,
            Rule::system_synchronization => {
                for (from, to) in itertools::Itertools::tuples(part.into_inner()) {
                    let pair = (builder.thread_named(&from)?, builder.thread_named(&to)?);
                    builder.test.system_synchronized.push(pair);
                }
            }
            Rule::row => row(builder, &mut x86, part)?,
            _ => builder.ending(part)?,
        }
    }
    if builder.dialect == Dialect::Lisa && !parts.clone().any(|part| part.as_rule() == Rule::scope_tree) {
        lisa::warn_of_missing_tree(builder);
    }
    Ok(())
}

fn row<'a>(builder: &mut Builder<'a>, x86: &mut x86::Reader, row: Pair<'a>) -> Read {
    let (columns, threads) = (row.clone().into_inner(), builder.test.threads.len());
    if columns.len() != threads && row.as_str() != ";" {
        let message = format!("this row has {} columns, but there are {threads} threads", columns.len());
        return Err(builder.error(&row, message));
    }
    for (thread, column) in columns.enumerate() {
        builder.thread = ThreadId(thread);
        for part in column.into_inner() {
            if part.as_rule() == Rule::label {
                builder.label(&part)?;
                continue;
            }
            builder.line = builder.line_of(&part);
            let cell = Cell::new(part);
            match builder.dialect {
                Dialect::X86 | Dialect::X86_64 => x86.instruction(builder, &cell)?,
                _ if cell.locked => return Err(builder.error(&cell.opcode, "only x86 has a lock prefix")),
                Dialect::Lisa => lisa::instruction(builder, &cell)?,
                Dialect::Vulkan => vulkan::instruction(builder, &cell)?,
                _ => ptx::instruction(builder, &cell)?,
            }
        }
    }
    Ok(())
}

/// Whether a name is `rN`, or one of LISA's symbolic registers.
fn is_register(name: &str) -> bool {
    let is_numbered = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    name.starts_with('%') || name.strip_prefix('r').is_some_and(is_numbered)
}

/// Operands and instructions that PTX, Vulkan and LISA share.
impl<'a> Builder<'a> {
    pub fn unknown_instruction(&self, cell: &Cell) -> InputError {
        self.error(&cell.opcode, format!("`{}` is not an instruction of this dialect", cell.opcode.as_str()))
    }

    pub fn operands<'c, const N: usize>(&self, cell: &'c Cell<'a>) -> Read<&'c [Pair<'a>; N]> {
        cell.operands[..].try_into().map_err(|_| {
            let (opcode, found) = (cell.opcode.as_str(), cell.operands.len());
            self.error(&cell.opcode, format!("`{opcode}` takes {N} operands, but has {found}"))
        })
    }

    pub fn destination(&mut self, operand: &Pair<'a>) -> Read<Reg> {
        match operand.as_str().trim() {
            name if is_register(name) && !name.contains('+') => Ok(self.register(name)),
            _ => Err(self.error(operand, "expected a register such as `r0`")),
        }
    }

    /// A number, a register, a variable's address, or one of LISA's sums and operations.
    pub fn value(&mut self, operand: &Pair<'a>) -> Read<Expr> {
        match operand.as_rule() {
            Rule::number => Ok(self.number(operand)?.into()),
            Rule::name if is_register(operand.as_str()) => Ok(self.register(operand.as_str()).into()),
            Rule::name => Ok(self.address_of(operand.as_str()).into()),
            Rule::operation => {
                let [name, a, b] = children(operand.clone());
                self.enter(operand)?;
                let (a, b) = (self.value(&a)?, self.value(&b)?);
                self.leave();
                match (name.as_str(), arithmetic(name.as_str())) {
                    (_, Some(op)) => Ok(a.op(op, b)),
                    ("eq", _) => Ok(compare(a, "==", b)),
                    ("ne" | "neq", _) => Ok(compare(a, "!=", b)),
                    _ => Err(self.error(&name, "expected add, and, xor, eq or neq")),
                }
            }
            _ => {
                let terms = operand.clone().into_inner().map(|term| self.value(&term));
                let terms: SmallVec<[Expr; 2]> = terms.collect::<Read<_>>()?;
                Ok(Expr::join(crate::term::BinaryOp::Add, terms).expect("a sum has a term"))
            }
        }
    }

    pub fn address(&mut self, operand: &Pair<'a>) -> Read<Expr> {
        match operand.as_rule() {
            Rule::number => Err(self.error(operand, "expected a location")),
            _ => self.value(operand),
        }
    }

    /// Arithmetic and branches in Dartagnan's dialects.
    pub fn local_instruction(&mut self, cell: &Cell<'a>) -> Read {
        let comparator = match cell.opcode.as_str() {
            "beq" => "==",
            "bne" => "!=",
            "blt" => "<",
            "ble" => "<=",
            "bgt" => ">",
            "bge" => ">=",
            "goto" => {
                let [label] = self.operands(cell)?;
                self.jump(Expr::TRUE, label);
                return Ok(());
            }
            name => {
                let op = arithmetic(name).ok_or_else(|| self.unknown_instruction(cell))?;
                let [result, a, b] = self.operands(cell)?;
                let assign = Op::Assign(self.destination(result)?, self.value(a)?.op(op, self.value(b)?));
                self.emit(assign);
                return Ok(());
            }
        };
        let [a, b, label] = self.operands(cell)?;
        let condition = compare(self.value(a)?, comparator, self.value(b)?);
        self.jump(condition, label);
        Ok(())
    }

    /// A barrier with Dartagnan's operands: an instance, then optionally an identifier and a quorum.
    pub fn named_barrier(&mut self, cell: &Cell<'a>, waits: bool, attributes: Attributes) -> Read {
        let (instance, key, quorum) = match &cell.operands[..] {
            [instance] => (instance, None, None),
            [instance, key] => (instance, Some(key), None),
            [instance, key, quorum] => (instance, Some(key), Some(self.number(quorum)? as usize)),
            _ => return Err(self.error(&cell.opcode, "a barrier takes 1 to 3 operands")),
        };
        self.number(instance)?;
        let name = BarrierName { instance: instance.as_str(), keyed: key.is_some(), quorum };
        let key = key.map_or(Ok(0.into()), |key| self.value(key))?;
        self.barrier(name, key, waits, attributes);
        Ok(())
    }
}
