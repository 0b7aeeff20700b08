//! The floating-point arithmetic that atomics do, under one name for all input formats.

use crate::isa::{RmwOp, Type, TypeClass};
use crate::term::Width;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Add,
    Sub,
    Min,
    Max,
    Negate,
}

/// An operation on one format, rounding to nearest and keeping subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    kind: Kind,
    format: Type,
}

impl Float {
    /// The arithmetic of a read-modify-write, if it is on floats.
    pub fn of(op: RmwOp, format: Type) -> Option<Self> {
        let kind = match op {
            RmwOp::FAdd => Kind::Add,
            RmwOp::FSub => Kind::Sub,
            RmwOp::FMin => Kind::Min,
            RmwOp::FMax => Kind::Max,
            _ => return None,
        };
        Some(Self { kind, format })
    }

    /// Recognises the name that a reader gives an uninterpreted function: `add.rn.f32`, `fadd.32`.
    pub fn named(name: &str) -> Option<Self> {
        let mut words = name.split('.').filter(|word| !matches!(*word, "llvm" | "rn"));
        let kind = match words.next()? {
            "add" | "fadd" => Kind::Add,
            "sub" | "fsub" => Kind::Sub,
            "min" | "minnum" => Kind::Min,
            "max" | "maxnum" => Kind::Max,
            "neg" | "fneg" => Kind::Negate,
            _ => return None,
        };
        let format = words.next()?;
        let format = Type::from_name(format).or_else(|| Type::from_name(&format!("f{format}")))?;
        let is_float = !format.is_integer() && format.class != TypeClass::PackedInteger && format.bits >= 16;
        (is_float && words.next().is_none()).then_some(Self { kind, format })
    }

    pub fn arity(self) -> usize {
        if self.kind == Kind::Negate { 1 } else { 2 }
    }

    pub fn width(self) -> Width {
        self.format.bits
    }

    /// The sign bits that it flips in its last argument before anything else.
    pub fn negates(self) -> Option<u64> {
        let top = 1 << (self.width() - 1);
        let is_packed = matches!(self.format.class, TypeClass::PackedFloat | TypeClass::PackedBFloat);
        matches!(self.kind, Kind::Sub | Kind::Negate).then_some(if is_packed {
            top | top >> (self.width() / 2)
        } else {
            top
        })
    }

    /// What it does after that, if anything.
    pub fn after_negation(self) -> Option<Self> {
        match self.kind {
            Kind::Negate => None,
            Kind::Sub => Some(Self { kind: Kind::Add, ..self }),
            _ => Some(self),
        }
    }

    /// For each of two arguments, values that tell the operations apart.
    pub fn examples(self) -> [[u64; 2]; 2] {
        let bits =
            |value: f32| if self.width() == 64 { f64::from(value).to_bits() } else { value.to_bits().into() };
        [[bits(3.0), bits(-3.0)], [bits(1.0), bits(-1.0)]]
    }

    /// The result on two normal numbers of single or double precision.
    pub fn evaluate(self, a: u64, b: u64) -> Option<u64> {
        let read = |bits: u64| match (self.format.class, self.width()) {
            (TypeClass::Float, 64) => Some(f64::from_bits(bits)).filter(|value| value.is_normal()),
            (TypeClass::Float, 32) => {
                Some(f32::from_bits(bits as u32)).filter(|value| value.is_normal()).map(f64::from)
            }
            _ => None,
        };
        let (a, b) = (read(a)?, read(b)?);
        let value = match self.kind {
            Kind::Add => a + b,
            Kind::Min => a.min(b),
            Kind::Max => a.max(b),
            Kind::Sub | Kind::Negate => return None,
        };
        Some(if self.width() == 64 { value.to_bits() } else { (value as f32).to_bits().into() })
    }
}
