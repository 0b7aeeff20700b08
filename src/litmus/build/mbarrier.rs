//! An mbarrier is one 64-bit word. Arrivals are read-modify-writes of it and waits are reads, so a wait
//! observes every arrival that led to the phase that it sees.

use super::{BuildError, Builder, Built, operands};
use crate::cat::EventSet;
use crate::isa::{Mbarrier, MbarrierAction, Order, Scope, Space};
use crate::litmus::{Access, Attributes, Expr, Op, Reg, Rmw};
use crate::term::BinaryOp::*;

/// The position and width of a field of the word. The transaction count is signed, and on top so that it
/// borrows from no other field.
type Field = (u64, u64);
const PENDING: Field = (0, 16);
const EXPECTED: Field = (16, 16);
const PHASE: Field = (32, 11);
const TRANSACTIONS: Field = (43, 21);

fn field(word: impl Into<Expr>, (position, width): Field) -> Expr {
    word.into().op(LShr, position).op(And, (1 << width) - 1)
}

/// What adds `amount` to a field.
fn step(amount: impl Into<Expr>, (position, _): Field) -> Expr {
    amount.into().op(Shl, position)
}

fn negated(value: Expr) -> Expr {
    Expr::Const(0).op(Sub, value)
}

/// The word in its next phase, if nothing is pending.
fn settled(word: Expr) -> Expr {
    let outstanding = word.clone().op(And, ((1 << PENDING.1) - 1) | (u64::MAX << TRANSACTIONS.0));
    let reloaded = word.clone().op(Add, field(word.clone(), EXPECTED)).op(Add, step(1, PHASE));
    outstanding.select(word, reloaded)
}

impl Builder {
    pub(super) fn mbarrier_word(
        &self,
        address: &Expr,
        space: Space,
        order: Order,
        scope: Scope,
    ) -> Built<Access> {
        let sets = if order == Order::Weak { EventSet::MbarrierInit } else { EventSet::Mbarrier }.into();
        let space = if space == Space::Generic { Space::SharedCluster } else { space };
        self.access(address.clone(), 8, space, Attributes { sets, ..Attributes::new(order, scope) })
    }

    /// Adds `change` to the word, and returns its earlier value. No update acquires anything.
    fn update_mbarrier(&mut self, mut access: Access, change: Expr) -> Reg {
        let old = self.register();
        access.attributes.sets |= EventSet::Red;
        self.push(Op::Rmw(Rmw {
            old,
            access,
            value: settled(Expr::Reg(old).op(Add, change)),
            only_if: None,
        }));
        old
    }

    /// Raises the pending count by a signed amount.
    pub(super) fn add_pending(&mut self, word: Access, amount: i64) {
        self.update_mbarrier(word, step(amount as u64, PENDING));
    }

    /// The signal with which an asynchronous operation ends.
    pub(super) fn complete_transactions(&mut self, address: &Expr, bytes: u64) -> Built {
        let word = self.mbarrier_word(address, Space::SharedCluster, Order::Release, Scope::Cluster)?;
        self.update_mbarrier(word, negated(step(bytes, TRANSACTIONS)));
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, mbarrier: Mbarrier, results: &[Reg], given: &[Expr]) -> Built {
        use MbarrierAction::*;
        let Mbarrier { action, space, order, scope } = mbarrier;
        let (address, rest) = given.split_first().ok_or(BuildError::Operands("an mbarrier's address"))?;
        if action == PendingCount {
            self.deliver(results, [field(address.clone(), PENDING)]);
            return Ok(());
        }
        // Another block may arrive at an mbarrier, but neither set it up nor wait for it.
        let is_local = matches!(action, Init | Invalidate | Test { .. });
        let word = self.mbarrier_word(address, if is_local { Space::Shared } else { space }, order, scope)?;
        match action {
            Init => {
                let [count] = operands(rest, "an address and a count")?;
                self.push(Op::Store(word, count.clone().op(Or, step(count.clone(), EXPECTED))));
            }
            Invalidate | PendingCount => {
                self.push(Op::Store(Access { attributes: Attributes::WEAK, ..word }, Expr::Const(0)))
            }
            Arrive { expects, drops, .. } => {
                let (count, bytes) = match (rest, expects) {
                    ([bytes], true) => (Expr::Const(1), bytes.clone()),
                    ([count], false) => (count.clone(), Expr::Const(0)),
                    ([], false) => (Expr::Const(1), Expr::Const(0)),
                    (_, true) => {
                        return Err(BuildError::Operands("a register or `_`, an address and a size"));
                    }
                    _ => return Err(BuildError::Operands("a register or `_`, an address and maybe a count")),
                };
                let dropped = if drops { step(count.clone(), EXPECTED) } else { Expr::Const(0) };
                let old =
                    self.update_mbarrier(word, step(bytes, TRANSACTIONS).op(Sub, count.op(Add, dropped)));
                self.deliver(results, [old.into()]);
            }
            ExpectTx | CompleteTx => {
                let [bytes] = operands(rest, "an address and a size")?;
                let change = step(bytes.clone(), TRANSACTIONS);
                self.update_mbarrier(word, if action == ExpectTx { change } else { negated(change) });
            }
            Test { parity } => {
                let ([awaited] | [awaited, _]) = rest else {
                    return Err(BuildError::Operands("a predicate, an address, and a state or parity"));
                };
                let awaited = if parity { awaited.clone() } else { field(awaited.clone(), PHASE) };
                let done = self.test_phase(word, awaited);
                self.deliver(results, [done.into()]);
            }
        }
        Ok(())
    }

    /// A wait that fails acquires nothing, so the acquiring read is a second one, made only on success.
    fn test_phase(&mut self, word: Access, awaited: Expr) -> Reg {
        let (seen, done) = (self.register(), self.register());
        let relaxed = Attributes { order: Order::Relaxed, ..word.attributes };
        self.push(Op::Load(seen, Access { attributes: relaxed, ..word.clone() }));
        self.assign(done, field(seen, PHASE).op(Xor, awaited).op(And, 1).differs(0));
        if word.attributes.order.acquires() {
            let failed = self.jump_if(Expr::Reg(done).is_zero());
            self.push(Op::Load(seen, word));
            self.land(failed);
        }
        done
    }
}
