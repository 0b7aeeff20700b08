//! PTX's arithmetic (PTX ISA 9.7.1 to 9.7.9). Integer instructions are exact; the rest are uninterpreted.

use smallvec::SmallVec;

use super::code::Assembler;
use super::syntax::{Instruction, Operand as Written};
use crate::isa::{Type, TypeClass};
use crate::program::Operand;
use crate::read::build::{Builder, Comparison, Values, constant, word};
use crate::read::fault::{Translated, exactly, invalid, unsupported};
use crate::term::BinaryOp::{self, *};
use crate::term::{Width, mask};

/// The mnemonics that have an integer form.
const INTEGER: &[&str] = &[
    "mov", "add", "shl", "and", "or", "xor", "mul", "mad", "shr", "setp", "selp", "cvt", "sub", "not", "neg",
    "min", "max", "div", "rem", "abs", "bfe", "bfi", "prmt", "lop3", "shf", "popc", "clz", "brev", "bfind",
    "cnot", "sad", "mul24", "mad24", "addc", "subc", "madc", "set", "slct", "szext", "bmsk", "dp4a", "dp2a",
];

/// The mnemonics that only compute, and are never interpreted.
const OPAQUE: &[&str] = &[
    "fma",
    "ex2",
    "lg2",
    "rcp",
    "sqrt",
    "rsqrt",
    "sin",
    "cos",
    "tanh",
    "testp",
    "copysign",
    "fns",
    "createpolicy",
    "vadd",
    "vsub",
    "vabsdiff",
    "vmin",
    "vmax",
    "vshl",
    "vshr",
    "vmad",
    "vset",
    "vavrg",
];

/// An opcode, taken apart.
struct Opcode<'a> {
    mnemonic: &'a str,
    types: SmallVec<[Type; 3]>,
    modifiers: SmallVec<[&'a str; 4]>,
}

impl Opcode<'_> {
    fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// The first type, which is the result's.
    fn width(&self) -> Width {
        self.types[0].bits.min(64)
    }

    fn signed(&self) -> bool {
        self.types[0].is_signed()
    }

    /// The last type, which is the sources'.
    fn source(&self) -> Type {
        self.types[self.types.len() - 1]
    }

    /// The width of the source at an index.
    fn source_width(&self, index: usize) -> Width {
        match (self.mnemonic, index) {
            ("shl" | "shr", 1) | ("bfe", 1..) | ("bfi", 2..) | ("slct", 2) => 32,
            ("selp" | "setp" | "set", 2) | ("lop3", 4) => 1,
            ("mad", 2) if self.has("wide") => (2 * self.width()).min(64),
            ("slct", _) => self.width(),
            _ => self.source().bits.min(64),
        }
    }

    /// The operation that joins a comparison to a further predicate.
    fn connective(&self) -> Option<BinaryOp> {
        [("and", And), ("or", Or), ("xor", Xor)].into_iter().find(|row| self.has(row.0)).map(|row| row.1)
    }
}

