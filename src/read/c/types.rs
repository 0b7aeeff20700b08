//! C's scalar types, and conversions between them.

use std::rc::Rc;

use super::{Node, Reader, Rule};
use crate::isa::{self, Space, TypeClass};
use crate::program::Operand;
use crate::read::build::constant;
use crate::read::fault::{Translated, unsupported};
use crate::term::{Width, signed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    /// A struct, or a type from a header. Only pointers to it are understood.
    Opaque(Rc<str>),
    /// It takes a byte, which is 0 or 1.
    Bool,
    Integer {
        bits: Width,
        is_signed: bool,
    },
    Float(Width),
    Pointer(Rc<Object>),
}

pub const INT: Type = Type::Integer { bits: 32, is_signed: true };

/// A type, with the qualifiers of the memory that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub of_type: Type,
    pub space: Space,
    pub is_volatile: bool,
}

/// A value and its type.
#[derive(Clone, Debug)]
pub struct Value(pub Operand, pub Type);

impl Value {
    pub const VOID: Self = Self(Operand::Const(0, 8), Type::Void);
}

impl Type {
    pub fn refuse_opaque(&self) -> Translated {
        if let Self::Opaque(name) = self { unsupported(format!("the type `{name}`")) } else { Ok(()) }
    }

    pub fn bits(&self) -> Width {
        match *self {
            Self::Void | Self::Opaque(_) | Self::Bool => 8,
            Self::Integer { bits, .. } | Self::Float(bits) => bits,
            Self::Pointer(_) => 64,
        }
    }

    /// The width in which functions take and return it.
    pub fn passed_bits(&self) -> Width {
        if *self == Self::Bool { 1 } else { self.bits() }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.bits() / 8)
    }

    pub fn is_signed(&self) -> bool {
        matches!(self, Self::Integer { is_signed: true, .. })
    }

    pub fn element(&self) -> isa::Type {
        let class = if matches!(self, Self::Float(_)) { TypeClass::Float } else { TypeClass::Bits };
        isa::Type { class, bits: self.bits() }
    }

    /// The type that two operands are converted to (C17 6.3.1.8).
    pub fn common(&self, other: &Self) -> Self {
        let rank = |it: &&Self| {
            (matches!(it, Self::Pointer(_)), matches!(it, Self::Float(_)), it.bits(), !it.is_signed())
        };
        match [self, other].into_iter().max_by_key(rank) {
            Some(wide) if wide.bits() >= 32 || matches!(wide, Self::Float(_)) => wide.clone(),
            _ => INT,
        }
    }
}

impl Object {
    pub fn plain(of_type: Type) -> Self {
        Self { of_type, space: Space::Generic, is_volatile: false }
    }
}

impl Reader<'_> {
    /// The type of some specifiers, and of the `*`s after them.
    pub(super) fn object<'n>(
        &self,
        specifiers: &Node<'n>,
        after: impl Iterator<Item = Node<'n>>,
    ) -> Translated<Object> {
        let words = specifiers.clone().into_inner().filter(|word| word.as_rule() == Rule::type_word);
        let words: Vec<&str> = words.map(|word| word.as_str()).collect();
        let name =
            specifiers.clone().into_inner().find(|word| matches!(word.as_rule(), Rule::name | Rule::record));
        let has = |word| words.contains(&word);
        let integer = |bits| Type::Integer { bits, is_signed: !has("unsigned") };
        let mut object = match name {
            Some(name) => self.named_type(name.as_str()),
            None => Object::plain(match words.iter().filter(|&&word| word == "long").count() {
                _ if has("void") => Type::Void,
                _ if has("_Bool") || has("bool") => Type::Bool,
                _ if has("__int128") => return unsupported("`__int128`"),
                _ if has("_Float16") => Type::Float(16),
                _ if has("float") => Type::Float(32),
                _ if has("double") => Type::Float(64),
                _ if has("char") => integer(8),
                _ if has("short") => integer(16),
                0 => integer(32),
                1 => integer(self.abi.long_bits),
                _ => integer(64),
            }),
        };
        qualify(&mut object, specifiers)?;
        for pointer in after.filter(|node| node.as_rule() == Rule::pointer) {
            object = Object::plain(Type::Pointer(object.into()));
            qualify(&mut object, &pointer)?;
        }
        object.of_type.refuse_opaque().map(|()| object)
    }

    fn named_type(&self, name: &str) -> Object {
        let bits = match name.trim_start_matches('u') {
            _ if self.typedefs.contains_key(name) => return self.typedefs[name].clone(),
            "int8_t" => 8,
            "int16_t" => 16,
            "int32_t" => 32,
            "int64_t" => 64,
            "intptr_t" | "size_t" | "ptrdiff_t" => self.abi.long_bits,
            _ => return Object::plain(Type::Opaque(name.into())),
        };
        Object::plain(Type::Integer { bits, is_signed: !name.starts_with(['u', 's']) })
    }

    /// Whether a value counts as true, in one bit.
    pub(super) fn truth(&self, Value(operand, of_type): &Value) -> Operand {
        match of_type {
            Type::Float(bits) => self.b.opaque(&format!("nonzero.{bits}"), false, &[1], &[*operand])[0],
            _ => self.b.is_nonzero(*operand),
        }
    }

    pub(super) fn convert(&self, value: &Value, to: &Type) -> Operand {
        let (Value(operand, from), b) = (value, &self.b);
        let number = operand.constant().and_then(|bits| match *from {
            Type::Float(64) => Some(f64::from_bits(bits)),
            Type::Float(32) => Some(f32::from_bits(bits as u32).into()),
            Type::Integer { bits: 32, is_signed: true } => Some(signed(bits, 32) as f64),
            _ => None,
        });
        match (from, to, number) {
            _ if from == to || *to == Type::Void => *operand,
            (_, Type::Bool, _) => b.resize(self.truth(value), 8),
            (_, Type::Float(64), Some(number)) => constant(number.to_bits(), 64),
            (_, Type::Float(32), Some(number)) => constant((number as f32).to_bits().into(), 32),
            (Type::Float(_), ..) | (_, Type::Float(_), _) => {
                b.opaque(&format!("convert.{from:?}.{to:?}"), false, &[to.bits()], &[*operand])[0]
            }
            (Type::Pointer(from), Type::Pointer(to), _) => b.cast_address(*operand, from.space, to.space),
            _ => b.extend(*operand, to.bits(), from.is_signed()),
        }
    }
}

fn qualify(object: &mut Object, words: &Node) -> Translated {
    for word in words.clone().into_inner() {
        let text: String = word.as_str().split_whitespace().collect();
        object.is_volatile |= text == "volatile";
        object.space = match text.split_once("address_space(").and_then(|(_, rest)| rest.split(')').next()) {
            None => object.space,
            Some("0") => Space::Generic,
            Some("1") => Space::Global,
            Some("3") => Space::Shared,
            Some(number) => return unsupported(format!("address space {number}")),
        };
    }
    Ok(())
}
