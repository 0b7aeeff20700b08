//! PTX's memory, synchronisation and cross-lane instructions.

use super::code::Assembler;
use super::scope::Binding;
use super::syntax::{Instruction, Operand as Written};
use crate::isa::{Access, Operation, Space, Wgmma};
use crate::program::Operand;
use crate::read::build::{Values, constant, word};
use crate::read::fault::{Translated, invalid, unsupported};
use crate::term::Width;

impl<'a> Assembler<'a, '_> {
    pub(super) fn machine(
        &mut self,
        mut operation: Operation,
        instruction: &'a Instruction<'a>,
    ) -> Translated {
        let mut operands = &instruction.operands[..];
        if instruction.opcode.contains("L2::cache_hint") {
            operands = &operands[..operands.len().saturating_sub(1)];
        }
        match operation {
            Operation::Hint => return Ok(()),
            Operation::MatrixMultiply => return self.uninterpreted(instruction, 32, true),
            Operation::Wgmma(shape) => return self.wgmma(shape, operands),
            _ => {}
        }
        let (destination, inputs) = match operands {
            [destination, inputs @ ..] if operation.has_destination() => (Some(destination), inputs),
            _ => (None, operands),
        };
        let access = match &mut operation {
            Operation::Load(access)
            | Operation::Store(access)
            | Operation::Atomic(access, _)
            | Operation::Reduce(access, _)
            | Operation::StoreAsync(access, _) => Some(access),
            _ => None,
        };
        let element = access.as_ref().and_then(|access| access.element);
        let literal_width = element.map_or(64, |element| element.bits.clamp(32, 64));
        // Parameters are held as local variables, or have generic addresses.
        if let Some(Access { space: space @ Space::Param, .. }) = access {
            *space = Space::Generic;
        }
        let names_space = names_space(instruction.opcode);
        let mut args = Values::new();
        for input in inputs {
            let Written::Address(parts) = input else {
                args.extend(self.values(input, literal_width)?);
                continue;
            };
            args.push(self.address(&parts[0], names_space)?);
            for coordinates in &parts[1..] {
                args.extend(self.values(coordinates, 32)?);
            }
        }
        match (operation, inputs.len()) {
            (Operation::LoadTile(tile), 1) | (Operation::StoreTile(tile), 2) => {
                args.push(word(tile.line_elements.into()))
            }
            (Operation::MatchAny | Operation::MatchAll, 2) if instruction.opcode.contains(".b32") => {
                args[0] = self.b.resize(args[0], 32);
            }
            // `cvta` of a variable, and a variable's address in a generic `mapa`, start in its own space.
            (
                Operation::FromGeneric(_) | Operation::IsSpace(_) | Operation::MapShared(Space::Generic),
                1..,
            ) => {
                args[0] = self.address(&inputs[0], false)?;
            }
            _ => {}
        }
        let Some(destination) = destination else { return self.b.operation(operation, 0, &args).map(drop) };
        let wanted = match (operation, &self.destinations(destination)?[..]) {
            (Operation::Mbarrier(_), [None]) => 0,
            (_, registers) => registers.len(),
        };
        let results = self.b.operation(operation, wanted, &args)?;
        if wanted == 0 {
            return Ok(());
        }
        self.write(destination, &results, element.is_some_and(|element| element.is_signed()))
    }

    /// An address. A variable named in an instruction without a state space means its generic address.
    fn address(&mut self, written: &Written<'a>, names_space: bool) -> Translated<Operand> {
        let address = self.value(written, 64)?;
        Ok(match self.space_of(written) {
            Some(space) if !names_space => self.b.cast_address(address, space, Space::Generic),
            _ => address,
        })
    }

    /// An instruction on registers whose result is left uninterpreted.
    pub(super) fn uninterpreted(
        &mut self,
        instruction: &'a Instruction<'a>,
        width: Width,
        across_lanes: bool,
    ) -> Translated {
        let [destination, inputs @ ..] = &instruction.operands[..] else {
            return invalid("it has no operands");
        };
        let mut args = Values::new();
        for input in inputs {
            args.extend(self.values(input, width)?);
        }
        let b = self.b;
        let registers = self.destinations(destination)?;
        let widths: Vec<_> = registers.iter().map(|reg| reg.map_or(32, |reg| b.width(reg.into()))).collect();
        let mnemonic = instruction.opcode.split('.').next().unwrap_or_default();
        let results = if across_lanes {
            b.across_lanes(instruction.opcode, &widths, &args)
        } else {
            let commutative = matches!(mnemonic, "add" | "mul" | "fma" | "mad" | "min" | "max");
            b.opaque(instruction.opcode, commutative, &widths, &args)
        };
        self.write(destination, &results, false)
    }

    /// `d, a, b, {metadata, selector,} scale-d {, scale-a, scale-b} {, transpose-a} {, transpose-b}`, where only
    /// 16-bit matrices in shared memory can be transposed (PTX ISA 9.7.15.5.2).
    fn wgmma(&mut self, shape: Wgmma, operands: &'a [Written<'a>]) -> Translated {
        let [d, a, b, others @ ..] = operands else { return invalid("it needs D, A and B") };
        let shared_a = !matches!(a, Written::Vector(_))
            && !matches!(a.base().map(|base| self.binding(base.0)), Some(Ok(Binding::Registers(lanes))) if lanes.len() > 1);
        let transposes = if shape.element_bits == 16 { 1 + usize::from(shared_a) } else { 0 };
        let Some(scales) = others.len().checked_sub(transposes).filter(|&scales| scales > 0) else {
            return unsupported("a `wgmma` with this few operands");
        };
        let mut args: Vec<_> = vec![constant(0, 64), self.read(b, 64)?, constant(0, 1), constant(0, 1)];
        for (slot, flag) in (4 - transposes..).zip(&others[scales..]) {
            args[slot] = self.read(flag, 1)?;
        }
        if shared_a {
            args[0] = self.read(a, 64)?;
        } else {
            args.extend(self.values(a, 32)?);
        }
        for other in others[..scales].iter().chain([d]) {
            args.extend(self.values(other, 32)?);
        }
        let count = self.destinations(d)?.len();
        let results = self.b.operation(Operation::Wgmma(Wgmma { shared_a, ..shape }), count, &args)?;
        self.write(d, &results, false)
    }
}

fn names_space(opcode: &str) -> bool {
    opcode.split('.').any(|word| word.starts_with("shared") || matches!(word, "global" | "local" | "const"))
}