impl<'a> Assembler<'a, '_> {
    /// Translates an instruction if it is arithmetic.
    pub(super) fn arithmetic(
        &mut self,
        mnemonic: &'a str,
        instruction: &'a Instruction<'a>,
    ) -> Translated<bool> {
        let has_integer_form = INTEGER.contains(&mnemonic);
        if !has_integer_form
            && !OPAQUE.contains(&mnemonic)
            && !OPAQUE.contains(&mnemonic.trim_end_matches(['2', '4']))
        {
            return Ok(false);
        }
        let mut opcode = Opcode { mnemonic, types: SmallVec::new(), modifiers: SmallVec::new() };
        for qualifier in instruction.opcode.split('.').skip(1) {
            match Type::from_name(qualifier) {
                Some(found) => opcode.types.push(found),
                None => opcode.modifiers.push(qualifier),
            }
        }
        let [destination, inputs @ ..] = &instruction.operands[..] else {
            return invalid("it has no operands");
        };
        if opcode.types.is_empty() {
            return unsupported(format!("`{}`, which has no known type,", instruction.opcode));
        }
        if mnemonic == "mov" {
            return self.mov(&opcode, destination, inputs).map(|()| true);
        }
        let exact = match mnemonic {
            "selp" | "setp" | "set" => {
                opcode.source().bits <= 64
                    && opcode.source().class != TypeClass::PackedFloat
                    && opcode.source().class != TypeClass::PackedBFloat
                    && (mnemonic != "set" || opcode.types[0].is_integer())
            }
            "slct" => opcode.source().is_integer(),
            _ => {
                has_integer_form && !opcode.has("pack") && opcode.types.iter().all(|found| found.is_integer())
            }
        };
        if !exact {
            return self.uninterpreted(instruction, opcode.source().bits.clamp(16, 64), false).map(|()| true);
        }
        let mut args = Values::new();
        for (index, input) in inputs.iter().enumerate() {
            args.push(self.read(input, opcode.source_width(index))?);
        }
        let results = match mnemonic {
            "setp" | "set" => comparison(self.b, &opcode, &args, destination.members().len())?,
            "addc" | "subc" | "madc" => [self.with_carry(&opcode, &args)?][..].into(),
            _ if opcode.has("cc") => [self.with_carry(&opcode, &args)?][..].into(),
            "lop3" => logic_table(self.b, &opcode, &args)?,
            _ => [integer(self.b, &opcode, &args)?][..].into(),
        };
        self.write(destination, &results, mnemonic == "cvt" && opcode.signed()).map(|()| true)
    }

    /// A copy, which may also pack or unpack a vector.
    fn mov(&mut self, opcode: &Opcode, destination: &Written<'a>, inputs: &[Written<'a>]) -> Translated {
        let [source] = inputs else { return invalid("it has one source") };
        let (bits, b) = (opcode.types[0].bits, self.b);
        if bits == 1 {
            let value = self.read(source, 1)?;
            return self.write(destination, &[value], false);
        }
        let lanes =
            opcode.modifiers.iter().find_map(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1usize);
        let share =
            |parts: usize| (usize::from(bits).saturating_mul(lanes) / parts.max(1)).clamp(1, 64) as Width;
        let values = self.values(source, share(source.members().len()))?;
        let values: Values = values.iter().map(|&value| b.resize(value, share(values.len()))).collect();
        let count = self.destinations(destination)?.len();
        self.write(destination, &b.repack(&values, &vec![share(count); count]), false)
    }

    /// The additions and subtractions that read or write the carry flag (PTX ISA 9.7.2).
    fn with_carry(&mut self, opcode: &Opcode, args: &[Operand]) -> Translated<Operand> {
        let b = self.b;
        let flag = *self.frame.carry.get_or_insert_with(|| b.reg(1));
        let [x, y] = match *args {
            [x, y, z] if opcode.has("hi") => [b.mul_high(opcode.signed(), x, y), z],
            [x, y, z] => [b.mul(x, y), z],
            _ => exactly(args)?,
        };
        let op = if opcode.mnemonic.starts_with("sub") { Sub } else { Add };
        let carried = if opcode.mnemonic.ends_with('c') { flag.into() } else { constant(0, 1) };
        let (partial, carried) = (b.binary(op, x, y), b.resize(carried, opcode.width()));
        let result = b.binary(op, partial, carried);
        if opcode.has("cc") {
            b.set(flag, b.or(b.overflows(op, false, x, y), b.overflows(op, false, partial, carried)));
        }
        Ok(result)
    }
}

fn comparison(b: &Builder, opcode: &Opcode, args: &[Operand], wanted: usize) -> Translated<Values> {
    let ([x, y, further @ ..], Some(&name)) = (args, opcode.modifiers.iter().find(|&&word| word != "ftz"))
    else {
        return invalid("it needs a comparison and two values");
    };
    let source = opcode.source();
    let unsigned =
        [("lo", "lt"), ("ls", "le"), ("hi", "gt"), ("hs", "ge")].into_iter().find(|row| row.0 == name);
    let holds = match unsigned.map_or(name, |row| row.1).parse::<Comparison>() {
        Ok(relation) if source.is_integer() => {
            b.compare(relation, source.is_signed() && unsigned.is_none(), *x, *y)
        }
        _ if source.is_integer() => return invalid(format!("`.{name}` is no comparison of integers")),
        _ => {
            let name = format!("setp.{name}.{:?}{}.{}", source.class, source.bits, opcode.has("ftz"));
            b.opaque(&name, false, &[1], &[*x, *y])[0]
        }
    };
    let join = |holds| {
        opcode.connective().zip(further.first()).map_or(holds, |(op, &other)| b.binary(op, holds, other))
    };
    Ok(match opcode.mnemonic {
        "set" => [b.extend(join(holds), opcode.width(), true)][..].into(),
        _ if wanted == 1 => [join(holds)][..].into(),
        _ => [join(holds), join(b.not(holds))].into(),
    })
}

