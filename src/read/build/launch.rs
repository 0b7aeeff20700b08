//! Special registers, in terms of the few that the launch gives.

use super::{Builder, word};
use crate::program::{Axis, Expr, Operand, Special};
use crate::term::BinaryOp::*;

impl Builder {
    pub fn special(&self, special: Special) -> Operand {
        self.compute(32, Expr::Special(special))
    }

    /// The position of `index` in a box of `extent`, with x running fastest.
    fn linear(&self, index: impl Fn(Axis) -> Operand, extent: impl Fn(Axis) -> Operand) -> Operand {
        [1, 0].into_iter().fold(index(2), |outer, axis| self.add(self.mul(outer, extent(axis)), index(axis)))
    }

    /// The thread's number in its block.
    pub fn thread_rank(&self) -> Operand {
        self.linear(|axis| self.special(Special::Thread(axis)), |axis| self.special(Special::BlockSize(axis)))
    }

    /// The product of an extent's three axes.
    pub fn volume(&self, extent: fn(Axis) -> Special) -> Operand {
        (0..3).fold(word(1), |product, axis| self.mul(product, self.special(extent(axis))))
    }

    /// A PTX special register, named without `%` and with `.` or `_` between its words (PTX ISA 10).
    pub fn special_register(&self, name: &str) -> Option<Operand> {
        let name = name.replace('.', "_");
        let cluster = |axis| self.special(Special::ClusterSize(axis));
        let in_cluster = |axis| self.binary(URem, self.special(Special::Block(axis)), cluster(axis));
        let lane_bit = || self.binary(Shl, word(1), self.special(Special::Lane));
        if let Some((vector, axis @ ("x" | "y" | "z"))) = name.rsplit_once('_') {
            let axis = axis.as_bytes()[0] - b'x';
            return Some(match vector {
                "tid" => self.special(Special::Thread(axis)),
                "ntid" => self.special(Special::BlockSize(axis)),
                "ctaid" => self.special(Special::Block(axis)),
                "nctaid" => self.special(Special::GridSize(axis)),
                "cluster_nctaid" => cluster(axis),
                "cluster_ctaid" => in_cluster(axis),
                "clusterid" => self.binary(UDiv, self.special(Special::Block(axis)), cluster(axis)),
                "nclusterid" => self.binary(UDiv, self.special(Special::GridSize(axis)), cluster(axis)),
                _ => return None,
            });
        }
        Some(match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "laneid" => self.special(Special::Lane),
            "warpsize" | "WARP_SZ" => word(32),
            "warpid" => self.with(LShr, self.thread_rank(), 5),
            "cluster_ctarank" => self.linear(in_cluster, cluster),
            "cluster_nctarank" => self.volume(Special::ClusterSize),
            "is_explicit_cluster" => self.binary(ULt, word(1), self.volume(Special::ClusterSize)),
            "lanemask_eq" => lane_bit(),
            "lanemask_lt" => self.with(Sub, lane_bit(), 1),
            "lanemask_le" => self.with(Sub, self.with(Shl, lane_bit(), 1), 1),
            "lanemask_ge" => self.negate(lane_bit()),
            "lanemask_gt" => self.negate(self.with(Shl, lane_bit(), 1)),
            "clock" | "clock_hi" | "globaltimer" | "globaltimer_lo" | "globaltimer_hi" | "smid" | "pm" => {
                self.compute(64, Expr::Arbitrary)
            }
            "nsmid" | "nwarpid" | "gridid" | "envreg" | "dynamic_smem_size" | "total_smem_size"
            | "aggr_smem_size" => self.opaque(&name, false, &[64], &[])[0],
            _ => return None,
        })
    }
}
