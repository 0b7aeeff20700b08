//! The order of a function's parameters once structs are taken apart.

use super::build::Builder;
use crate::program::{Param, ParamKind, Reg};

/// Collects [`crate::program::Function::params`].
pub struct Parameters {
    is_kernel: bool,
    /// In declared order; a kernel's struct without fields has only a name.
    declared: Vec<Result<Param, String>>,
    later_fields: Vec<Param>,
}

impl Parameters {
    pub fn new(is_kernel: bool) -> Self {
        Self { is_kernel, declared: Vec::new(), later_fields: Vec::new() }
    }

    /// Adds one declared parameter, given the offset, register and kind of each of its scalars.
    pub fn push(&mut self, name: &str, fields: impl IntoIterator<Item = (u64, Reg, ParamKind)>) {
        let place = self.declared.len();
        for (offset, reg, kind) in fields {
            let name = if offset == 0 { name.to_owned() } else { format!("{name}+{offset}") };
            if self.is_kernel && self.declared.len() > place {
                self.later_fields.push(Param { name, reg, kind });
            } else {
                self.declared.push(Ok(Param { name, reg, kind }));
            }
        }
        if self.is_kernel && self.declared.len() == place {
            self.declared.push(Err(name.to_owned()));
        }
    }

    pub fn finish(self, builder: &Builder) -> Vec<Param> {
        let unused = |name| Param { name, reg: builder.reg(8), kind: ParamKind::Scalar };
        self.declared.into_iter().map(|param| param.unwrap_or_else(unused)).chain(self.later_fields).collect()
    }
}