/// `lop3`, as a choice on each operand in turn.
fn logic_table(b: &Builder, opcode: &Opcode, args: &[Operand]) -> Translated<Values> {
    fn expand(b: &Builder, table: u64, inputs: &[Operand], width: Width) -> Operand {
        let [first, rest @ ..] = inputs else { return constant((table & 1).wrapping_neg(), width) };
        let half = 1 << rest.len();
        let (high, low) = (table >> half & mask(half), table & mask(half));
        let base = expand(b, low, rest, width);
        if high == low {
            base
        } else {
            b.binary(Xor, base, b.and(*first, expand(b, high ^ low, rest, width)))
        }
    }
    let [inputs @ .., Operand::Const(table, _)] = &args[..args.len().min(4)] else {
        return invalid("its table must be a constant");
    };
    let result = expand(b, *table, &exactly::<_, 3>(inputs)?, opcode.width());
    let test =
        opcode.connective().zip(args.get(4)).map(|(op, &other)| b.binary(op, b.is_nonzero(result), other));
    Ok(std::iter::once(result).chain(test).collect())
}

fn integer(b: &Builder, opcode: &Opcode, args: &[Operand]) -> Translated<Operand> {
    let (width, signed) = (opcode.width(), opcode.signed());
    let by_sign = |unsigned_op, signed_op| if signed { signed_op } else { unsigned_op };
    let sum = |op, x, y| if opcode.has("sat") { b.saturating(op, signed, x, y) } else { b.binary(op, x, y) };
    let at_most = |value, limit: u64| b.min(false, value, word(limit));
    // Shift amounts above the width are clamped to it.
    let amount = |value| b.resize(if width < 32 { at_most(value, width.into()) } else { value }, width);
    let wrapped = |value| if opcode.has("wrap") { b.with(And, value, 31) } else { at_most(value, 32) };
    let byte = |value| amount(b.with(And, value, 0xff));
    let rectified = |value| if opcode.has("relu") { b.max(true, value, constant(0, width)) } else { value };
    Ok(match (opcode.mnemonic, args) {
        ("add", &[x, y]) => sum(Add, x, y),
        ("sub", &[x, y]) => sum(Sub, x, y),
        ("mul" | "mul24", &[x, y]) => product(b, opcode, x, y),
        ("mad" | "mad24", &[x, y, z]) => sum(Add, product(b, opcode, x, y), z),
        ("div", &[x, y]) => b.binary(by_sign(UDiv, SDiv), x, y),
        ("rem", &[x, y]) => b.binary(by_sign(URem, SRem), x, y),
        ("sad", &[x, y, z]) => b.add(b.distance(signed, x, y), z),
        ("abs", &[x]) => b.abs(x),
        ("neg", &[x]) => b.negate(x),
        ("min", &[x, y]) => rectified(b.min(signed, x, y)),
        ("max", &[x, y]) => rectified(b.max(signed, x, y)),
        ("and", &[x, y]) => b.and(x, y),
        ("or", &[x, y]) => b.or(x, y),
        ("xor", &[x, y]) => b.binary(Xor, x, y),
        ("not", &[x]) => b.not(x),
        ("cnot", &[x]) => b.resize(b.with(Eq, x, 0), width),
        ("shl", &[x, by]) => b.binary(Shl, x, amount(by)),
        ("shr", &[x, by]) => b.binary(by_sign(LShr, AShr), x, amount(by)),
        ("shf", &[low, high, by]) if width == 32 => b.funnel(opcode.has("l"), high, low, wrapped(by)),
        ("selp", &[x, y, condition]) => b.select(condition, x, y),
        ("slct", &[x, y, sign]) => b.select(b.is_negative(sign), y, x),
        ("popc", &[x]) => b.resize(b.count_ones(x), 32),
        ("clz", &[x]) => b.resize(b.leading_zeros(x), 32),
        ("brev", &[x]) => b.reverse(x, 1),
        ("bfind", &[x]) => {
            let magnitude = if signed { b.select(b.is_negative(x), b.not(x), x) } else { x };
            let zeros = b.resize(b.leading_zeros(magnitude), 32);
            let found = if opcode.has("shiftamt") { zeros } else { b.sub(word(u64::from(width) - 1), zeros) };
            b.select(b.is_nonzero(magnitude), found, word(u64::MAX))
        }
        ("bfe", &[x, from, length]) => {
            let (shifted, length) = (b.binary(by_sign(LShr, AShr), x, byte(from)), byte(length));
            let field = b.and(shifted, b.low_mask(length));
            if signed {
                b.select(b.is_nonzero(length), sign_extend_from(b, shifted, length), field)
            } else {
                field
            }
        }
        ("bfi", &[field, base, from, length]) => {
            let place = b.binary(Shl, b.low_mask(byte(length)), byte(from));
            b.or(b.and(base, b.not(place)), b.and(b.binary(Shl, field, byte(from)), place))
        }
        ("szext", &[x, length]) if width == 32 => {
            let length = wrapped(length);
            if signed { sign_extend_from(b, x, length) } else { b.and(x, b.low_mask(length)) }
        }
        ("bmsk", &[from, length]) if width == 32 => b.binary(Shl, b.low_mask(wrapped(length)), wrapped(from)),
        ("prmt", &[low, high, selector]) if width == 32 => {
            b.permute_bytes(low, high, byte_selector(b, opcode, selector)?)
        }
        ("dp4a" | "dp2a", &[x, y, z]) if width == 32 => {
            let xs = b.repack(&[x], if opcode.mnemonic == "dp4a" { &[8; 4] } else { &[16; 2] });
            let ys = b.repack(&[y], &[8; 4]).into_iter().skip(if opcode.has("hi") { 2 } else { 0 });
            xs.into_iter().zip(ys).fold(z, |sum, (x, y)| {
                b.add(sum, b.mul(b.extend(x, 32, signed), b.extend(y, 32, opcode.source().is_signed())))
            })
        }
        ("cvt", &[x]) if opcode.has("sat") => {
            let from_signed = opcode.source().is_signed();
            let largest = mask(width) >> u8::from(signed);
            let mut value = b.extend(x, 64, from_signed);
            if from_signed {
                value = b.max(true, value, constant(if signed { !largest } else { 0 }, 64));
            }
            b.resize(b.min(from_signed && signed, value, constant(largest, 64)), width)
        }
        ("cvt", &[x]) => b.extend(x, width, opcode.source().is_signed()),
        _ => return invalid("these are not its operands"),
    })
}

