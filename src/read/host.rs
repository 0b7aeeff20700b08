//! Host code.
use super::unit::Unit;
use crate::program::{Function, Operand};
pub const SET_CONFIGURATION: &str = "__set_CUDAConfig";
#[derive(Default)]
pub struct Host {}
impl Host {
    pub fn add(&mut self, _function: &Function, _offsets: impl Iterator<Item = Vec<u64>>) {}
}
pub fn function_address(index: Option<usize>) -> Operand {
    Operand::Const(index.map_or(1, |index| index as u64 + 2), 64)
}
pub fn find_launches(_host: &Host, _unit: &mut Unit) {}