fn product(b: &Builder, opcode: &Opcode, x: Operand, y: Operand) -> Operand {
    let (width, signed) = (opcode.width(), opcode.signed());
    if opcode.mnemonic.ends_with("24") {
        let [x, y] = [x, y].map(|value| b.extend(b.resize(value, 24), 48, signed));
        b.extract(b.mul(x, y), if opcode.has("hi") { 16 } else { 0 }, width)
    } else if opcode.has("wide") {
        let [x, y] = [x, y].map(|value| b.extend(value, (2 * width).min(64), signed));
        b.mul(x, y)
    } else if opcode.has("hi") {
        b.mul_high(signed, x, y)
    } else {
        b.mul(x, y)
    }
}

/// Extends the sign of the low `length` bits.
fn sign_extend_from(b: &Builder, value: Operand, length: Operand) -> Operand {
    let width = constant(b.width(value).into(), b.width(value));
    let spare = b.sub(width, b.min(false, length, width));
    b.binary(AShr, b.binary(Shl, value, spare), spare)
}

/// The generic selector that one of `prmt`'s modes stands for (PTX ISA 9.7.9.7).
fn byte_selector(b: &Builder, opcode: &Opcode, selector: Operand) -> Translated<Operand> {
    let table = match opcode.modifiers.first().copied() {
        None => return Ok(selector),
        Some("f4e") => 0x6543_5432_4321_3210,
        Some("b4e") => 0x0123_7012_6701_5670,
        Some("rc8") => 0x3333_2222_1111_0000,
        Some("ecl") => 0x3333_3222_3211_3210,
        Some("ecr") => 0x3210_2210_1110_0000,
        Some("rc16") => 0x3232_1010_3232_1010,
        Some(mode) => return unsupported(format!("`prmt.{mode}`")),
    };
    let row = b.with(Shl, b.resize(b.with(And, selector, 3), 64), 4);
    Ok(b.resize(b.binary(LShr, constant(table, 64), row), 32))
}
